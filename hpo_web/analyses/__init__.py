"""Scheduling and caching of a study's analyses, for the API and the pages."""
