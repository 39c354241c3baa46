"""Checks the chip on C that clang compiles, with no part of tiletriton or Triton."""
