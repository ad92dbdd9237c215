"""The scikit-learn workflow: preprocessing, followed by a model family."""
