"""Worker subprocesses, which do all numerical work, and the code that runs in them.

Nothing here imports Django. A subprocess holds no lock or database connection, so it can be killed at any
time.
"""
