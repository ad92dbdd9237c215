"""Measurement of the time and memory that one step costs this process and its descendants."""

import gc
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

SAMPLE_INTERVAL_SECONDS = 0.1


@dataclass
class Cost:
    """The wall time, CPU time and memory of one step."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0
    megabytes: float = 0.0  # the peak, above the level at the start


def _measure_usage() -> tuple[float, int]:
    """Return the CPU seconds, including those of exited subprocesses, and the resident bytes."""
    cpu_seconds, resident_bytes = 0.0, 0
    for process in (root := psutil.Process(), *root.children(recursive=True)):
        with suppress(psutil.Error):
            cpu_seconds += sum(process.cpu_times()[:4])
            resident_bytes += process.memory_info().rss
    return cpu_seconds, resident_bytes


def _wait_until_idle() -> None:
    """Wait for background imports and analyses, which would otherwise count against the next step."""
    previous_seconds = _measure_usage()[0]
    while time.sleep(0.1) or (cpu_seconds := _measure_usage()[0]) - previous_seconds > 0.035:
        previous_seconds = cpu_seconds


@contextmanager
def measure_cost() -> Iterator[Cost]:
    """Yield a `Cost` that is filled in when the block ends."""
    gc.collect()
    _wait_until_idle()
    cost, done = Cost(), threading.Event()
    cpu_before, resident_before = _measure_usage()

    def sample_memory() -> None:
        interval = SAMPLE_INTERVAL_SECONDS / 8  # short at first, so that a short step is sampled too
        while not done.wait(interval := min(1.5 * interval, SAMPLE_INTERVAL_SECONDS)):
            cost.megabytes = max(cost.megabytes, (_measure_usage()[1] - resident_before) / 1e6)
        cost.cpu_seconds -= time.thread_time()

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    started_at = time.perf_counter()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - started_at
        done.set()
        sampler.join()
    cost.cpu_seconds = max(0.0, cost.cpu_seconds + _measure_usage()[0] - cpu_before)
