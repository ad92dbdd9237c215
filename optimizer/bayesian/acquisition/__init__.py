"""Acquisition functions, which rate candidate configurations from a surrogate's predictions."""
