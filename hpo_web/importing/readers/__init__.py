"""Readers for the files that other tuning tools write."""
