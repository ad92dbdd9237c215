"""Acquisition terms that promote exploration."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from optimizer.bayesian.surrogates.base import SurrogatePosterior

PROBABILITY_EXPONENT = 3.0  # with a lower exponent, the maximum is simply the most uncertain point


@dataclass(frozen=True)
class WeightedUncertainty:
    """The log of `std * P(cost < threshold) ** PROBABILITY_EXPONENT`.

    It spreads trials over a plateau or along a ridge, where expected improvement would sample one location.
    """

    model: SurrogatePosterior
    threshold: float

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        prediction = self.model.predict(features)
        std = np.sqrt(prediction.epistemic_variance)
        log_probability = log_ndtr((self.threshold - prediction.mean) / std)
        return PROBABILITY_EXPONENT * log_probability + np.log(std)


@dataclass(frozen=True)
class BranchMask:
    """A term that is -inf where all branch features equal those of `excluded_features`, and 0 elsewhere."""

    excluded_features: np.ndarray
    is_branch_feature: np.ndarray

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        is_excluded = (features == self.excluded_features)[:, self.is_branch_feature].all(axis=1)
        return np.where(is_excluded, -np.inf, 0.0)
