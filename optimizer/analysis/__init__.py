"""Analyses of a study's trials, such as convergence, importance and overfitting, reported as JSON."""
