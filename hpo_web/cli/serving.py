"""Commands that run the server and its workers, and that issue the local owner's credentials."""

import os
import socket
import sys

import click

from hpo_web.cli.launcher import build_web_server_arguments, find_free_port, is_server_healthy, run_services
from hpo_web.cli.startup import bind_environment_variable, data_dir_option, start_django, workers_option
from hpo_web.client import local_server
from hpo_web.core import environment

DEFAULT_PORT = 8000


def get_local_url() -> str:
    """Return the URL of the server that runs on the data directory, or else the default URL."""
    return local_server.read_connection_file().get("url") or f"http://127.0.0.1:{DEFAULT_PORT}"


@click.command("serve")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help=f"The port to listen on. The default is {DEFAULT_PORT}, or a free port if that one is in use.",
)
@workers_option
@click.option("--no-browser", is_flag=True, help="Print the sign-in link without opening a browser.")
@data_dir_option
def run_server(port: int | None, no_browser: bool) -> None:
    """Run the web server and a worker on this computer."""
    port = find_free_port(port) if port else find_free_port(DEFAULT_PORT, 0)
    start_django(uses_broker=True)
    run_services(port, open_browser=not no_browser)


@click.command("web")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    help="The port to listen on.",
)
@data_dir_option
def run_web_server(host: str, port: int) -> None:
    """Run only the web server. Start its workers separately."""
    start_django(uses_broker=True)
    os.execv(sys.executable, [sys.executable, "-P", "-m", *build_web_server_arguments(host, port)])


@click.command("worker")
@workers_option
@click.option(
    "--queues",
    metavar="NAME,...",
    help="The queues to serve, such as gpu. By default, the worker serves the queue named default and the "
    "queue of each installed extra.",
    **bind_environment_variable("HPO_WEB_QUEUES"),
)
@data_dir_option
def run_worker() -> None:
    """Run an additional Celery worker."""
    start_django(uses_broker=True)
    from hpo_web.celery import app

    # Celery's signal handlers print to standard output, so it is discarded. The log uses standard error.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    standalone_flags = ["--without-heartbeat", "--without-gossip", "--without-mingle"]
    app.worker_main(["--quiet", "worker", "--queues", ",".join(environment.get_queues()), *standalone_flags])


@click.command("migrate")
@data_dir_option
def run_migrations() -> None:
    """Migrate the database to this version of hpo-web, and exit."""
    start_django()


@click.command("health")
@click.option("--port", type=click.IntRange(1, 65535), help="Check the web server on this port instead.")
@data_dir_option
def check_health(port: int | None) -> None:
    """Check that a worker is running on this machine.

    The exit status is 0 if the check passes, and 1 otherwise.
    """
    if port:
        sys.exit(not is_server_healthy(port))
    start_django(migrate=False)
    from hpo_web.execution.models import Worker

    sys.exit(not Worker.filter_alive().filter(name__startswith=f"{socket.gethostname()}:").exists())


@click.command("token")
@data_dir_option
def print_token() -> None:
    """Print a new API token for the local owner."""
    start_django()
    from hpo_web.accounts.models import ApiToken, User

    click.echo(ApiToken.issue(User.get_local_owner(), name="Command line"))


@click.command("link")
@click.option(
    "--url",
    envvar="HPO_WEB_PUBLIC_URL",
    help="The server's URL. The default is your server on this computer.",
)
@data_dir_option
def print_sign_in_link(url: str | None) -> None:
    """Print a sign-in link for the local owner.

    The link works once, and expires after a day.
    """
    start_django()
    from hpo_web.accounts.models import User
    from hpo_web.accounts.sign_in_links import issue_link

    url = url or get_local_url()
    click.echo(url.rstrip("/") + issue_link(User.get_local_owner(), single_use=True))
