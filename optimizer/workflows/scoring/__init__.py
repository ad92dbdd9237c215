"""Metrics, the scorer and confidence intervals of scores."""
