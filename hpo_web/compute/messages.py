"""The values that tasks take and return. They are pickled between a subprocess and its parent."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optimizer import Space, Trial
from optimizer.space import Params
from optimizer.workflows.task import Task

ChangeCursor = tuple[int, int]  # (revision, number) of the last change seen


@dataclass(frozen=True)
class TableFiles:
    """The local files of a dataset.

    Attributes:
        table: The stored Parquet table.
        columns: The fields of each `Column`.
        reading: The fields of the table's `Reading`.
        test_file: The test file as it was uploaded, if there is one.
        test_reading_overrides: The fields of `Reading` that differ for `test_file`.
    """

    table: Path
    columns: list[dict[str, Any]]
    reading: dict[str, Any]
    test_file: Path | None = None
    test_reading_overrides: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class SplitTable:
    """A dataset's files, with a study's serialized `DataSplit` and the name of its target column."""

    files: TableFiles
    split: bytes
    target: str


@dataclass(frozen=True)
class StudyResults:
    """A study's validation results, space and dataset meta-features, for transfer learning."""

    space: dict[str, Any]
    directions: list[str]
    features: dict[str, float]
    trials: list[Trial]


@dataclass(frozen=True)
class PlannedStudy:
    """The plan of a study on a table.

    Attributes:
        task: The learning task.
        table: The table and its split.
        space: The search space.
        search: The workflow's default arguments for `Optimizer`.
        baseline: The baseline configuration.
        notes: Sentences that explain the plan's decisions.
        warnings: The fields of each of the plan's warnings.
    """

    task: Task
    table: SplitTable
    space: Space
    search: dict[str, Any]
    baseline: Params
    notes: list[str]
    warnings: list[dict[str, Any]]


@dataclass(frozen=True)
class PredictionOptions:
    """Options for predicting on a file.

    Attributes:
        allow_unrecognized: Whether to predict even if all values of a feature are unknown or missing.
        error_hint: The last sentence of the error that is raised otherwise, which tells the user the fix.
        mark_rows: Whether to add a column that names each row's unrecognized features.
        limits: The file's size limits. See `environment.get_table_limits`.
    """

    allow_unrecognized: bool = False
    error_hint: str = "Correct the file."
    mark_rows: bool = False
    limits: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class PredictionSummary:
    """The number of predicted rows, and the warnings about their features."""

    row_count: int
    warnings: list[str]


@dataclass(frozen=True)
class StudyConfig:
    """Everything that a subprocess needs to know about a study, except its trials.

    Attributes:
        space: The hyperparameters, in the JSON form of `Space.from_dict`.
        constraints: The space's constraints, in the same form.
        optimizer_settings: The keyword arguments of `Optimizer`.
        baseline_number: The number of the baseline trial, if there is one.
        plugin: The name of the plug-in that evaluates trials, or empty.
        task: The fields of `Task`, for a study on a table.
        files: The dataset's files, for a study on a table.
        split_path: The file of the serialized `DataSplit`, for a study on a table.
        is_in_job: Whether the study belongs to a job.
    """

    space: dict[str, Any]
    constraints: list[Any]
    optimizer_settings: dict[str, Any]
    baseline_number: int | None
    plugin: str
    task: dict[str, Any] | None
    files: TableFiles | None
    split_path: Path | None
    is_in_job: bool


@dataclass(frozen=True)
class TrialProposal:
    """The next trial, or None with the reason to stop, and the time to reserve for finalization."""

    trial: Trial | None
    stop_reason: str = ""
    seconds_reserved: float = 0.0


@dataclass(frozen=True)
class TrialOutcome:
    """The result of evaluating a trial. The trial failed if there is an error or a value is not finite.

    Attributes:
        values: The value of each objective, or the last intermediate value of a discarded trial.
        discarded: Whether early discarding ended the trial.
        error: The error message or traceback.
        test_value: The score on the test set, which the search never uses.
        train_value: The score on the training rows.
        noise: The standard error of the first value.
        folds: The score on each validation fold.
        violations: One value per outcome constraint, positive where it is violated.
        metrics: Other measurements, by name.
        seconds: The duration of the evaluation.
        arrays: The trial's predictions in .npz format.
    """

    values: tuple[float | None, ...] = ()
    discarded: bool = False
    error: str = ""
    test_value: float | None = None
    train_value: float | None = None
    noise: float | None = None
    folds: tuple[float, ...] = ()
    violations: tuple[float, ...] = ()
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: float | None = None
    arrays: bytes | None = None
