"""Lowers the roles of an explicit schedule to Gluon: TTIR with layouts, and Hopper's own ops."""
