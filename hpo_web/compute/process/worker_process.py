"""The parent's handle on one worker subprocess."""

import os
import selectors
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Pipe
from typing import Any, ParamSpec, TypeVar

import psutil

from hpo_web.compute.process import interruption
from hpo_web.compute.process.errors import ProcessCrashed, RemoteError
from hpo_web.compute.process.process_group import GuardedProcess
from hpo_web.compute.process.rpc import RpcHost
from optimizer.errors import InputError

WATCH_INTERVAL_SECONDS = 0.1
MAX_LOG_BYTES = 64 * 1024
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

P = ParamSpec("P")
T = TypeVar("T")


def _measure_descendant_memory(process: psutil.Process) -> int:
    """Return the USS, which excludes the pages shared with a parent after a fork, or else the RSS.

    On macOS the USS of another process needs root, and asking for it can block. Linux denies it for a
    process that is setuid or not dumpable.
    """
    if not psutil.MACOS:
        with suppress(psutil.AccessDenied):
            return process.memory_full_info().uss
    return process.memory_info().rss


class WorkerProcess:
    """A Python subprocess that runs tasks one at a time.

    Args:
        thread_count: The number of threads that OpenMP and BLAS may use.
        niceness: The increment to the subprocess's nice value.
        preload: A module-level function that the subprocess calls before its first task.
    """

    def __init__(
        self, thread_count: int, niceness: int = 0, preload: Callable[[], None] | None = None
    ) -> None:
        self._connection, child_connection = Pipe()
        self._group = GuardedProcess(
            [
                sys.executable,
                "-P",
                "-u",
                "-m",
                "hpo_web.compute.process.rpc_server",
                str(child_connection.fileno()),
            ],
            pass_fds=[child_connection.fileno()],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(thread_count)),
        )
        self._connection.send(preload)
        child_connection.close()
        assert self._group.process.stdout
        self._output = self._group.process.stdout
        os.set_blocking(self._output.fileno(), False)
        self._selector = selectors.PollSelector()
        for pipe in (self._connection, self._output):
            self._selector.register(pipe, selectors.EVENT_READ)
        self._process = psutil.Process(self._group.process.pid)
        if niceness:
            self._process.nice(self._process.nice() + niceness)
        self.loaded_study_identity: object = None  # of the study whose workflow was loaded last
        self._log = bytearray()
        self._is_log_truncated = False

    @property
    def is_alive(self) -> bool:
        """Whether the subprocess is still running."""
        return self._group.process.poll() is None

    @property
    def log(self) -> str:
        """The last `MAX_LOG_BYTES` of the latest call's stdout and stderr."""
        return "[earlier output was cut]\n" * self._is_log_truncated + self._log.decode(errors="replace")

    def measure_memory(self) -> int:
        """Return the subprocess's resident memory in bytes, or 0 if it has exited."""
        with suppress(psutil.Error):
            return self._process.memory_info().rss
        return 0

    def measure_descendant_memory(self) -> int:
        """Return the total memory of the subprocess's descendants, in bytes."""
        total_bytes = 0
        with suppress(psutil.Error):
            for process in self._process.children(recursive=True):
                with suppress(psutil.Error):
                    total_bytes += _measure_descendant_memory(process)
        return total_bytes

    def interrupt(self) -> None:
        """Raise `TaskInterrupted` in the running task, if it is inside `allow_interruption`."""
        self._group.process.send_signal(interruption.INTERRUPT_SIGNAL)

    def call(
        self, watch: Callable[[], None] | None, task: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `task` in the subprocess and return its result.

        Args:
            watch: Called every `WATCH_INTERVAL_SECONDS`. If it raises, the subprocess is killed.
            task: A module-level function, which pickle sends by reference.
            *args: The task's arguments. If the first is an `RpcHost`, the task receives a proxy for it.
            **kwargs: The task's keyword arguments.

        Raises:
            InputError: If the task raised it.
            RemoteError: If the task raised any other exception.
            ProcessCrashed: If the subprocess exited.
        """
        self._log.clear()
        self._is_log_truncated = False
        host = args[0] if args and isinstance(args[0], RpcHost) else None
        request = (
            (task, args[1:], kwargs, True, host.get_identity()) if host else (task, args, kwargs, False, None)
        )
        try:
            kind, payload = self._exchange_messages(request, host, watch)
        except (EOFError, ConnectionError):
            self._read_output()
            with suppress(subprocess.TimeoutExpired):
                self._group.process.wait(1)  # for its exit code
            self.close()
            raise ProcessCrashed(self._group.process.returncode) from None
        except BaseException:
            self.close()
            raise
        self._read_output()
        if kind == "input_error":
            raise InputError(*payload)
        if kind == "remote_error":
            raise RemoteError(**payload)
        return payload

    def _exchange_messages(
        self, request: Any, host: RpcHost | None, watch: Callable[[], None] | None
    ) -> tuple[str, Any]:
        self._connection.send(request)
        watched_at = time.monotonic()
        while True:
            ready = [key.fileobj for key, _ in self._selector.select(WATCH_INTERVAL_SECONDS)]
            if self._output in ready:
                self._read_output()
            if self._connection in ready:
                kind, payload = self._connection.recv()
                if kind != "call_host":
                    return kind, payload
                method_name, args = payload
                self._connection.send(getattr(host, method_name)(*args))
            if time.monotonic() - watched_at >= WATCH_INTERVAL_SECONDS:
                if not self.is_alive:  # a descendant may be holding the pipe open
                    raise EOFError
                if watch:
                    watch()
                watched_at = time.monotonic()

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            self._log += os.read(self._output.fileno(), 1024**2)
        if len(self._log) > MAX_LOG_BYTES:
            del self._log[:-MAX_LOG_BYTES]
            self._is_log_truncated = True

    def close(self) -> None:
        """Kill the subprocess with its process group, and close its pipes."""
        self._group.kill()
        self._connection.close()
        self._output.close()
