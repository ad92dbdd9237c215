"""Writing and restoring backups.

A backup is a zip file with a manifest, the stored files, and the database as a SQLite file,
whichever backend the live database uses. An older backup is migrated before its rows are copied, so
it opens in every later version.
"""

import json
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from django.apps import apps
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, models, transaction

from hpo_web.accounts.models import Project, User
from hpo_web.cli.startup import migrate_database
from hpo_web.core import storage
from hpo_web.datasets.models import Dataset
from hpo_web.studies.models import SavedSpace, Study
from optimizer import InputError
from optimizer.versions import FORMAT_VERSIONS, check_format_version

ARCHIVE_ALIAS = "archive"
DATABASE_FILE_NAME, MANIFEST_FILE_NAME = "database.sqlite3", "manifest.json"
BATCH_SIZE = 50  # One row can hold a megabyte of predictions.
MAX_ATTEMPTS = 3


def _get_backup_models() -> list[Any]:
    """Return the models to copy. Workers register themselves again, and analyses are recomputed."""
    return [
        model
        for app in apps.get_app_configs()
        if app.name.startswith("hpo_web.") and app.label not in ("execution", "dashboard")
        for model in app.get_models()
    ]


@contextmanager
def _open_archive_database(path: Path) -> Iterator[None]:
    """Connect to the SQLite file at `path` as `ARCHIVE_ALIAS`, and migrate it to the current schema."""
    databases = {DEFAULT_DB_ALIAS: {"ENGINE": "django.db.backends.sqlite3", "NAME": path}}
    connections.settings[ARCHIVE_ALIAS] = connections.configure_settings(databases)[DEFAULT_DB_ALIAS]
    try:
        migrate_database(ARCHIVE_ALIAS)
        yield
    finally:
        connections[ARCHIVE_ALIAS].close()
        del connections[ARCHIVE_ALIAS], connections.settings[ARCHIVE_ALIAS]


def _read_batches(model: Any, database: str) -> Iterator[list[Any]]:
    """Yield rows with keyset pagination, because PostgreSQL's driver loads a whole result into memory."""
    field_names = [field.attname for field in model._meta.concrete_fields]
    rows = remaining_rows = model._base_manager.using(database).order_by("pk").values_list(*field_names)
    while batch := list(remaining_rows[:BATCH_SIZE]):
        yield batch
        remaining_rows = rows.filter(pk__gt=batch[-1][field_names.index(model._meta.pk.attname)])


def _copy_rows(source: str, destination: str) -> None:
    """Copy all rows between two database aliases. Raw SQL keeps timestamps that `save` would reset."""
    target = connections[destination]
    with transaction.atomic(destination), target.cursor() as cursor:
        for model in _get_backup_models():
            fields = model._meta.concrete_fields
            columns = ", ".join(f'"{field.column}"' for field in fields)
            placeholders = ", ".join(["%s"] * len(fields))
            insert_sql = f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES ({placeholders})'
            for batch in _read_batches(model, source):
                rows = [
                    [field.get_db_prep_save(value, target) for field, value in zip(fields, row, strict=True)]
                    for row in batch
                ]
                cursor.executemany(insert_sql, rows)
        for statement in target.ops.sequence_reset_sql(no_style(), _get_backup_models()):
            cursor.execute(statement)


def _get_stored_file_names() -> set[str]:
    return {
        name
        for model in _get_backup_models()
        for field in model._meta.concrete_fields
        if isinstance(field, storage.StoredFile)
        for name in model._base_manager.using(ARCHIVE_ALIAS).values_list(field.name, flat=True)
    } - {""}


def _write_snapshot(path: Path) -> set[str]:
    """Write a consistent copy of the database without blocking writers. Return its stored file names."""
    if connection.vendor == "sqlite":
        connection.cursor().execute("VACUUM INTO %s", [str(path)])
    with _open_archive_database(path):
        if connection.vendor != "sqlite":
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                _copy_rows(DEFAULT_DB_ALIAS, ARCHIVE_ALIAS)
        names = _get_stored_file_names()
    # Sessions are erased, so that nobody can sign in with the contents of a backup.
    with closing(sqlite3.connect(path)) as snapshot, snapshot:
        snapshot.execute("PRAGMA secure_delete=ON")
        snapshot.execute("DELETE FROM django_session")
    return names


def _write_zip(path: Path, temporary_directory: Path) -> str | None:
    """Write a backup to `path`. Return the name of the first missing stored file, or None on success."""
    (temporary_directory / DATABASE_FILE_NAME).unlink(missing_ok=True)
    names = _write_snapshot(temporary_directory / DATABASE_FILE_NAME)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        manifest = {"format": FORMAT_VERSIONS["backup"], "hpo-web": version("hpo-web")}
        archive.writestr(MANIFEST_FILE_NAME, json.dumps(manifest))
        archive.write(temporary_directory / DATABASE_FILE_NAME, DATABASE_FILE_NAME)
        for name in sorted(names):
            with storage.translate_errors():
                try:
                    with (
                        default_storage.open(name) as source,
                        archive.open(f"files/{name}", "w", force_zip64=True) as member,
                    ):
                        shutil.copyfileobj(source, member)
                except FileNotFoundError:
                    return name
    return None


def write_archive(destination: Path) -> None:
    """Write a backup to `destination` atomically, readable only by its owner.

    Raises:
        InputError: `destination` already exists, or a stored file is missing.
    """
    if destination.exists():
        raise InputError("file", f"{destination} already exists.")
    with tempfile.TemporaryDirectory(dir=destination.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, "backup.zip")
        temporary_path.touch(mode=0o600)
        for _ in range(MAX_ATTEMPTS):  # The next snapshot omits a file that was deleted during this attempt.
            if not (missing_name := _write_zip(temporary_path, Path(temporary_directory))):
                temporary_path.replace(destination)
                return
    raise InputError("file", f"No backup was made, since the stored file {missing_name} is missing.")


def _require_empty_installation() -> None:
    content_models: list[Any] = [Study, Dataset, SavedSpace, Project]
    if any(model.objects.exists() for model in content_models) or User.objects.count() > 1:
        raise InputError(
            "file", "This installation already has data. Restore into a new data directory or database."
        )


def _delete_all_rows(model: type[models.Model]) -> None:
    connection.cursor().execute(f'DELETE FROM "{model._meta.db_table}"')


def restore_archive(source: Path) -> None:
    """Restore the backup at `source` into an empty installation.

    Raises:
        InputError: The installation has data, or the backup is damaged or from a newer version.
    """
    _require_empty_installation()
    try:
        with zipfile.ZipFile(source) as archive, storage.create_temporary_directory() as temporary_directory:
            check_format_version("backup", json.loads(archive.read(MANIFEST_FILE_NAME))["format"], "file")
            with _open_archive_database(Path(archive.extract(DATABASE_FILE_NAME, temporary_directory))):
                for name in _get_stored_file_names():
                    # Extracted first, so that a damaged archive is not reported as a storage failure.
                    extracted_path = Path(archive.extract(f"files/{name}", temporary_directory))
                    with extracted_path.open("rb") as content, storage.translate_errors():
                        default_storage.delete(name)  # An interrupted restore may have left a partial file.
                        default_storage.save(name, File(content))
                    extracted_path.unlink()
                with transaction.atomic():
                    _require_empty_installation()
                    # Delete the automatically created local owner and its tokens.
                    for model in _get_backup_models():
                        _delete_all_rows(model)
                    _copy_rows(ARCHIVE_ALIAS, DEFAULT_DB_ALIAS)
    except (zipfile.BadZipFile, zlib.error, KeyError, json.JSONDecodeError) as error:
        raise InputError("file", f"This is not a complete backup of hpo-web: {error}") from None
