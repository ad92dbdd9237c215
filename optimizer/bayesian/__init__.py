"""The components of Bayesian optimization: surrogates, acquisition functions and maximizers."""
