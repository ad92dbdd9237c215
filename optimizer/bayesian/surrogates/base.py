"""The protocols of surrogate models and their posteriors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from optimizer.bayesian.surrogates.encoding import PointEncoder

SamplePath = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class SurrogateTrainingData:
    """The training data of a surrogate.

    Attributes:
        encoder: The encoder that produced `features`.
        features: The encoded configurations, with shape (rows, `len(encoder)`).
        targets: One finite, standardized value per row. Lower is better.
        is_memo_stale: False if the data has changed so little that the memo can be reused without refitting.
        is_objective: False for a model of failure, duration or a constraint, whose high values must also be
            predicted accurately.
    """

    encoder: PointEncoder
    features: np.ndarray
    targets: np.ndarray
    is_memo_stale: bool = True
    is_objective: bool = True


@dataclass(frozen=True)
class SurrogatePrediction:
    """A predictive distribution, with one value per row in each field.

    Attributes:
        mean: The predicted target.
        epistemic_variance: The variance that more trials would remove. Acquisition functions use only this.
        aleatoric_variance: The noise variance of a repeated evaluation.
    """

    mean: np.ndarray
    epistemic_variance: np.ndarray
    aleatoric_variance: np.ndarray


class SurrogatePosterior(Protocol):
    """A fitted surrogate model."""

    @property
    def memo(self) -> Any:
        """JSON state that warm-starts a later fit, or None if there is nothing new to store."""

    def predict(self, features: np.ndarray) -> SurrogatePrediction:
        """Predict the targets of `features`, which has the shape (rows, features)."""

    def draw_sample_path(self, rng: np.random.Generator) -> SamplePath:
        """Draw one deterministic function, from features to targets, from the posterior with `rng`."""


class DifferentiablePosterior(SurrogatePosterior, Protocol):
    """A fitted surrogate model that gradient-based maximizers can use."""

    def compute_gradients(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradients of the mean and of the epistemic variance, each shaped like `features`."""


class Surrogate(Protocol):
    """An unfitted surrogate model.

    Attributes:
        is_differentiable: Whether `fit` returns a `DifferentiablePosterior`.
        max_training_rows: The number of observations to which a longer history is subsampled.
    """

    is_differentiable: ClassVar[bool]
    max_training_rows: ClassVar[int]

    def fit(
        self, data: SurrogateTrainingData, rng: np.random.Generator, memo: Any = None
    ) -> SurrogatePosterior:
        """Fit the model.

        Args:
            data: The features and targets.
            rng: The source of all randomness.
            memo: The latest `memo` of an earlier posterior, possibly for another version of the space.

        Returns:
            The posterior.
        """
