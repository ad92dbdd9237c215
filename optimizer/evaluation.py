"""The interface between the code that schedules trials and the code that evaluates them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from optimizer.space import Params

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Run:
    """The input of one trial, which is passed to an objective or an evaluator.

    Attributes:
        params: The values of the active hyperparameters, by name.
        report: Call `report(step, value)` to record an intermediate value. If it returns True, the trial
            has been discarded (pruned), and the objective should return immediately.
        replicate: 0 for the first run of a configuration. A higher value marks a deliberate repeat, which
            must use a different random seed.
        threads: The number of CPU threads that the trial may use.
    """

    params: Params
    report: Callable[[int, float], bool] = lambda step, value: False
    replicate: int = 0
    threads: int = 1


@dataclass(frozen=True)
class Evaluation:
    """The result of one trial. Scores are in the metric's own direction and units.

    The search uses only `value`, `noise` and `metrics`, so a test score cannot influence it.

    Attributes:
        value: The validation score, which the search optimizes.
        test_value: The score on the test set, which is used to diagnose overfitting.
        train_value: The score on the training rows.
        noise: The standard error of `value`.
        folds: The validation score of each cross-validation fold.
        metrics: Additional results by name, such as `fit_seconds`. They can be objectives or have limits,
            so they must not be computed from the test set.
        arrays: NumPy arrays by name, such as predictions, which are stored with the trial.

    Example:
        def objective(run):
            scores = cross_val_score(SVC(**run.params), X, y)
            return Evaluation(scores.mean(), folds=tuple(scores))
    """

    value: float
    test_value: float | None = None
    train_value: float | None = None
    noise: float | None = None
    folds: tuple[float, ...] = ()
    metrics: dict[str, float] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)


class Evaluator(Protocol):
    """An evaluator of trials. A worker subprocess creates one per study, so it may cache loaded data."""

    def evaluate(self, run: Run) -> Evaluation:
        """Train and score the configuration in `run`, and return its scores."""


class PredictionScorer(Protocol):
    """A scorer of stored predictions on the validation or test set, for bootstrap analyses."""

    @property
    def group_count(self) -> int:
        """The number of groups of rows that a resample draws from."""

    def compute_scores(self, predictions: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Score `predictions` on each resample.

        Args:
            predictions: One trial's stored predictions for this set.
            counts: How often each group is drawn, with shape (resamples, `group_count`).

        Returns:
            One score per resample.
        """
