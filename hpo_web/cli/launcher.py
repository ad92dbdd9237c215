"""A supervisor that runs the web server and a worker, restarts them, and stops them on Ctrl-C."""

import http.client
import signal
import socket
import subprocess
import sys
import threading
import time
import webbrowser
from contextlib import closing, suppress

import click

from hpo_web.client import local_server
from hpo_web.compute.process.process_group import GuardedProcess
from hpo_web.core.environment import WEB_THREAD_COUNT

HOST = "127.0.0.1"
STOP_TIMEOUT_SECONDS = 8.0
MIN_UPTIME_SECONDS = 10.0  # A process that fails sooner has failed to start.
MAX_START_FAILURES = 3


def find_free_port(*candidates: int) -> int:
    """Return the first of the `candidates` that can be bound. For 0, the system chooses a port."""
    for port in candidates:
        with socket.socket() as probe, suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((HOST, port))
            return probe.getsockname()[1]
    raise click.ClickException(f"Port {candidates[0]} is in use or not allowed. Choose another with --port.")


class SupervisedProcess:
    """A Python module that runs in its own process group, and is restarted when it exits."""

    def __init__(self, name: str, *arguments: str) -> None:
        self.name = name
        self._command = [sys.executable, "-P", "-m", *arguments]
        self._start_failure_count = 0
        self._start()

    def _start(self) -> None:
        self.process_group = GuardedProcess(self._command)
        self._started_at = time.monotonic()

    def restart_if_exited(self) -> None:
        """Restart the process if it has exited. Raise ClickException if it repeatedly fails to start."""
        if (exit_code := self.process_group.process.poll()) is None:
            return
        self.process_group.kill()
        failed_to_start = exit_code > 0 and time.monotonic() - self._started_at < MIN_UPTIME_SECONDS
        self._start_failure_count = self._start_failure_count + 1 if failed_to_start else 0
        if self._start_failure_count >= MAX_START_FAILURES:
            raise click.ClickException(f"The {self.name} keeps failing to start. Its errors are above.")
        click.echo(f"The {self.name} exited with code {exit_code}. Restarting it.", err=True)
        self._start()


def build_web_server_arguments(host: str, port: int) -> list[str]:
    """Return the arguments after `python -m` that run Granian on `host` and `port`."""
    return [
        *("granian", "hpo_web.wsgi:application", "--interface", "wsgi", "--host", host, "--port", str(port)),
        *("--blocking-threads", str(WEB_THREAD_COUNT), "--backpressure", "1024", "--no-ws"),
        *("--log-level", "error", "--workers-kill-timeout", "2"),
    ]


def is_server_healthy(port: int) -> bool:
    """Return whether `/healthz` on the local `port` returns 200."""
    with suppress(OSError), closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    return False


def _get_local_token() -> str:
    """Return the token that the owner's programs read from the data directory, or a new one if revoked."""
    from hpo_web.accounts.models import ApiToken, User

    if ApiToken.filter_by_secret(token := local_server.read_connection_file().get("token", "")).exists():
        return token
    return ApiToken.issue(User.get_local_owner(), name="Programs on this computer")


def run_services(port: int, *, open_browser: bool) -> None:
    """Run the web server on `port` and a worker, and print a sign-in link, until a signal stops them.

    With `open_browser`, also open the link in a browser.
    """
    from hpo_web.accounts.models import User
    from hpo_web.accounts.sign_in_links import issue_link, revoke_link

    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: stop_event.set())
    owner, base_url = User.get_local_owner(), f"http://{HOST}:{port}"
    link = issue_link(owner, single_use=False)
    local_server.write_connection_file(_get_local_token(), base_url)
    services = [
        SupervisedProcess("web server", *build_web_server_arguments(HOST, port)),
        SupervisedProcess("worker", "hpo_web", "worker"),
    ]
    is_ready = False
    try:
        while not stop_event.wait(0.5 if is_ready else 0.05):
            for service in services:
                service.restart_if_exited()
            if not is_ready and (is_ready := is_server_healthy(port)):
                click.echo(f"Sign in at {base_url}{link}")
                click.echo("Press Ctrl-C to stop. Running studies continue at the next start.", err=True)
                if open_browser:  # Other users can read a browser's arguments, so this link is single-use.
                    browser_url = base_url + issue_link(owner, single_use=True)
                    threading.Thread(target=webbrowser.open, args=[browser_url], daemon=True).start()
    finally:
        # Without the URL, clients do not send the token to the next process that takes the port.
        local_server.write_connection_file(local_server.read_connection_file().get("token", ""))
        _stop_services(services)
        revoke_link(link)


def _stop_services(services: list[SupervisedProcess]) -> None:
    for service in services:
        service.process_group.process.terminate()
    with suppress(OSError):  # The terminal may be closed.
        click.echo("\nStopping.", err=True)
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    for service in services:
        with suppress(subprocess.TimeoutExpired):
            service.process_group.process.wait(max(0, deadline - time.monotonic()))
        service.process_group.kill()
