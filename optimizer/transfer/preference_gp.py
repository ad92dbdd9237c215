"""The preference Gaussian process (Chu and Ghahramani, 2005), with the Laplace approximation.

Notation:
    theta      the logs of the lengthscales and of the kernel variance
    weights    K⁻¹ f, at the mode f of the latent cost
    W          the Hessian of the pairwise loss at the mode. It is singular, so it is never inverted
    precision  (I + W K)⁻¹ W, the counterpart of (K + noise)⁻¹ in regression
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr

from optimizer.bayesian.acquisition.improvement import compute_log_expected_improvement
from optimizer.bayesian.numerics import compute_lengthscale_gradient, compute_rbf_kernel
from optimizer.samplers.base import SuggestionRequest
from optimizer.samplers.observations import Observations
from optimizer.space import Space
from optimizer.transfer.past_study import DatasetFeatures
from optimizer.transfer.rankings import (
    JointSpace,
    PairwiseComparisons,
    fit_latent_weights,
    load_kernel_parameters,
)
from optimizer.transfer.sources import SourceTask, TransferProposal

PRIOR_KERNEL_VARIANCE = 9.0  # the prior median, in units of the noise variance of a latent cost
MAX_LIKELIHOOD_EVALUATIONS = 6  # per fit; each fit is warm-started from the previous one


def _compute_mills_ratio(margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the standardized margins z, and the inverse Mills ratio φ(z) / Φ(z)."""
    z = margins / np.sqrt(2)
    return z, np.exp(-z * z / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)


def compute_probit_loss(margins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the negative log probit likelihood of `margins`, and its first and second derivatives."""
    z, ratio = _compute_mills_ratio(margins)
    return -log_ndtr(z), -ratio / np.sqrt(2), ratio * (ratio + z) / 2


class LaplaceApproximation:
    """A Gaussian approximation of the posterior of the latent cost, for kernel parameters `theta`."""

    def __init__(
        self,
        comparisons: PairwiseComparisons,
        feature_columns: np.ndarray,
        theta: np.ndarray,
        initial_weights: np.ndarray | None = None,
    ) -> None:
        self._comparisons, self._feature_columns = comparisons, feature_columns
        self._inverse_lengthscales, self._variance = np.exp(-theta[:-1])[feature_columns], np.exp(theta[-1])
        self._scaled_features = comparisons.features * self._inverse_lengthscales
        self._kernel = self._variance * compute_rbf_kernel(self._scaled_features, self._scaled_features)
        self.weights = fit_latent_weights(self._kernel, comparisons, compute_probit_loss, initial_weights)
        self.latent_costs = self._kernel @ self.weights
        _, _, curvatures = compute_probit_loss(comparisons.compute_margins(self.latent_costs))
        hessian = comparisons.compute_hessian(curvatures)
        self._system = np.eye(len(hessian)) + hessian @ self._kernel
        self._precision = np.linalg.solve(self._system, hessian)

    def compute_negative_log_evidence(self) -> tuple[float, np.ndarray]:
        """Return the value and its gradient with respect to theta, including the term through the mode."""
        comparisons, kernel, weights = self._comparisons, self._kernel, self.weights
        winners, losers = comparisons.winners, comparisons.losers
        margins = comparisons.compute_margins(self.latent_costs)
        complexity = (weights @ self.latent_costs + np.linalg.slogdet(self._system)[1]) / 2
        value = compute_probit_loss(margins)[0].sum() + complexity

        covariance = kernel - kernel @ self._precision @ kernel
        margin_variances = (
            covariance[winners, winners] + covariance[losers, losers] - 2 * covariance[winners, losers]
        )
        z, ratio = _compute_mills_ratio(margins)
        third_derivatives = ratio * (1 - (ratio + z) * (2 * ratio + z)) / 2**1.5
        mode_gradient = comparisons.sum_by_row(margin_variances * third_derivatives) / 2
        implicit = np.outer(mode_gradient - self._precision @ (kernel @ mode_gradient), weights)
        weighted_kernel = (self._precision - np.outer(weights, weights) + implicit + implicit.T) * kernel / 2
        feature_gradient = 2 * compute_lengthscale_gradient(weighted_kernel, self._scaled_features)
        return float(value), np.r_[
            np.bincount(self._feature_columns, feature_gradient), weighted_kernel.sum()
        ]

    def predict_improvement(
        self, features: np.ndarray, reference_row: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and variance of the latent cost at `reference_row` minus that at `features`.

        If `reference_row` is None, the reference cost is zero.
        """
        kernel = self._variance * compute_rbf_kernel(
            features * self._inverse_lengthscales, self._scaled_features
        )
        if reference_row is None:
            covariance, prior_variance = -kernel, np.full(len(kernel), self._variance)
        else:
            covariance = self._kernel[reference_row] - kernel
            prior_variance = 2 * (self._variance - kernel[:, reference_row])
        variance = prior_variance - ((covariance @ self._precision) * covariance).sum(axis=1)
        return covariance @ self.weights, np.maximum(variance, 1e-9)


@dataclass(frozen=True)
class _LatentExpectedImprovement:
    """Log expected improvement over the incumbent, whose latent cost is also uncertain."""

    model: LaplaceApproximation
    best_row: int | None

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        return compute_log_expected_improvement(*self.model.predict_improvement(features, self.best_row))


class PreferenceGPTransfer:
    """The `preference-gp` strategy: expected improvement in one preference GP of all studies."""

    def __init__(self, space: Space, sources: Sequence[SourceTask], features: DatasetFeatures) -> None:
        self._joint_space = JointSpace(space, sources, features)
        self._prior_theta = np.log(np.r_[self._joint_space.get_initial_lengthscales(), PRIOR_KERNEL_VARIANCE])

    def propose_candidates(self, request: SuggestionRequest, observations: Observations) -> TransferProposal:
        comparisons = self._joint_space.build_comparisons(observations)
        memo, should_refit = load_kernel_parameters(request)
        theta = np.array(memo) if memo and len(memo) == len(self._prior_theta) else self._prior_theta
        if should_refit:
            theta = self._fit_kernel_parameters(comparisons, theta)
        model = LaplaceApproximation(comparisons, self._joint_space.encoder.feature_columns, theta)
        # The new study's rows come last, so the index is counted from the end.
        best_row = (
            int(observations.penalized_costs.argmin()) - len(observations) if len(observations) else None
        )
        acquisition = _LatentExpectedImprovement(model, best_row)
        return self._joint_space.build_proposal(
            request, observations, acquisition, np.exp(theta[:-1]), theta.tolist() if should_refit else None
        )

    def _fit_kernel_parameters(self, comparisons: PairwiseComparisons, theta: np.ndarray) -> np.ndarray:
        """Return the MAP estimate of the kernel parameters, starting from `theta`."""
        initial_weights = None

        def compute_loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal initial_weights
            model = LaplaceApproximation(
                comparisons, self._joint_space.encoder.feature_columns, theta, initial_weights
            )
            initial_weights = model.weights
            value, gradient = model.compute_negative_log_evidence()
            z = theta - self._prior_theta
            return value + z @ z / 2, gradient + z

        bounds = np.c_[self._prior_theta - 2.5, self._prior_theta + 2.5]
        options = {"maxfun": MAX_LIKELIHOOD_EVALUATIONS, "maxls": 3}
        return minimize(
            compute_loss, theta, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x.round(2)
