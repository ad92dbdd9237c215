"""The connection file, through which a user's programs find that user's `hpo-web serve` and its token."""

import json
import os
from contextlib import suppress
from urllib.parse import urlsplit

from hpo_web.core import environment

CONNECTION_FILE_NAME = "local-server.json"


def read_connection_file() -> dict[str, str]:
    """Return the local server's `token` and its `url`, which is empty while the server is not running.

    The result is empty if the file is missing or unreadable.
    """
    with suppress(OSError, ValueError):
        return json.loads((environment.get_data_directory() / CONNECTION_FILE_NAME).read_text())
    return {}


def write_connection_file(token: str, url: str = "") -> None:
    """Atomically store the server's `token` and `url` in a file that only the current user can read."""
    temporary_path = environment.ensure_private_file(f"{CONNECTION_FILE_NAME}.{os.getpid()}")
    temporary_path.write_text(json.dumps({"url": url, "token": token}))
    temporary_path.replace(temporary_path.with_name(CONNECTION_FILE_NAME))


def get_token(url: str) -> str | None:
    """Return the local server's token if `url` is that server's URL, so that no other host receives it."""
    connection = read_connection_file()
    url_parts = urlsplit(url.rstrip("/"))
    url_parts = url_parts._replace(netloc=url_parts.netloc.replace("localhost:", "127.0.0.1:"))
    return connection["token"] if connection.get("url") == url_parts.geturl() else None
