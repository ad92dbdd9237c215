"""The cause of a failed trial, from its stored error text. The server uses it too."""

import re

_TRACEBACK_HEADER = "Traceback (most recent call last):\n"


def extract_cause(error: str) -> str:
    """Return the line of `error` that names the cause: a traceback's last exception, or the last line."""
    _, header, last_traceback = error.rpartition(_TRACEBACK_HEADER)
    exception_line = re.search(r"^\S.*", last_traceback, re.MULTILINE) if header else None
    return exception_line[0] if exception_line else error.strip().rpartition("\n")[2]
