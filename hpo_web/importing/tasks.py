"""The functions of an import that run in a worker subprocess and need pandas. See `compute.tasks`."""

from pathlib import Path
from typing import TYPE_CHECKING

from hpo_web.compute.messages import TableFiles
from hpo_web.importing.archive.reader import ExtractedArchive
from hpo_web.importing.schemas import ImportRequest

if TYPE_CHECKING:
    from hpo_web.importing.conversion import ConvertedStudy


def preload_readers() -> None:
    """Import the file readers ahead of the first upload, to hide their import time."""
    from hpo_web.importing import conversion  # noqa: F401


def convert_file(
    path: Path, request: ImportRequest, limits: dict[str, int], preview: bool
) -> "ConvertedStudy":
    """Convert another tool's file at `path`.

    See `conversion.convert_file` for `request`, `limits`, `preview`, the result and the errors.
    """
    from hpo_web.importing import conversion

    return conversion.convert_file(path, request, limits, preview)


def check_archive_table(
    archive: ExtractedArchive, files: TableFiles, directory: Path, max_bytes: int
) -> None:
    """Validate `archive`, a study on a table, against the table in `files`.

    See `table_checks.check_table_study` for `directory` and `max_bytes`.
    """
    from hpo_web.importing.archive import table_checks

    table_checks.check_table_study(archive, files, directory, max_bytes)
