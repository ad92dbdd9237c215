"""Configuration that is needed before Django starts: the data directory, secret key and resource limits."""

import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import platformdirs
import psutil

from hpo_web.core import cgroups
from optimizer.catalog.entries import EXTRAS_BY_MODULE
from optimizer.tables.schema import MAX_BYTES, MAX_COLUMNS

DEFAULT_QUEUE = "default"
MAX_DEFAULT_SLOTS = 4  # each holds a copy of the table
WEB_THREAD_COUNT = 64  # started as needed; each may hold one of the 100 connections that PostgreSQL allows


def get_data_directory() -> Path:
    """Return `HPO_WEB_DATA_DIR` or the user's data directory, creating it if necessary."""
    directory = Path(os.environ.get("HPO_WEB_DATA_DIR") or platformdirs.user_data_dir("hpo-web"))
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory.resolve()


def ensure_private_file(name: str) -> Path:
    """Return the path of `name` in the data directory, creating the file with mode 0600 if it is missing."""
    path = get_data_directory() / name
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    return path


def get_secret_key() -> str:
    """Return the secret key that is stored in the data directory, generating it on first use."""
    path = get_data_directory() / "secret-key"
    if not path.exists():
        # Linking a complete file is atomic, so concurrently starting processes all read the same key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary_file, suppress(FileExistsError):
            print(secrets.token_urlsafe(48), file=temporary_file, flush=True)
            os.link(temporary_file.name, path)
    return path.read_text().strip()


@cache
def count_cores() -> int:
    """Return the number of CPU cores that this process's affinity and cgroup quota allow."""
    process = psutil.Process()
    core_count = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    return max(1, min(core_count, int(cgroups.get_cpu_limit() or core_count)))


def get_memory_bytes() -> int:
    """Return the host's memory or this process's cgroup limit, whichever is lower."""
    host_bytes = psutil.virtual_memory().total
    return min(host_bytes, cgroups.get_memory_limit() or host_bytes)


def get_table_limits() -> dict[str, int]:
    """Return the `max_bytes` and `max_columns` limits that apply to every table file."""
    return {
        "max_bytes": int(os.environ.get("HPO_WEB_MAX_TABLE_BYTES") or MAX_BYTES),
        "max_columns": int(os.environ.get("HPO_WEB_MAX_TABLE_COLUMNS") or MAX_COLUMNS),
    }


def get_slot_count() -> int:
    """Return the number of trials that a worker runs concurrently."""
    return int(os.environ.get("HPO_WEB_SLOTS") or min(count_cores(), MAX_DEFAULT_SLOTS))


def get_list_variable(variable: str) -> list[str]:
    """Return the items of the environment `variable`, which commas or whitespace separate."""
    return os.environ.get(variable, "").replace(",", " ").split()


def get_queues() -> list[str]:
    """Return a worker's queues: `HPO_WEB_QUEUES`, or else the default and one per installed extra."""
    missing_extras = {extra for module, extra in EXTRAS_BY_MODULE.items() if not find_spec(module)}
    installed_extras = sorted(set(EXTRAS_BY_MODULE.values()) - missing_extras)
    return get_list_variable("HPO_WEB_QUEUES") or [DEFAULT_QUEUE, *installed_extras]


def get_threads_per_slot() -> int:
    """Return the number of threads that one trial may use."""
    return max(1, count_cores() // get_slot_count())
