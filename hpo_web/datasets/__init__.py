"""Uploaded tables and image sets."""
