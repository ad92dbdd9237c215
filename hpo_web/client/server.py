"""The connection to a server, which creates, finds and imports studies."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from hpo_web.client.errors import ClientError, Refused
from hpo_web.client.study import Study
from hpo_web.client.transport import HttpTransport, MultipartBody

_DATA_DIR_HINT = "If your own server has a --data-dir, set HPO_WEB_DATA_DIR to the same."


def connect(url: str | None = None, token: str | None = None, *, patience: float = math.inf) -> "Server":
    """Connect to an hpo-web server. An incorrect URL or token raises an error immediately.

    Args:
        url: The server's base URL. The default is `HPO_WEB_URL`, or else the URL of the
            `hpo-web serve` that you run on this computer.
        token: An API token. The default is `HPO_WEB_TOKEN`, or else the local server's token, which
            is never sent to another URL.
        patience: The timeout in seconds for which each later call retries while the server is
            unavailable. The default is to retry indefinitely.

    Returns:
        The connected server.

    Raises:
        ClientError: If no URL or token is available, or if either is malformed.
        Unreachable: If the server does not respond.
        Refused: If the server rejects the token.

    Example:
        server = connect("https://hpo.example.org", token, patience=600)
    """
    url, token = url or os.environ.get("HPO_WEB_URL"), token or os.environ.get("HPO_WEB_TOKEN")
    if not (url and token):
        from hpo_web.client import local_server  # imported here because it has third-party dependencies

        if not (url := url or local_server.read_connection_file().get("url")):
            raise ClientError(
                f"No local server is running. Start `hpo-web serve`, or pass a URL. {_DATA_DIR_HINT}"
            )
        if not (token := token or local_server.get_token(url)):
            tokens_url = f"{url.rstrip('/')}/accounts/tokens/"
            raise ClientError(f"Set HPO_WEB_TOKEN to a token from {tokens_url}. {_DATA_DIR_HINT}")
    transport = HttpTransport(url, token.strip(), patience)
    transport.request("GET", "/datasets?limit=1", retry_timeout=0)  # validates the URL and the token
    return Server(transport)


def get_unique_study_id(studies: Iterable[Mapping[str, Any]], name: str) -> int:
    """Return the id of the only study in `studies`, which are the summaries of those named `name`.

    Raises:
        Refused: If there is no such study, or more than one.
    """
    study_ids = [study["id"] for study in studies]
    if len(study_ids) != 1:
        subject = f"Studies {', '.join(map(str, study_ids))} are all" if study_ids else "No study is"
        raise Refused(f"{subject} named {name!r}. Give a study's id.", 404)
    return study_ids[0]


class Server:
    """A connection to an hpo-web server, as returned by `connect`.

    Every call raises `Refused` if the server returns an error response, and `Unreachable` if the
    server stays unavailable for longer than the `patience` of `connect`. Calls that are unsafe to
    repeat, such as `create_study` and `upload`, are not retried.
    """

    def __init__(self, transport: HttpTransport) -> None:
        self.transport = transport

    def study(self, study: int | str, space: Mapping[str, Any] | None = None, **settings: Any) -> Study:
        """Join an existing study, or create it if the name is new and a space or settings are passed.

        Args:
            study: The study's id or name. An id cannot be combined with the other arguments.
            space: The [search space](search-spaces.md) in its JSON form.
            **settings: [The fields of a study](api.md#studies), such as `direction` and `trials`.
                They apply only when the study is created.

        Returns:
            The existing or new study.

        Raises:
            ClientError: If an id is passed together with a space or settings.
            Refused: If the study does not exist, its name is ambiguous, a setting is invalid, or the
                existing study has a different space, direction or metric.

        Example:
            space = {"lr": {"type": "float", "low": 1e-5, "high": 0.1, "log": True}}
            study = server.study("my model", space, direction="minimize", trials=50)
        """
        if isinstance(study, int):
            if space or settings:
                raise ClientError(
                    f"A space or settings cannot be passed when joining a study by its id ({study})."
                )
            return Study(self.transport, self.transport.request("GET", f"/studies/{study}"))
        if space or settings:
            body = {"name": study, "space": space, **settings}
            return Study(self.transport, self.transport.request("POST", "/studies?join=true", body))
        return self.study(get_unique_study_id(self.studies(name=study), study))

    def create_study(self, name: str, space: Mapping[str, Any] | None = None, **settings: Any) -> Study:
        """Create and start a new study, even if another study has the same name.

        Args:
            name: The name shown in the list of studies.
            space: The [search space](search-spaces.md) in its JSON form. It is optional for a study
                on a table or a plug-in.
            **settings: [The fields of a study](api.md#studies), such as `direction` and `trials`.

        Returns:
            The new study.

        Raises:
            Refused: If the space or a setting is invalid.
        """
        body = {"name": name, "space": space, **settings}
        return Study(self.transport, self.transport.request("POST", "/studies", body, idempotent=False))

    def create_job(self, tables: Sequence[Mapping[str, Any]], **settings: Any) -> dict[str, Any]:
        """Create a job, which tunes one workflow on several datasets, one study at a time.

        Args:
            tables: One mapping per study, with the `dataset` id and the name of the `target` column.
            **settings: The other fields of `POST /jobs`.

        Returns:
            The new job, in the format of `job`.

        Raises:
            Refused: If a table or a setting is invalid.
        """
        return self.transport.request("POST", "/jobs", {"tables": tables, **settings}, idempotent=False)

    def job(self, job_id: int) -> dict[str, Any]:
        """Fetch the current state of a job.

        Args:
            job_id: The `id` in the result of `create_job`.

        Returns:
            The job's `id` and `state`, and a summary of each of its `studies`.
        """
        return self.transport.request("GET", f"/jobs/{job_id}")

    def studies(self, **filters: str) -> Iterator[dict[str, Any]]:
        """Iterate over your studies, from the newest to the oldest.

        Args:
            **filters: Any of `name` (the exact name), `search` (text to search for) and `state`.

        Yields:
            A summary of each study, with its `id`, `name`, `state`, trial `counts` and `best_value`.
        """
        offset = 0
        while True:
            page = self.transport.request("GET", f"/studies?{urlencode(filters | {'offset': offset})}")
            yield from page["items"]
            offset += len(page["items"])
            if not page["items"] or offset >= page["count"]:
                return

    def upload(self, table: str | Path) -> dict[str, Any]:
        """Upload a table as a new dataset.

        Args:
            table: The path of a file in one of the [supported formats](tables.md).

        Returns:
            The dataset's `id`, its number of `rows` and its `columns`.

        Raises:
            OSError: If the file cannot be opened.
            Refused: If the file is too large or cannot be read as a table.

        Example:
            dataset = server.upload("customers.csv")
            study = server.create_study("churn", dataset=dataset["id"], target="churned")
        """
        body = MultipartBody(Path(table), Path(table).name)
        return self.transport.request("POST", "/datasets", body, idempotent=False)

    def import_study(self, source: Any, **settings: Any) -> Study:
        """Create a study from another tool's results or from a study archive.

        Args:
            source: A file path, an Optuna study, a fitted scikit-learn search, its `cv_results_` or a
                DataFrame.
            **settings: The [import settings](importing.md#settings), such as `direction` and `space`.

        Returns:
            The new study, which contains the imported trials.

        Raises:
            ClientError: If the type of `source` is not supported.
            Refused: If the source is invalid, or lacks a direction or bounds that `settings` does
                not supply. `preview_import` proposes them.

        Example:
            study = server.import_study("trials.csv", direction="minimize", accept_space=True)
        """
        return Study(self.transport, self._upload_import_source("/imports", source, settings))

    def preview_import(self, source: Any, **settings: Any) -> dict[str, Any]:
        """Return what `import_study` would import, without storing anything.

        Args:
            source: Any source that `import_study` accepts.
            **settings: The [import settings](importing.md#settings) that are already known.

        Returns:
            The proposal, with the inferred `space` and the names of the `missing` settings.
        """
        return self._upload_import_source("/imports/preview", source, settings)

    def _upload_import_source(self, route: str, source: Any, settings: dict[str, Any]) -> dict[str, Any]:
        from hpo_web.client.import_sources import convert_to_file

        with convert_to_file(source) as path:
            body = MultipartBody(path, path.name, settings=settings)
            return self.transport.request("POST", route, body, idempotent=False)
