"""Inference of a table's header, data rows and column types."""
