"""The `tiletriton` command."""
