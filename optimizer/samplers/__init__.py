"""Search methods. Each sampler is a stateless function of the history and a random generator."""
