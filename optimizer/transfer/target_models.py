"""Models of the new (target) study's results: Gaussian processes whose priors come from the sources.

Costs have no common unit, so each model fits their offset and scale. Each log likelihood is that of the
normalized costs, including the Jacobian of the model's output warp, so that the models can be compared.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from optimizer.bayesian.acquisition.improvement import compute_log_expected_improvement
from optimizer.transfer.output_warping import normalize_and_warp_costs, normalize_costs
from optimizer.transfer.shared_gp import (
    CURVATURE_INDEX,
    LOG_RESIDUAL_VARIANCE_INDEX,
    LOG_SCALE_INDEX,
    SharedGP,
    warp_outputs,
)
from optimizer.transfer.source_models import SourceModels

OFFSET_PRIOR_VARIANCE = 100.0  # of the constant offset
# For `SourceEnsembleGP`: the variances of the target-specific residual and of the noise, to average over.
RESIDUAL_AND_NOISE_VARIANCES = ((0.01, 1e-5), (0.1, 1e-4), (1.0, 1e-3), (0.1, 0.03))
# For `WarpedTargetGP`: residual variances in addition to that of the sources, with their log priors.
EXTRA_VARIANCES_AND_LOG_PRIORS = ((1e-5, 0.0), (1e-3, -0.5), (0.03, -1.5))
EXTRA_NOISE_FRACTION = 0.01  # of the extra variance
# For the fit of the task parameters. Steps are measured in prior standard deviations.
MAX_ITERATIONS, CONVERGENCE_TOLERANCE, MAX_STEP_NORM = 12, 0.05, 1.5
LOG_SCALE_STEP_UNIT = 0.3  # replaces the standard deviation for the log output scale, which has no prior
# The trust region around the best result: in standard deviations of the shifts, and as a fraction of a range.
TRUST_RADIUS_STDS, MIN_TRUST_RADIUS = 2.0, 0.1


class _ScaledGaussianFit:
    """A fit in which `output_scale * targets` has the given mean and covariance, plus an unknown offset."""

    def __init__(
        self, targets: np.ndarray, log_jacobian: float, mean: np.ndarray, covariance: np.ndarray
    ) -> None:
        eigenvalues, eigenvectors = np.linalg.eigh(covariance + OFFSET_PRIOR_VARIANCE)
        eigenvalues, degrees_of_freedom = np.maximum(eigenvalues, 1e-6), len(targets) - 1
        self.precision = eigenvectors / eigenvalues @ eigenvectors.T
        quadratic, linear = targets @ self.precision @ targets, targets @ self.precision @ mean
        # The maximum likelihood scale is the positive root of a quadratic equation.
        self.output_scale = (linear + np.sqrt(linear**2 + 4 * quadratic * degrees_of_freedom)) / (
            2 * quadratic
        )
        residuals = self.output_scale * targets - mean
        self.weights = self.precision @ residuals
        negative_log_density = (residuals @ self.weights + np.log(eigenvalues).sum()) / 2
        total_log_jacobian = degrees_of_freedom * np.log(self.output_scale) + log_jacobian
        self.log_likelihood = float(total_log_jacobian - negative_log_density)

    def compute_posterior(
        self, mean: np.ndarray, variance: np.ndarray, cross_covariance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior mean and variance at other points, given their prior moments."""
        cross_covariance = cross_covariance + OFFSET_PRIOR_VARIANCE
        variance = (
            variance + OFFSET_PRIOR_VARIANCE - np.vecdot(cross_covariance @ self.precision, cross_covariance)
        )
        return mean + cross_covariance @ self.weights, np.maximum(variance, 1e-10)


@dataclass(frozen=True)
class TargetData:
    """The new study's results. The models require at least two distinct costs."""

    features: np.ndarray
    costs: np.ndarray
    source_predictions: np.ndarray  # shape (sources, trials)


class SourceEnsembleGP:
    """A model of the costs as a linear combination of the sources' models, plus a residual.

    The prior has the weighted mean and covariance of the sources' predictions, so a few results identify the
    combination. The model is averaged over several residual variances. With `sign=0` it ignores the sources,
    and with `sign=-1` it reverses them. Those two serve only for their `log_likelihood`.
    """

    def __init__(
        self, models: SourceModels, weights: np.ndarray, target_data: TargetData, sign: int = 1
    ) -> None:
        self._models, self._weights, self._features = models, weights, target_data.features
        mean, self._deviations = self._combine_predictions(sign * target_data.source_predictions)
        residual_kernel = models.compute_residual_kernel(self._features, self._features)
        targets, log_jacobians = normalize_and_warp_costs(target_data.costs)
        source_covariance, identity = self._deviations.T @ self._deviations, np.eye(len(targets))
        variances_by_sign = {
            1: RESIDUAL_AND_NOISE_VARIANCES,
            0: RESIDUAL_AND_NOISE_VARIANCES[2:3],
            -1: RESIDUAL_AND_NOISE_VARIANCES[1:],
        }
        self._fits: list[tuple[float, _ScaledGaussianFit]] = []
        for residual_variance, noise_variance in variances_by_sign[sign]:
            covariance = source_covariance + residual_variance * residual_kernel + noise_variance * identity
            fit = _ScaledGaussianFit(targets, log_jacobians.sum(), mean, covariance)
            self._fits.append((residual_variance, fit))
        self.log_likelihood = float(logsumexp([fit.log_likelihood for _, fit in self._fits]))

    def _combine_predictions(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted mean, and deviations whose Gram matrix is the weighted covariance."""
        mean = self._weights @ predictions
        return mean, (predictions - mean) * np.sqrt(self._weights)[:, None]

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        """Return the log expected improvement at `features`, up to a constant."""
        prior_mean, deviations = self._combine_predictions(self._models.predict(features))
        source_covariance = deviations.T @ self._deviations
        source_variance = (deviations**2).sum(axis=0)
        residual_kernel = self._models.compute_residual_kernel(features, self._features)
        log_improvements = []
        for residual_variance, fit in self._fits:
            covariance = source_covariance + residual_variance * residual_kernel
            mean, variance = fit.compute_posterior(
                prior_mean, source_variance + residual_variance, covariance
            )
            log_weight = fit.log_likelihood - np.log(fit.output_scale)
            log_improvements.append(compute_log_expected_improvement(-mean, variance) + log_weight)
        return np.logaddexp.reduce(log_improvements)


class WarpedTargetGP:
    """A model of the costs as the shared function under new task parameters, plus a residual.

    The task parameters have the same distribution as the sources'. They are fitted as in an iterated extended
    Kalman filter: the model is linearized at an estimate, which is then moved to the posterior mean.
    """

    def __init__(
        self, shared_gp: SharedGP, models: SourceModels, weights: np.ndarray, target_data: TargetData
    ) -> None:
        self._shared_gp, self._models, self._features = shared_gp, models, target_data.features
        self._normalized_costs = normalize_costs(target_data.costs)[0]
        self._residual_kernel = models.compute_residual_kernel(self._features, self._features)
        self._prior_mean = weights @ shared_gp.task_parameters
        # Few sources estimate correlations poorly, so the covariance is shrunk halfway to a diagonal one.
        deviations = (shared_gp.task_parameters - self._prior_mean)[:, :LOG_RESIDUAL_VARIANCE_INDEX]
        diagonal = np.diag(shared_gp.task_parameter_variances[:LOG_RESIDUAL_VARIANCE_INDEX])
        inflation = 1 + 1 / len(weights)
        self._prior_covariance = inflation * (inflation * diagonal + deviations.T * weights @ deviations) / 2
        step_units = np.r_[self._prior_covariance.diagonal() ** 0.5, np.inf, LOG_SCALE_STEP_UNIT]
        parameters, step_size, previous_norm = self._prior_mean.copy(), 1.0, np.inf
        predicted_range = np.ptp(shared_gp.predict(self._features, parameters).mean)
        parameters[LOG_SCALE_INDEX] = np.log(max(predicted_range, 0.05))
        for _ in range(MAX_ITERATIONS):
            step = self._fit_linearized(parameters) - parameters
            if (norm := float(np.linalg.norm(step / step_units))) < CONVERGENCE_TOLERANCE:
                break
            if norm > previous_norm:
                step_size /= 2
            previous_norm = norm
            parameters = parameters + step * step_size * min(1, MAX_STEP_NORM / norm)
        self.log_likelihood = self._fit.log_likelihood - norm**2 / 2  # penalizes a fit that did not converge
        self._best_mean = self._predict(self._features)[0].min()  # the best observed cost includes noise

    def _fit_linearized(self, parameters: np.ndarray) -> np.ndarray:
        """Fit the model linearized at the task `parameters`, and return their updated estimate."""
        shared_gp, identity = self._shared_gp, np.eye(len(self._normalized_costs))
        self._parameters = parameters
        self._training_prediction = prediction = shared_gp.predict(self._features, parameters)
        (targets, curvature_gradients, _), log_jacobians = warp_outputs(self._normalized_costs, parameters)
        gradients = np.c_[prediction.parameter_gradients, -curvature_gradients]
        self._cross_covariance = self._prior_covariance @ gradients.T  # of the parameters and the targets
        mean = prediction.mean - gradients @ (parameters - self._prior_mean)[:LOG_RESIDUAL_VARIANCE_INDEX]
        base_variance = np.exp(self._prior_mean[LOG_RESIDUAL_VARIANCE_INDEX])
        covariance = shared_gp.compute_covariance(prediction, prediction) + gradients @ self._cross_covariance
        covariance += base_variance * (self._residual_kernel + shared_gp.kernel.noise_fraction * identity)
        extra_kernel = self._residual_kernel + EXTRA_NOISE_FRACTION * identity
        log_jacobian = log_jacobians[0].sum() - parameters[LOG_SCALE_INDEX]
        fits = {
            base_variance + extra_variance: _ScaledGaussianFit(
                targets, log_jacobian + log_prior, mean, covariance + extra_variance * extra_kernel
            )
            for extra_variance, log_prior in EXTRA_VARIANCES_AND_LOG_PRIORS
        }
        self._residual_variance, self._fit = max(fits.items(), key=lambda item: item[1].log_likelihood)
        self._targets = self._fit.output_scale * targets
        return np.r_[
            self._prior_mean[:LOG_RESIDUAL_VARIANCE_INDEX] + self._cross_covariance @ self._fit.weights,
            parameters[LOG_RESIDUAL_VARIANCE_INDEX],
            parameters[LOG_SCALE_INDEX] + np.log(self._fit.output_scale),
        ]

    def _predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior mean and variance of the warped cost at `features`."""
        shared_gp, fit = self._shared_gp, self._fit
        prediction = shared_gp.predict(features, self._parameters)
        gradients = prediction.parameter_gradients
        covariance = shared_gp.compute_covariance(prediction, self._training_prediction)
        covariance += gradients @ self._cross_covariance[:-1]
        covariance += self._residual_variance * self._models.compute_residual_kernel(features, self._features)
        warp_variance = np.vecdot(gradients @ self._prior_covariance[:-1, :-1], gradients)
        mean, variance = fit.compute_posterior(
            prediction.mean - gradients @ (self._parameters - self._prior_mean)[:CURVATURE_INDEX],
            shared_gp.compute_variance(prediction) + warp_variance + self._residual_variance,
            covariance,
        )
        # The output scale is uncertain too. It affects the part of the mean that comes from the prior.
        target_weights = fit.precision @ self._targets
        scale_gradients = (covariance + OFFSET_PRIOR_VARIANCE) @ target_weights - mean
        scale_precision = self._targets @ target_weights + len(target_weights) - 1
        return mean, variance + scale_gradients**2 / scale_precision

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        """Return the log expected improvement at `features`.

        It is penalized outside the trust region of the linearization.
        """
        columns = self._shared_gp.input_warp.warped_columns
        offsets = (features - self._features[self._normalized_costs.argmin()])[:, columns]
        shift_variances = self._shared_gp.task_parameter_variances[: len(columns)]
        squared_radii = TRUST_RADIUS_STDS**2 * shift_variances + MIN_TRUST_RADIUS**2
        penalty = np.maximum(offsets**2 @ (1 / squared_radii) - len(columns), 0) / 2
        mean, variance = self._predict(features)
        return compute_log_expected_improvement(self._best_mean - mean, variance) - penalty
