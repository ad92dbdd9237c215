"""Tasks that read a table and plan a study on it."""

from pathlib import Path
from typing import Any

from hpo_web.compute.messages import PlannedStudy, TableFiles
from optimizer import Space
from optimizer.tables.schema import Notice
from optimizer.workflows.task import Setup


def read_table(
    original: Path, overrides: dict[str, Any], destination: Path, limits: dict[str, int]
) -> dict[str, Any]:
    """Parse an uploaded file, and write it as a typed Parquet table.

    Args:
        original: The uploaded file.
        overrides: The fields of `Reading` that the user has set.
        destination: The path of the Parquet file to write.
        limits: The file's size limits. See `environment.get_table_limits`.

    Returns:
        The `Dataset` fields that describe the table.

    Raises:
        InputError: If the file cannot be parsed or exceeds a limit.
    """
    from hpo_web.compute import stored_tables

    return stored_tables.convert_upload(original, overrides, destination, limits)


def plan_study(files: TableFiles, setup: Setup, space: Space | None) -> PlannedStudy | Notice:
    """Plan a study on a stored table.

    Args:
        files: The table and the optional test file.
        setup: The user's choices, such as the target and the workflow.
        space: The user's search space, or None for the workflow's default.

    Returns:
        The plan, or a notice about an ambiguous target that the user must resolve first.

    Raises:
        InputError: If `setup`, `space` or the test file does not suit the table.
    """
    from hpo_web.compute import planning

    return planning.plan_study(files, setup, space)
