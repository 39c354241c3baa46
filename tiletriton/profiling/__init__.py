"""Explains a launch: how much work it is, and what keeps it from the card's best speed."""
