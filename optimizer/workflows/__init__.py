"""Learning workflows, which train and score a model for a table and a configuration."""
