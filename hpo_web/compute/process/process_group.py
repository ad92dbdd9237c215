"""Subprocesses that cannot outlive their parent."""

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil


class GuardedProcess:
    """A subprocess in a new process group, whose leader kills the group when its stdin pipe closes.

    The pipe closes however the parent exits, even on SIGKILL, so no orphan remains.

    Args:
        command: The program and its arguments.
        **options: Other arguments for `subprocess.Popen`.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0
        )
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, process_group=self._guard.pid, **options
        )

    def terminate(self, grace_seconds: float) -> None:
        """Send SIGTERM to a running process and its descendants, and SIGKILL after `grace_seconds`."""
        processes = self._list_process_tree() if self.process.poll() is None else set()
        for process in processes:
            with suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + grace_seconds
        while (processes := set(filter(_is_alive, processes))) and time.monotonic() < deadline:
            time.sleep(0.01)
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        self.kill()

    def _list_process_tree(self) -> set[psutil.Process]:
        """Return the group's members, which include orphans, and all descendants.

        Launchers such as torchrun move their children to other process groups.
        """
        processes = set(psutil.Process(self.process.pid).children(recursive=True))
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getpgid(pid) == self._guard.pid != pid:
                    processes.add(psutil.Process(pid))
        return processes

    def kill(self) -> None:
        """Kill the process and its group, and wait for the process to exit."""
        assert self._guard.stdin
        self._guard.stdin.close()
        self.process.kill()
        self._guard.wait()
        self.process.wait()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
