"""Expected improvement and probability of improvement, in log space so that gradients do not vanish."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, log_ndtr

from optimizer.bayesian.acquisition.base import (
    AcquisitionContext,
    AcquisitionFactory,
    AcquisitionFunction,
    AnalyticAcquisitionFunction,
    PartialDerivatives,
)

MAX_Z_SCORE = 25.0  # above this, the standardized improvement equals z, and erfcx would overflow


def _compute_log_normal_pdf(z: np.ndarray) -> np.ndarray:
    return -(z * z + np.log(2 * np.pi)) / 2


def compute_log_standard_improvement(z: np.ndarray) -> np.ndarray:
    """Return log(z Phi(z) + phi(z)) stably, where Phi and phi are the standard normal CDF and density."""
    capped_z = np.minimum(z, MAX_Z_SCORE)
    clipped_z = np.maximum(capped_z, -1e4)  # below this, the sum in log1p cancels to zero
    cdf_pdf_ratio = np.sqrt(np.pi / 2) * erfcx(-clipped_z / np.sqrt(2))
    log_excess = np.log(np.maximum(z, MAX_Z_SCORE) / MAX_Z_SCORE)
    return _compute_log_normal_pdf(capped_z) + np.log1p(clipped_z * cdf_pdf_ratio) + log_excess


def compute_log_expected_improvement(mean_gain: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return log E[max(gain, 0)] for a normal gain with the mean `mean_gain` and the given `variance`."""
    return np.log(variance) / 2 + compute_log_standard_improvement(mean_gain / np.sqrt(variance))


@dataclass(frozen=True)
class LogExpectedImprovement(AnalyticAcquisitionFunction):
    """The log of the expected amount by which the modelled quantity is below `threshold` (LogEI)."""

    threshold: float

    def evaluate_moments(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        return np.log(std) + compute_log_standard_improvement((self.threshold - mean) / std)

    def differentiate_moments(self, mean: np.ndarray, std: np.ndarray) -> PartialDerivatives:
        z = (self.threshold - mean) / std
        d_z = np.exp(log_ndtr(z) - compute_log_standard_improvement(z))
        return -d_z / std, (1 - z * d_z) / std


@dataclass(frozen=True)
class LogProbabilityOfImprovement(AnalyticAcquisitionFunction):
    """The log of the probability that the modelled quantity is below `threshold`."""

    threshold: float

    def evaluate_moments(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        return log_ndtr((self.threshold - mean) / std)

    def differentiate_moments(self, mean: np.ndarray, std: np.ndarray) -> PartialDerivatives:
        z = (self.threshold - mean) / std
        d_z = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
        return -d_z / std, -z * d_z / std


class ExpectedImprovementFactory(AcquisitionFactory):
    """The `ei` acquisition."""

    option_name = "xi"

    def build_function(self, context: AcquisitionContext) -> AcquisitionFunction:
        return LogExpectedImprovement(context.model, context.best_target - context.xi)


class ImprovementPerSecondFactory(ExpectedImprovementFactory):
    """The `ei-per-second` acquisition: expected improvement divided by the predicted duration."""

    is_cost_aware = True


class ProbabilityOfImprovementFactory(AcquisitionFactory):
    """The `pi` acquisition."""

    option_name = "xi"

    def build_function(self, context: AcquisitionContext) -> AcquisitionFunction:
        return LogProbabilityOfImprovement(context.model, context.best_target - context.xi)
