"""Tests of the explicit schedule."""
