"""A pool of reusable worker subprocesses, each used by one thread at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from hpo_web.compute.process.worker_process import WorkerProcess
from hpo_web.core import environment

P = ParamSpec("P")
T = TypeVar("T")


class ProcessPool:
    """A pool that starts subprocesses on demand.

    Args:
        size: The maximum number of subprocesses in use at once. Further calls block.
        max_idle_bytes: A subprocess whose resident memory exceeds this is closed instead of reused.
        niceness: The increment to each subprocess's nice value.
    """

    def __init__(self, size: int, *, max_idle_bytes: float = float("inf"), niceness: int = 0) -> None:
        self.max_idle_bytes = max_idle_bytes
        self._niceness = niceness
        self._semaphore = threading.BoundedSemaphore(size)
        self._lock = threading.Lock()
        self._idle: dict[WorkerProcess, object] = {}  # each with the affinity key of its last call
        self._busy_count = 0

    def _start_process(self, preload: Callable[[], None] | None = None) -> WorkerProcess:
        return WorkerProcess(environment.get_threads_per_slot(), self._niceness, preload)

    def prestart_processes(self, preload: Callable[[], None], count: int = 1) -> None:
        """Start up to `count` subprocesses that run `preload`, so that later calls find imports done."""
        with self._lock:
            while len(self._idle) + self._busy_count < count:
                self._idle[self._start_process(preload)] = None

    @contextmanager
    def acquire(self, affinity_key: object = None) -> Iterator[WorkerProcess]:
        """Reserve a subprocess for the block, preferably the one that last worked on `affinity_key`."""
        with self._semaphore:
            process = self._take_process(affinity_key)
            try:
                yield process
            finally:
                is_reusable = process.is_alive and process.measure_memory() <= self.max_idle_bytes
                with self._lock:
                    self._busy_count -= 1
                    if is_reusable:
                        self._idle[process] = affinity_key
                if not is_reusable:
                    process.close()

    def _take_process(self, affinity_key: object) -> WorkerProcess:
        with self._lock:
            for dead_process in [process for process in self._idle if not process.is_alive]:
                del self._idle[dead_process]
                dead_process.close()
            process = max(
                reversed(self._idle),
                key=lambda candidate: self._idle[candidate] == affinity_key,
                default=None,
            )
            process = process or self._start_process()
            self._idle.pop(process, None)
            self._busy_count += 1
            return process

    def call(self, task: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Return `task(*args, **kwargs)`, run in any subprocess. See `WorkerProcess.call`."""
        return self.call_with_affinity(None, task, *args, **kwargs)

    def call_with_affinity(
        self, affinity_key: object, task: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return `task(*args, **kwargs)`, preferably run in the subprocess last used for `affinity_key`."""
        with self.acquire(affinity_key) as process:
            return process.call(None, task, *args, **kwargs)

    def close(self) -> None:
        """Close all idle subprocesses."""
        with self._lock:
            while self._idle:
                self._idle.popitem()[0].close()


# For work that an HTTP request waits for: reading a table, planning a study, suggesting and predicting.
foreground_pool = ProcessPool(max(3, environment.get_slot_count()), max_idle_bytes=700 * 1024**2)
