"""The exceptions that a call to a worker subprocess raises."""

import signal
from dataclasses import dataclass
from errno import EDQUOT, ENOSPC
from traceback import format_exception
from typing import Self


@dataclass(eq=False)
class RemoteError(Exception):
    """A task raised an exception in the subprocess. `str(error)` is its formatted traceback."""

    type_name: str
    message: str
    errno: int | None
    traceback: str

    @classmethod
    def from_exception(cls, error: Exception) -> Self:
        """Describe `error` in plain values, since the parent may be unable to import its class."""
        errno = error.errno if isinstance(error, OSError) else None
        return cls(type(error).__name__, str(error), errno, "".join(format_exception(error)))

    def __str__(self) -> str:
        return self.traceback

    @property
    def summary(self) -> str:
        """The exception's type and the first line of its message."""
        first_line = self.message.strip().partition("\n")[0]
        return f"{self.type_name}: {first_line}" if first_line else self.type_name

    @property
    def is_disk_full(self) -> bool:
        """Whether the exception reported a full disk or an exceeded quota."""
        return self.errno in (ENOSPC, EDQUOT)


class ProcessCrashed(Exception):
    """The subprocess exited during a call. A negative `exit_code` is the number of a signal."""

    def __init__(self, exit_code: int) -> None:
        # systemd and cluster schedulers stop a worker by sending SIGTERM to each of its processes.
        self.was_killed = -exit_code in (signal.SIGKILL, signal.SIGTERM)
        cause = f"exit code {exit_code}"
        if exit_code < 0:
            cause = f"signal {-exit_code}, {signal.strsignal(-exit_code)}"
        super().__init__(f"The process crashed ({cause}).")
