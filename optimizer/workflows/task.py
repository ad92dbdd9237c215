"""A user's choices for a study of a table (`Setup`), and the `Task` that planning resolves them to.

Both are stored as JSON, so their field names must not change. This module imports no heavy library.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from optimizer.catalog.learning import METRICS
from optimizer.directions import get_direction_sign

MAX_MATRIX_CELLS = 4e7  # in one preprocessed feature matrix

Label = str | int | float


def are_boolean_labels(labels: Iterable[Label]) -> bool:
    """Return whether `labels` are "true" and "false" in any case, which pandas reads as booleans."""
    return sorted(str(label).lower() for label in labels) == ["false", "true"]


@dataclass(frozen=True)
class Setup:
    """The user's choices for a study. Planning replaces each None with a value that suits the table.

    Attributes:
        target: The column to predict.
        task: "classification" or "regression".
        metric: A name in `METRICS`.
        workflow: A name in `WORKFLOWS`.
        features: The columns to train on.
        validation: The name of the validation scheme.
        folds: The number of cross-validation folds.
        repeats: The number of times that cross-validation is repeated.
        test_share: The fraction of the rows that form the test set.
        split_by: A group or time column.
        weight: The column of sample weights.
        positive: The positive class of a binary target, for precision, recall and F1.
        seed: Seeds the split, the search and the models.
        trials: The budget in trials.
        seconds: The time budget.
        objectives: The names of additional objectives.
        limits: The upper limit of each constrained metric.
        keep: Columns to use as features even if planning would drop them.
        drop: Columns that are never features.
    """

    target: str
    task: str | None = None
    metric: str | None = None
    workflow: str = "auto"
    features: Sequence[str] | None = None
    validation: str | None = None
    folds: int | None = None
    repeats: int | None = None
    test_share: float | None = None
    split_by: str | None = None
    weight: str | None = None
    positive: Label | None = None
    seed: int = 0
    trials: int | None = None
    seconds: float | None = None
    objectives: Sequence[str] = ()
    limits: Mapping[str, float] = field(default_factory=dict)
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()


@dataclass(frozen=True)
class PlanWarning:
    """A reason why a score could be optimistic, and whether the plan has removed it."""

    message: str
    kind: Literal["leak", "id", "group", "time", "order"]
    column: str | None = None  # None for the row order, and for several columns that repeat together
    applied: bool = False  # whether the plan dropped the column or changed the split
    scores: dict[str, float] = field(default_factory=dict)  # the probe model's loss, by validation scheme


@dataclass(frozen=True)
class Shape:
    """The statistics of a table that the search space depends on, computed without the test rows."""

    rows: int = 0  # training and validation rows together
    training_rows: int = 0  # in the largest training fold
    levels: int = 0  # the number of columns that one-hot encoding would produce
    missing: bool = False  # whether a number or date column has missing values
    imbalance: float = 1.0  # the size of the largest class divided by that of the smallest
    skewed: bool = False  # whether the target is non-negative with a long upper tail
    cardinalities: list[int] = field(default_factory=list)  # embedded levels per categorical feature
    image: list[int] = field(default_factory=list)  # height, width and channels; empty for a table


@dataclass(frozen=True)
class Task:
    """The resolved definition of a study's learning problem.

    A field that `Setup` also has means the same here, unless its comment says otherwise.
    """

    target: str
    kind: str  # "classification" or "regression"
    metric: str
    workflow: str
    features: tuple[str, ...]
    kinds: tuple[str, ...]  # the column type of each feature
    seed: int = 0
    classes: tuple[Label, ...] = ()  # sorted
    positive: int = 1  # the index of the positive class in `classes`
    weight: str | None = None
    folds: int = 1  # 1 means a holdout split
    repeats: int = 1
    test_share: float = 0.15
    test_rows: int = 0  # the number of rows at the end of the table that come from a test file
    split_by: str | None = None
    by_time: bool = False  # if `split_by` is None, the row order is the time order
    shape: Shape = field(default_factory=Shape)
    families: tuple[str, ...] = ()  # model families; the baseline uses the first
    row_limit: int | None = None  # trials train on at most this many rows
    epochs: int = 0  # the number of training epochs of a network
    trials: int | None = None
    seconds: float | None = None
    objectives: tuple[str, ...] = ()
    limits: dict[str, float] = field(default_factory=dict)
    group_columns: tuple[str, ...] = ()  # identify a group in place of `split_by`, and may be features
    group_tolerances: tuple[float, ...] = ()  # the largest difference within a group, per group column
    warnings: tuple[PlanWarning, ...] = ()

    @property
    def split_columns(self) -> tuple[str, ...]:
        """The columns that give a row's group or time."""
        return (self.split_by,) if self.split_by else self.group_columns

    @property
    def direction(self) -> str:
        """The metric's direction: "minimize" or "maximize"."""
        return METRICS[self.metric].direction

    @property
    def sign(self) -> int:
        """The factor, 1 or -1, that converts a score to a loss."""
        return get_direction_sign(self.direction)

    @property
    def is_classification(self) -> bool:
        """Whether the target holds classes."""
        return self.kind == "classification"

    @property
    def fit_count(self) -> int:
        """The number of models that a complete trial trains."""
        return self.folds * self.repeats

    @property
    def trial_row_count(self) -> int:
        """The number of training rows in a trial's largest fit."""
        return min(self.shape.training_rows, self.row_limit or self.shape.training_rows)

    @property
    def output_count(self) -> int:
        """The number of values in one prediction: one per class if multiclass, otherwise 1."""
        return len(self.classes) if len(self.classes) > 2 else 1

    @property
    def max_one_hot_levels(self) -> int:
        """The maximum number of indicator columns for one categorical feature."""
        column_budget = MAX_MATRIX_CELLS / self.shape.rows / max(1, self.kinds.count("category"))
        return int(min(100, max(2, column_budget)))

    def get_feature_indices(self, *kinds: str) -> list[int]:
        """Return the indices of the features whose column type is in `kinds`."""
        return [index for index, kind in enumerate(self.kinds) if kind in kinds]

    def exclude_features(self, names: Iterable[str]) -> "Task":
        """Return a copy of the task without the features in `names`."""
        excluded = set(names)
        kinds = {
            name: kind for name, kind in zip(self.features, self.kinds, strict=True) if name not in excluded
        }
        return replace(self, features=tuple(kinds), kinds=tuple(kinds.values()))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields and `direction` as a JSON-serializable dictionary."""
        fields = asdict(self) | {"direction": self.direction}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Task":
        """Build a task from `data`, the result of `to_dict`."""
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in data.items()
        }
        fields.pop("direction", None)
        fields["shape"] = Shape(**data["shape"])
        fields["warnings"] = tuple(PlanWarning(**warning) for warning in data.get("warnings", ()))
        return cls(**fields)
