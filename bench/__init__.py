"""Times tiletriton beside `tileiras` and the vendor's libraries. Run `python -m bench`."""
