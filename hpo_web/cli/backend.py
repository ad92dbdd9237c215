"""Selection of a study command's backend: a server through the client, or the local data directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from hpo_web.cli.startup import data_dir_option, start_django
from hpo_web.client import ClientError, Refused, Server, Study, connect
from hpo_web.client.progress import sanitize_terminal_text

if TYPE_CHECKING:
    from hpo_web.cli.local import LocalBackend, LocalStudy


def add_server_options(command: Any) -> Any:
    """Add `--url`, `--token` and `--data-dir` to `command`."""
    url_option = click.option(
        "--url",
        envvar="HPO_WEB_URL",
        show_envvar=True,
        help="The server's URL. By default, the command uses your own installation on this computer.",
    )
    token_option = click.option(
        "--token",
        envvar="HPO_WEB_TOKEN",
        show_envvar=True,
        help="An API token. Prefer the environment variable, because other users can read a command line.",
    )
    return url_option(token_option(data_dir_option(command)))


@contextmanager
def report_client_errors() -> Iterator[None]:
    """Convert a `ClientError` to a Click error, which is printed without a traceback."""
    try:
        yield
    except ClientError as error:
        raise click.ClickException(sanitize_terminal_text(str(error))) from None


@contextmanager
def open_backend(url: str | None, token: str | None) -> Iterator["Server | LocalBackend"]:
    """Yield the server at `url`, authenticated with `token`, or without `url` the data directory.

    The data directory is opened whether or not a server runs on it.
    """
    with report_client_errors():
        if url:
            yield connect(url, token, patience=0)
        else:
            start_django()
            from hpo_web.cli import local

            with local.translate_errors():
                yield local.LocalBackend()


@contextmanager
def open_study(id_or_name: str, url: str | None, token: str | None) -> Iterator["Study | LocalStudy"]:
    """Yield the study `id_or_name` of the backend that `open_backend` selects for `url` and `token`."""
    with open_backend(url, token) as backend:
        yield find_study(backend, id_or_name)


def find_study(backend: "Server | LocalBackend", id_or_name: str) -> Any:
    """Return the study of `backend` with `id_or_name`, in which digits alone are an id."""
    try:
        return backend.study(int(id_or_name) if id_or_name.isdecimal() else id_or_name)
    except Refused as error:
        if error.status == 404 and id_or_name.isdecimal():
            raise Refused(
                f"You have no study with the id {id_or_name}. `hpo-web list` shows yours."
            ) from None
        raise
