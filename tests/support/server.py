"""A real `hpo-web serve` subprocess, and helpers for tests that wait on processes and ports."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

COMMAND = [sys.executable, "-m", "hpo_web"]
TIMEOUT_SECONDS = 240  # This only keeps a broken test from hanging.


def skip_outside_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(program, *directories):
    """Return the path of `program` in `directories` or PATH. If absent, skip the test, or fail in CI."""
    path = shutil.which(program, path=os.pathsep.join([*map(str, directories), os.environ["PATH"]]))
    return path or skip_outside_ci(f"{program} is not installed")


def filter_running(processes):
    def is_running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_running(process)]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, seconds=TIMEOUT_SECONDS):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was not met within {seconds} seconds."
        time.sleep(0.1)
    return result


class Server:
    """A server and worker on `data_dir`, with an authenticated HTTP client in `api`."""

    def __init__(self, data_dir, command=COMMAND, **environment):
        self.command = command
        inherited = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
        self.environment = inherited | {"HPO_WEB_DATA_DIR": str(data_dir)} | environment
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.token = self.run("token").stdout.strip()
        headers = {"Authorization": f"Bearer {self.token}"}
        self.api = httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
        )

    def run(self, *arguments):
        return subprocess.run(
            [*self.command, *arguments], env=self.environment, capture_output=True, text=True, check=True
        )

    def start(self):
        arguments = [*self.command, "serve", "--no-browser", "--port", str(self.port)]
        self.process = subprocess.Popen(arguments, env=self.environment, stdout=subprocess.PIPE, text=True)
        self.link = self.process.stdout.readline().split()[-1]
        assert urlsplit(self.link).port == self.port
        return self

    def stop(self, signal_number=signal.SIGINT):
        self.process.send_signal(signal_number)
        self.remaining_output, _ = self.process.communicate(timeout=TIMEOUT_SECONDS)
        return self.process.returncode

    __enter__ = start

    def __exit__(self, *exception_info):
        self.stop()
        self.api.close()

    def is_responding(self):
        with suppress(httpx.TransportError):
            return self.api.get(f"{self.url}/healthz").is_success
        return False

    def list_descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def get_service_process(self, name):
        """Return the launcher's "web" or "worker" process."""
        argument = {"web": "granian", "worker": "worker"}[name]
        children = filter_running(psutil.Process(self.process.pid).children())
        return next(child for child in children if argument in child.cmdline())

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def post(self, path, body=None, **options):
        response = self.api.post(path, json=body, **options)
        assert response.is_success, response.text
        return response.json()

    def clear(self):
        """Delete all studies, datasets and saved spaces."""
        for path in ("/studies", "/datasets", "/spaces"):
            for item in self.get(f"{path}?limit=1000")["items"]:
                self.api.delete(f"{path}/{item['id']}").raise_for_status()

    def wait_until_finished(self, study_id):
        wait_until(lambda: self.get(f"/studies/{study_id}")["state"] == "finished")
        return self.get(f"/studies/{study_id}")
