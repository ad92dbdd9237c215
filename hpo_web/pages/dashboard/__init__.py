"""The pages that show studies and their analyses."""
