"""Optimizers that find the maximum of an acquisition function."""
