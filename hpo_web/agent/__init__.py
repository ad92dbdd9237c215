"""The agent: a client that runs an external program once per trial and parses its output."""
