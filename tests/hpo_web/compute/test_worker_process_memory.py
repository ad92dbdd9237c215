"""Tests the memory measurement of a trial's descendant processes when their USS cannot be read."""

import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from hpo_web.compute.process.worker_process import WorkerProcess
from tests.support.server import TIMEOUT_SECONDS

ALLOCATED_BYTES = 64 * 1024**2


class LimitReached(Exception):
    pass


@pytest.mark.parametrize("is_macos", [True, False])
def test_descendant_memory_falls_back_to_rss(monkeypatch, is_macos):
    def deny_access(process):
        assert not is_macos, "on macOS, memory_full_info can block"
        raise psutil.AccessDenied(process.pid)

    def check_memory():
        if worker_process.measure_descendant_memory() > ALLOCATED_BYTES:
            raise LimitReached

    monkeypatch.setattr(psutil, "MACOS", is_macos)
    monkeypatch.setattr(psutil.Process, "memory_full_info", deny_access)
    code = f"import time; data = b'x' * {ALLOCATED_BYTES}; time.sleep({TIMEOUT_SECONDS})"
    with closing(WorkerProcess(thread_count=1)) as worker_process, pytest.raises(LimitReached):
        worker_process.call(check_memory, subprocess.call, [sys.executable, "-c", code])
