"""Tests calls to a worker subprocess: arguments, calls back to the host, and errors."""

import errno
import operator
import os
from contextlib import closing

import pytest

from hpo_web.compute import tasks
from hpo_web.compute.process.errors import ProcessCrashed, RemoteError
from hpo_web.compute.process.rpc import RpcHost
from hpo_web.compute.process.worker_process import WorkerProcess


class Accumulator(RpcHost):
    total = 0

    def add(self, amount):
        self.total += amount
        return self.total


@pytest.fixture(scope="module")
def process():
    with closing(WorkerProcess(thread_count=1, preload=tasks.preloading.preload_tasks)) as process:
        yield process


def test_call_passes_positional_and_keyword_arguments(process):
    assert process.call(None, int, "ff", base=16) == 255


def test_host_methods_run_in_parent_process(process):
    host = Accumulator()
    assert process.call(None, operator.methodcaller("add", 3), host) == host.total == 3


def test_remote_error_has_type_errno_and_traceback(process, tmp_path):
    with pytest.raises(RemoteError) as exc_info:
        process.call(None, os.stat, tmp_path / "missing")
    assert (exc_info.value.type_name, exc_info.value.errno) == ("FileNotFoundError", errno.ENOENT)
    assert str(exc_info.value).startswith("Traceback")
    assert str(exc_info.value).endswith(exc_info.value.summary + "\n")


def test_is_disk_full_ignores_errno_in_message():
    assert not RemoteError.from_exception(ValueError("[Errno 28] is a column name")).is_disk_full


def test_crash_reports_exit_code():
    with (
        closing(WorkerProcess(thread_count=1)) as process,
        pytest.raises(ProcessCrashed, match="exit code 3"),
    ):
        process.call(None, os._exit, 3)
