"""Early discarding (pruning) rules. Each is a stateless function of the history."""
