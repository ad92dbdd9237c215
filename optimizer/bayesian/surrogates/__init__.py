"""Surrogate models, which predict a configuration's cost and its uncertainty."""
