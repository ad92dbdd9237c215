"""Validation of an archived study against its re-read table, in a subprocess."""

import zipfile
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from hpo_web.compute.messages import TableFiles
from hpo_web.compute.stored_tables import load_frames
from hpo_web.core.validation import validate_record
from hpo_web.importing.archive import records
from hpo_web.importing.archive.reader import (
    ExtractedArchive,
    check_size,
    require_valid,
    translate_archive_errors,
)
from optimizer.catalog.learning import METRICS, TASK_TYPES, WORKFLOWS
from optimizer.workflows.planning import planner, search_space
from optimizer.workflows.planning.splits import DataSplit
from optimizer.workflows.task import Task


def check_table_study(archive: ExtractedArchive, files: TableFiles, directory: Path, max_bytes: int) -> None:
    """Check the task, configurations, arrays and split of an archived study on a table.

    Args:
        archive: The result of `extract_archive`.
        files: The stored tables that were created from the archive's datasets.
        directory: The directory to which the archive was extracted.
        max_bytes: The limit on the uncompressed size of each array file.

    Raises:
        InputError: If any of them is invalid or does not match the table.
    """
    study = archive.manifest.study
    assert study.task is not None
    with translate_archive_errors("its task"):
        fields = {name: value for name, value in study.task.items() if name != "direction"}
        task = validate_record(TypeAdapter(Task).validate_python, fields, "The task")
        require_valid(Task.from_dict(study.task) == task, "a field has the wrong type")
        require_valid(
            task.kind in TASK_TYPES and METRICS[task.metric].task == task.kind,
            "the metric does not match the task type",
        )
        require_valid({task.workflow, *task.families} <= WORKFLOWS.keys(), "it names an unknown workflow")
        require_valid(
            study.objectives[0] == {"name": task.metric, "direction": task.direction},
            "the task's metric differs from the study's objective",
        )
        require_valid(len(task.features) == len(task.kinds), "each feature needs a kind")
    with translate_archive_errors("its table"):
        frame, test_frame = load_frames(files)
        frame = frame if test_frame is None else planner.append_test_rows(frame, test_frame)
        required_columns = {task.target, *task.features, task.weight, *task.split_columns} - {None}
        require_valid(required_columns <= set(frame.columns), "the table lacks a column of the task")
    with translate_archive_errors("its configurations"):
        search_space.build_optimizer_arguments(task, archive.manifest.spaces[-1].build_space())
        for row in archive.rows:
            search_space.check_params(task, row["params"])
    for path in (directory / records.SPLIT_MEMBER, *directory.glob("arrays/*")):
        _check_arrays(path, max_bytes)
    with translate_archive_errors("its split"):
        _check_split(DataSplit.from_bytes((directory / records.SPLIT_MEMBER).read_bytes()), task, len(frame))


def _check_arrays(path: Path, max_bytes: int) -> None:
    with translate_archive_errors(path.name):
        require_valid(zipfile.is_zipfile(path), "it is not an .npz file")
        try:
            with zipfile.ZipFile(path) as archive:
                check_size(archive, max_bytes)
            with np.load(path, allow_pickle=False) as arrays:
                require_valid(
                    all(array.dtype.kind in "biuf" for array in arrays.values()),
                    "it contains a non-numeric array",
                )
        except (zipfile.BadZipFile, RuntimeError) as error:
            raise ValueError(error) from None


def _check_split(split: DataSplit, task: Task, row_count: int) -> None:
    row_indices = np.concatenate([split.rows, split.test])
    require_valid(
        row_indices.dtype.kind in "iu" and row_indices.min() >= 0 and row_indices.max() < row_count,
        "a row index is out of range",
    )
    require_valid(
        len(np.unique(row_indices)) == len(row_indices), "a row is used twice, which could leak the test set"
    )
    require_valid(split.units.shape == (row_count,), "it was made for another table")
    require_valid(split.parts.shape == (task.repeats, len(split.rows)), "its folds do not match its rows")
    require_valid(split.parts.dtype.kind == "i" and split.parts.max() < task.folds, "it has too many folds")
