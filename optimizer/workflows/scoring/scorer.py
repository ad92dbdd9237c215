"""The scoring of predictions against one part of a split."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from optimizer.catalog.learning import METRICS
from optimizer.workflows.planning.splits import DataSplit
from optimizer.workflows.planning.targets import encode_y_true
from optimizer.workflows.task import Task

MAX_STORED_ROWS = 30_000
MAX_STORED_VALUES = 200_000
_MAX_BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class RowScorer:
    """The targets and weights of a set of rows, with the metric that scores predictions for them.

    Attributes:
        metric: A name in `METRICS`.
        y_true: The value or class index of each row.
        weights: The sample weight of each row.
        groups: The resampling group of each row, numbered from zero. A group is a group of the split, or a
            row with its duplicates and its occurrences in other repeats.
        row_indices: The index of each row in the table. Repeated cross-validation has each several times.
        time_steps: The rank of each row's time, if the split is by time.
        is_stratified: Whether the test rows are a stratified sample of the table.
    """

    metric: str
    y_true: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    row_indices: np.ndarray | None = None
    time_steps: np.ndarray | None = None
    is_stratified: bool = False

    @classmethod
    def from_rows(cls, frame: pd.DataFrame, task: Task, split: DataSplit, rows: np.ndarray) -> "RowScorer":
        """Build the scorer for `rows` of `frame`, with the metric of `task` and the groups of `split`."""
        weights = frame[task.weight].to_numpy(float)[rows] if task.weight else np.ones(len(rows))
        y_true = encode_y_true(frame[task.target].iloc[rows], task)
        units = split.units[rows]
        time_steps = units if split.by_time else None
        is_stratified = not (split.by_time or task.test_rows)
        return cls(task.metric, y_true, weights, pd.factorize(units)[0], rows, time_steps, is_stratified)

    @property
    def group_count(self) -> int:
        """The number of resampling groups."""
        return int(self.groups.max()) + 1

    def select_rows(self, rows: np.ndarray | slice) -> "RowScorer":
        """Return a scorer for the subset at the indices `rows`, with its groups renumbered."""
        return replace(
            self,
            y_true=self.y_true[rows],
            weights=self.weights[rows],
            groups=pd.factorize(self.groups[rows])[0],
            row_indices=None if self.row_indices is None else self.row_indices[rows],
            time_steps=None if self.time_steps is None else self.time_steps[rows],
        )

    def with_metric(self, metric: str) -> "RowScorer":
        """Return a scorer for the same rows with another `metric`."""
        return replace(self, metric=metric)

    def score(self, predictions: np.ndarray) -> float:
        """Return the score of `predictions`, or NaN if the metric is not defined for these rows."""
        return float(self._score_weightings(predictions, self.weights[None])[0])

    def compute_scores(self, predictions: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the score of `predictions` on each resample in `counts`, from `draw_resamples`."""
        batch_size = max(1, _MAX_BATCH_CELLS // len(self.y_true))
        batches = (
            counts[start : start + batch_size, self.groups] for start in range(0, len(counts), batch_size)
        )
        return np.concatenate(
            [self._score_weightings(predictions, batch * self.weights) for batch in batches]
        )

    def draw_resamples(self, count: int, seed: int) -> np.ndarray:
        """Draw `count` bootstrap resamples with `seed`, as multiplicities with shape (count, groups)."""
        rng = np.random.default_rng([seed, 2])
        size = self.group_count
        draws = (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(count))
        return np.array([draw.astype(np.uint8) for draw in draws])

    def _score_weightings(self, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return METRICS[self.metric].load_implementation()(
                self.y_true, np.asarray(predictions, float), weights
            )


def select_stored_indices(rows: np.ndarray, task: Task) -> np.ndarray:
    """Return the indices in `rows` whose predictions a trial of `task` stores: all, or a seeded sample."""
    limit = min(MAX_STORED_ROWS, MAX_STORED_VALUES // task.output_count)
    if len(rows) <= limit:
        return np.arange(len(rows))
    return np.sort(np.random.default_rng([task.seed, 3]).choice(len(rows), limit, replace=False))


def build_stored_scorers(frame: pd.DataFrame, task: Task, split: DataSplit) -> dict[str, RowScorer]:
    """Return the "validation" and "test" scorers of `task` for the `split` of `frame`.

    They cover only the rows whose predictions a trial stores.
    """
    parts = {"validation": split.validation_rows, "test": split.test}
    return {
        name: RowScorer.from_rows(frame, task, split, rows[select_stored_indices(rows, task)])
        for name, rows in parts.items()
    }
