"""Calls from a task in a worker subprocess back to an object in the parent process."""

from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class RpcHost:
    """An object that stays in the parent process when it is passed to a task as the first argument.

    The task receives an `RpcProxy` instead, and annotates it with a `Protocol` that the host implements.
    """

    def get_identity(self) -> object:
        """Return a value that is sent with the task, so that the proxy can return it with no round trip."""
        return None


class RpcProxy:
    """A proxy that forwards method calls from the subprocess to an `RpcHost`, by method name."""

    def __init__(self, connection: Connection, host_identity: object) -> None:
        self._connection = connection
        self._host_identity = host_identity

    def get_identity(self) -> object:
        """Return the host's identity, which was sent with the task."""
        return self._host_identity

    def __getattr__(self, method_name: str) -> Callable[..., Any]:
        def call_host(*args: Any) -> Any:
            self._connection.send(("call_host", (method_name, args)))
            return self._connection.recv()

        return call_host
