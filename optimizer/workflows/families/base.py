"""The interface that a model family implements."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optimizer.workflows.hyperparameters import HyperparameterSpecs
from optimizer.workflows.task import Task

Settings = dict[str, Any]  # hyperparameter values, by name without the family prefix


@dataclass(frozen=True)
class TrainingSet:
    """Preprocessed rows. Classes are numbered consecutively from zero, and values are standardized."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class FitContext:
    """The data dimensions, the seed and the thread count of one fit."""

    class_count: int  # zero for regression
    row_count: int
    feature_count: int
    categorical_count: int  # the number of leading columns that hold category codes
    seed: int
    threads: int


class ModelFamily(ABC):
    """A kind of estimator, with its hyperparameters, its portfolio and its cost model.

    Attributes:
        needs_scaling: Whether it needs standardized numbers and one-hot categories.
        handles_raw_features: Whether it accepts missing values and category codes directly.
        supports_sample_weights: Whether it can train on weighted rows.
        max_row_count: The largest number of training rows for which it is practical.
        iteration_parameter: The hyperparameter that cost is proportional to, such as the number of trees.
    """

    needs_scaling = False
    handles_raw_features = False
    supports_sample_weights = True
    max_row_count = math.inf
    iteration_parameter: str | None = None

    @abstractmethod
    def get_hyperparameters(self, task: Task) -> HyperparameterSpecs:
        """Return the family's hyperparameters by name, with ranges that suit `task`."""

    @abstractmethod
    def get_portfolio(self, task: Task) -> list[Settings]:
        """Return settings that often score well on tasks like `task`, the most promising first.

        Each entry holds only its changes to the defaults, and may change the preprocessing too.
        """

    def compensate_for_fewer_iterations(self, settings: Settings) -> Settings:
        """Return changes to portfolio `settings` that offset a reduced `iteration_parameter`."""
        return {}

    @abstractmethod
    def estimate_fit_seconds(
        self, settings: Settings, row_count: int, feature_count: int, task: Task
    ) -> float:
        """Estimate the seconds that one core takes to fit and validate `settings` for `task`.

        The matrix has `row_count` rows and `feature_count` columns. The estimate is a formula and never a
        measurement, so that plans are reproducible.
        """

    @abstractmethod
    def build_estimator(self, settings: Settings, context: FitContext) -> Any:
        """Return an unfitted estimator for `settings` and the data that `context` describes."""

    def fit_staged(
        self, model: Any, train: TrainingSet, validation: TrainingSet | None, fractions: Sequence[float]
    ) -> Iterator[None]:
        """Fit an estimator in stages, and yield after each stage.

        Args:
            model: The result of `build_estimator`, which is fitted in place.
            train: The training rows.
            validation: Rows that may be used for early stopping only, or None.
            fractions: The fraction of `iteration_parameter` at which each stage ends, in ascending order.
        """
        model.fit(train.x, train.y, **({} if train.weights is None else {"sample_weight": train.weights}))
        yield

    def get_validation_losses(self, model: Any) -> np.ndarray | None:
        """Return the validation loss of `model` per iteration, or None if `predict` cannot truncate it."""
        return None

    def predict(self, model: Any, x: np.ndarray, iterations: int | None) -> np.ndarray:
        """Predict from preprocessed rows.

        Args:
            model: A fitted estimator.
            x: The rows, with shape (rows, features).
            iterations: The number of boosting iterations to use, or None for all.

        Returns:
            Standardized values with shape (rows,), or probabilities with shape (rows, classes).
        """
        return model.predict_proba(x) if hasattr(model, "classes_") else model.predict(x)


def compute_stage_iterations(iteration_count: int, fractions: Sequence[float]) -> list[int]:
    """Return the cumulative number of iterations at each of `fractions` of `iteration_count`."""
    return [max(1, round(iteration_count * fraction)) for fraction in fractions]
