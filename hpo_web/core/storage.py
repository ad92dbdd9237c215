"""Moves files between Django's storage and the worker subprocesses, which use only local paths.

A stored file is immutable, and its name ends in its SHA-256. A file from remote storage is verified against
that hash and cached locally.
"""

import hashlib
import logging
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage
from django.db import models
from django.http import FileResponse

IN_USE_SECONDS = 3600  # a file used this recently is not evicted, since a subprocess may be about to read it

logger = logging.getLogger(__name__)


class StoredFile(models.CharField):
    """A field that holds the name of a stored file. Backups find the referenced files by this type."""

    def __init__(self, **options: Any) -> None:
        options.setdefault("max_length", 100)
        super().__init__(**options)


class StorageUnavailable(OSError):
    """The storage is full or cannot be reached, or a file in it is damaged."""


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert the backend-specific exceptions that the block raises to `StorageUnavailable`."""
    try:
        yield
    except OSError as error:
        raise StorageUnavailable(str(error)) from error
    except Exception as error:
        bucket = settings.STORAGES["default"].get("OPTIONS", {}).get("bucket_name")
        hint = "Check HPO_WEB_S3_BUCKET, the AWS_ variables and the bucket's policy."
        message = f"A request to the S3 bucket {bucket} failed: {str(error).rstrip('.')}. {hint}"
        raise StorageUnavailable(message if bucket else str(error)) from error


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a temporary directory that is deleted when the block ends."""
    with translate_errors():
        directory = tempfile.TemporaryDirectory(prefix="hpo-web-")
    with directory as name:
        yield Path(name)


@contextmanager
def create_temporary_copy(upload: File, name: str) -> Iterator[Path]:
    """Yield the path of a copy of `upload`, named `name`, in a new temporary directory.

    A subprocess may write its output to the same directory.
    """
    with create_temporary_directory() as directory:
        with (directory / name).open("wb") as destination:
            destination.writelines(upload.chunks())
        yield directory / name


def _compute_sha256(content: Any) -> str:
    """Return the SHA-256 of a whole binary file object."""
    content.seek(0)
    return hashlib.file_digest(content, "sha256").hexdigest()


def store_file(prefix: str, content: File | Path) -> str:
    """Store a file under a new name.

    Args:
        prefix: The directory within the storage, such as "models".
        content: An open file or a local path.

    Returns:
        The name to keep in a `StoredFile` field.

    Raises:
        StorageUnavailable: If the storage is full or unreachable.
    """
    if isinstance(content, Path):
        with content.open("rb") as source:
            return store_file(prefix, File(source))
    name = f"{prefix}/{secrets.token_hex(6)}-{_compute_sha256(content)}"
    with translate_errors():
        try:
            content.seek(0)
            return default_storage.save(name, content)
        except OSError:
            default_storage.delete(name)  # a partial file would keep the disk full
            raise


def get_local_path(name: str) -> Path:
    """Return a local path of the stored file `name`, downloading it to the cache if necessary.

    Raises:
        StorageUnavailable: If the file is missing or damaged, or the storage is unreachable.
    """
    with translate_errors():
        if isinstance(default_storage, FileSystemStorage):
            # Check that it exists, since a worker may have been started without the shared data directory.
            return Path(default_storage.path(name)).resolve(strict=True)
        path = settings.DATA_DIR / "cache" / name.rpartition("-")[2]
        try:
            os.utime(path)
        except FileNotFoundError:
            _download_to_cache(name, path)
            _evict_from_cache(path.parent)
        return path


def _download_to_cache(name: str, path: Path) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=settings.DATA_DIR) as directory:
        temporary_path = Path(directory, "draft")
        with default_storage.open(name) as source, temporary_path.open("w+b") as destination:
            shutil.copyfileobj(source, destination)
            if _compute_sha256(destination) != path.name:
                raise OSError(f"{name} is damaged: its content does not match its hash")
        temporary_path.replace(path)


def _evict_from_cache(cache_directory: Path) -> None:
    total_bytes, files = 0, [(path.stat(), path) for path in cache_directory.iterdir()]
    for stat, path in sorted(files, key=lambda entry: -entry[0].st_mtime):
        total_bytes += stat.st_size
        if total_bytes > settings.CACHE_BYTES and stat.st_mtime < time.time() - IN_USE_SECONDS:
            path.unlink(missing_ok=True)


def build_download_response(name: str, file_name: str) -> FileResponse:
    """Return the stored file `name` as a binary attachment named `file_name`."""
    return FileResponse(
        get_local_path(name).open("rb"),
        as_attachment=True,
        filename=file_name,
        content_type="application/octet-stream",
    )


def delete_files(*names: str) -> None:
    """Delete the stored files `names`, skipping empty names.

    Errors are only logged: nothing refers to the files any more, so the caller's operation has succeeded.
    """
    for name in filter(None, names):
        try:
            default_storage.delete(name)
        except Exception as error:
            logger.warning("The stored file %s is no longer needed, but was not removed: %s", name, error)
