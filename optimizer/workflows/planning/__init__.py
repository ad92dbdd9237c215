"""Planning of a study before it starts: the task, the data split and the leakage checks."""
