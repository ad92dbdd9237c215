"""Worker subprocesses, their pool, and the RPC protocol between them and their parent."""
