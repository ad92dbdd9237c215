"""The predictive distribution of a deep ensemble, with its aleatoric and epistemic uncertainty."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from optimizer.workflows.scoring.scorer import RowScorer


@dataclass(frozen=True)
class PredictiveDistribution:
    """Predictions with their uncertainty: variances for regression, entropies in nats for classes."""

    prediction: np.ndarray
    aleatoric: np.ndarray  # noise in the data, which more rows would not remove
    epistemic: np.ndarray  # the members' disagreement

    @property
    def standard_deviation(self) -> np.ndarray:
        """The total standard deviation of each regression prediction."""
        return np.sqrt(self.aleatoric + self.epistemic)


def _compute_entropy(probabilities: np.ndarray) -> np.ndarray:
    if probabilities.ndim == 1:
        return entr(probabilities) + entr(1 - probabilities)
    return entr(probabilities).sum(axis=1)


def combine_predictions(
    weighted_predictions: Iterable[tuple[float, np.ndarray]], is_classification: bool
) -> PredictiveDistribution:
    """Return the mixture of `weighted_predictions`, with its uncertainty decomposed.

    Each prediction is a result of `Encoding.decode_outputs`, and the weights sum to one. The uncertainties
    are entropies if `is_classification`, and variances otherwise.
    """
    weights, arrays = zip(*weighted_predictions, strict=True)

    def compute_mean(parts: Iterable[np.ndarray]) -> np.ndarray:
        return np.asarray(sum(weight * part for weight, part in zip(weights, parts, strict=True)))

    if is_classification:
        probabilities = compute_mean(arrays).clip(0, 1)
        aleatoric = compute_mean(map(_compute_entropy, arrays))
        return PredictiveDistribution(
            probabilities, aleatoric, np.maximum(_compute_entropy(probabilities) - aleatoric, 0)
        )
    mean = compute_mean(array[:, 0] for array in arrays)
    aleatoric = compute_mean(array[:, 1] ** 2 for array in arrays)
    epistemic = compute_mean((array[:, 0] - mean) ** 2 for array in arrays)
    return PredictiveDistribution(mean, aleatoric, epistemic)


def compute_gaussian_nll(errors: np.ndarray, variances: np.ndarray, weights: np.ndarray) -> float:
    """Return the NLL of `errors` under zero-mean Gaussians with `variances`, averaged with `weights`."""
    return float(np.average(np.log(2 * np.pi * variances) + errors**2 / variances, weights=weights) / 2)


def fit_variance_scale(errors: np.ndarray, variances: np.ndarray, weights: np.ndarray) -> float:
    """Return the factor on `variances` that maximizes the Gaussian likelihood of `errors` with `weights`."""
    return max(float(np.average(errors**2 / variances, weights=weights)), 1e-6)


def compute_conformal_quantile(
    distribution: PredictiveDistribution, scorer: RowScorer, coverage: float | np.ndarray
) -> np.ndarray:
    """Return the half-width that covers `coverage` of the rows of `scorer`.

    Its unit is the standard deviation that `distribution` predicts for each row.
    """
    z_scores = np.abs(scorer.y_true - distribution.prediction) / distribution.standard_deviation
    return np.quantile(z_scores, coverage, method="weibull")
