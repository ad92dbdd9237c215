"""The protocols and base classes of acquisition functions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, cast

import numpy as np

from optimizer.bayesian.surrogates.base import DifferentiablePosterior, SurrogatePosterior

PartialDerivatives = tuple[np.ndarray | float, np.ndarray | float]


@dataclass(frozen=True)
class AcquisitionContext:
    """The inputs from which an acquisition function is built.

    Attributes:
        model: The posterior of the objective.
        best_target: The incumbent's standardized target.
        iteration: The number of trials since the initial design.
        rng: The generator for randomized acquisition functions.
        kappa: The width of a confidence bound, in standard deviations.
        xi: The minimum improvement, in the units of the targets.
    """

    model: SurrogatePosterior
    best_target: float
    iteration: int
    rng: np.random.Generator
    kappa: float
    xi: float


class AcquisitionFunction(Protocol):
    """A function of encoded configurations whose maximum is the next suggestion."""

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        """Return one value per row of `features`, which has the shape (rows, features). Higher is better."""


class DifferentiableAcquisitionFunction(AcquisitionFunction, Protocol):
    """An acquisition function that gradient-based maximizers can use."""

    def compute_gradients(self, features: np.ndarray) -> np.ndarray:
        """Return the gradient of each row's value, with the same shape as `features`."""


class AcquisitionFactory(ABC):
    """The implementation of an entry in the `ACQUISITIONS` catalog.

    Attributes:
        is_differentiable: Whether it builds a `DifferentiableAcquisitionFunction`.
        is_cost_aware: Whether the sampler subtracts the log of the predicted duration from its values.
        option_name: The option that it uses: "kappa", "xi" or None.
    """

    is_differentiable: ClassVar[bool] = True
    is_cost_aware: ClassVar[bool] = False
    option_name: ClassVar[str | None] = None

    @abstractmethod
    def build_function(self, context: AcquisitionContext) -> AcquisitionFunction:
        """Build the acquisition function for one suggestion from `context`."""


@dataclass(frozen=True)
class AnalyticAcquisitionFunction(ABC):
    """An acquisition function of only the predicted mean and the epistemic standard deviation."""

    model: SurrogatePosterior
    min_std: float = field(default=1e-6, kw_only=True)

    @abstractmethod
    def evaluate_moments(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        """Return the acquisition value for each pair of `mean` and `std`."""

    @abstractmethod
    def differentiate_moments(self, mean: np.ndarray, std: np.ndarray) -> PartialDerivatives:
        """Return the partial derivatives of `evaluate_moments` with respect to `mean` and `std`."""

    def _predict_moments(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        prediction = self.model.predict(features)
        return prediction.mean, np.sqrt(prediction.epistemic_variance + self.min_std**2)

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        """Return the acquisition value of each row of `features`."""
        return self.evaluate_moments(*self._predict_moments(features))

    def compute_gradients(self, features: np.ndarray) -> np.ndarray:
        """Return the gradient at each row of `features`, by the chain rule through mean and variance."""
        mean, std = self._predict_moments(features)
        d_mean, d_std = self.differentiate_moments(mean, std)
        model = cast(DifferentiablePosterior, self.model)
        mean_gradients, variance_gradients = model.compute_gradients(features)
        return (d_mean * mean_gradients.T + d_std / (2 * std) * variance_gradients.T).T


@dataclass(frozen=True)
class WeightedAcquisitionSum:
    """A sum of (weight, acquisition function) terms. Summing log-scale terms multiplies their factors."""

    terms: Sequence[tuple[float, AcquisitionFunction]]

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        return np.add.reduce([weight * term.evaluate(features) for weight, term in self.terms])

    def compute_gradients(self, features: np.ndarray) -> np.ndarray:
        terms = cast(Sequence[tuple[float, DifferentiableAcquisitionFunction]], self.terms)
        return np.add.reduce([weight * term.compute_gradients(features) for weight, term in terms])
