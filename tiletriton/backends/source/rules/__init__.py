"""How each op is written in Triton's language."""
