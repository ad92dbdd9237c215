"""Model families, one per module. Each imports its library only when it builds an estimator."""
