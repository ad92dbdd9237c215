"""Loaders of a study's table and split. Downloaded `best.py` scripts import them by these names."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from optimizer.errors import InputError
from optimizer.tables.limits import NO_LIMITS
from optimizer.tables.names import format_names
from optimizer.tables.reader import read_table, read_test_file
from optimizer.tables.samples import generate_sample_file
from optimizer.tables.schema import Reading
from optimizer.workflows.planning.planner import append_test_rows
from optimizer.workflows.planning.splits import DataSplit, make_split
from optimizer.workflows.task import Task


def study_rows(
    task: Task, reading: Reading, *files: str | Path, test_answers: Mapping[str, Any] | None = None
) -> tuple[pd.DataFrame, DataSplit]:
    """Read a study's table and rebuild its split.

    Args:
        task: Defines the split and the required columns.
        reading: The table's reading options.
        *files: The path of the table, followed by that of the test file if the study had one.
        test_answers: The fields of `Reading` that the user chose in the preview of the test file.

    Returns:
        The table, with the test file's rows appended, and its split.

    Raises:
        InputError: If a file is missing, or its columns or row count do not match `task`.
    """
    paths = [Path(file) for file in files]
    if len(paths) != 1 + bool(task.test_rows):
        raise InputError(
            "file", f"Give the study's table{', and then its test file' * bool(task.test_rows)}."
        )
    for path in paths:
        if not path.is_file():
            raise InputError(
                "file", f"There is no file {str(path)!r}. Give its path after the script's name."
            )
    table = read_table(paths[0], reading.pin_rules_version(), **NO_LIMITS)
    required_names = [
        name for name in (task.target, *task.features, task.weight, *task.split_columns) if name
    ]
    prefix = f"{str(paths[0])!r} is not the study's table"
    if missing_names := [name for name in required_names if name not in table.frame]:
        raise InputError("file", f"{prefix}: it lacks {format_names(missing_names)}.")
    frame = table.frame
    if task.test_rows:
        test_frame = read_test_file(paths[1], table.columns, table.reading, test_answers or {})
        if missing_names := [
            name for name in (task.target, *task.features, task.weight) if name and name not in test_frame
        ]:
            raise InputError(
                "file",
                f"{str(paths[1])!r} is not the study's test file: it lacks {format_names(missing_names)}.",
            )
        frame = append_test_rows(frame, test_frame)
    split = make_split(frame, task)
    if len(split.rows) != task.shape.rows:
        raise InputError(
            "file",
            f"{prefix}: it has {len(split.rows):,} training and validation rows, not {task.shape.rows:,}.",
        )
    return frame, split


def sample_rows(task: Task, reading: Reading, sample: str) -> tuple[pd.DataFrame, DataSplit]:
    """Return the bundled table named `sample`, read with `reading`, and its split for `task`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sample.csv")
        path.write_bytes(generate_sample_file(sample))
        return study_rows(task, reading, path)
