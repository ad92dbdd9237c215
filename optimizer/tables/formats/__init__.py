"""Readers that convert each file format into a grid of untyped cells."""
