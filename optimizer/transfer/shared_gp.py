"""A Gaussian process shared by related studies (tasks), with input and output warping for each task.

Its kernel is the sum of a long-scale and a short-scale RBF kernel, and a polynomial kernel in each feature.
After output warping, a task's costs are

    offset + shared function(its points, shifted and scaled) + task-specific residual + noise

Notation:
    theta            the logs of: a lengthscale for each parameter; the long-scale and the short-scale
                     variance; the factor on the short-scale exponent; the polynomial variance; and the noise
                     variance as a fraction of the residual variance
    task_parameters  the shift of each warped feature, the log of each one's scale factor, and then the
                     curvature, the log residual variance and the log output scale
"""

from dataclasses import dataclass

import numpy as np

from optimizer.bayesian.numerics import compute_squared_distances
from optimizer.transfer.output_warping import apply_log_warp

# The curvature is per unit of output scale, so it is equal for tasks whose costs differ only in scale.
CURVATURE_INDEX = -3
LOG_RESIDUAL_VARIANCE_INDEX = -2
LOG_SCALE_INDEX = -1  # the log of the range of a task's costs, in the units of the shared function
POLYNOMIAL_DEGREES = np.arange(1, 5)
FINITE_DIFFERENCE_STEP = 1e-3


def warp_outputs(normalized_costs: np.ndarray, task_parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Warp `normalized_costs` to the shared function's units, with the output warp in `task_parameters`.

    Returns:
        The warped costs and their log Jacobians. Each has three rows: the values, their derivatives with
        respect to the curvature, and those with respect to the log output scale.
    """
    curvatures = task_parameters[..., CURVATURE_INDEX] + np.array([[0], [FINITE_DIFFERENCE_STEP], [0]])
    log_scales = task_parameters[..., LOG_SCALE_INDEX] + np.array([[0], [0], [FINITE_DIFFERENCE_STEP]])
    unit_costs, log_jacobians = apply_log_warp(normalized_costs, curvatures * np.exp(log_scales))
    outputs = np.array([unit_costs * np.exp(log_scales), log_jacobians + log_scales])
    outputs[:, 1:] = (outputs[:, 1:] - outputs[:, :1]) / FINITE_DIFFERENCE_STEP
    return outputs[0], outputs[1]


@dataclass(frozen=True)
class AffineInputWarp:
    """The feature columns that a task shifts and scales, and the center of the scaling."""

    warped_columns: np.ndarray
    center: np.ndarray

    def warp_features(self, features: np.ndarray, task_parameters: np.ndarray) -> np.ndarray:
        """Return a copy of `features`, shifted and scaled by `task_parameters`."""
        shifts, log_scales = np.split(task_parameters[..., :CURVATURE_INDEX], 2, axis=-1)
        offsets = features[:, self.warped_columns] - self.center - shifts
        warped_features = features.copy()
        warped_features[:, self.warped_columns] = self.center + offsets * np.exp(log_scales)
        return warped_features

    def compute_parameter_gradients(
        self, feature_gradients: np.ndarray, warped_features: np.ndarray, task_parameters: np.ndarray
    ) -> np.ndarray:
        """Convert `feature_gradients` at `warped_features` to gradients in the warp's parameters.

        Those are the shifts and the log scale factors in `task_parameters`.
        """
        gradients = feature_gradients[:, self.warped_columns]
        log_scales = task_parameters[..., len(self.warped_columns) : CURVATURE_INDEX]
        offsets = warped_features[:, self.warped_columns] - self.center
        return np.hstack([-gradients * np.exp(log_scales), gradients * offsets])


class SharedKernel:
    """The kernel of the shared function, with the parameters `theta`."""

    def __init__(self, theta: np.ndarray, feature_columns: np.ndarray) -> None:
        self.inverse_lengthscales = np.exp(-theta[feature_columns])
        (
            self.long_scale_variance,
            self.short_scale_variance,
            self.short_scale_factor,
            self._polynomial_variance,
            self.noise_fraction,
        ) = np.exp(theta[-5:]).tolist()

    def compute_rbf_terms(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the long- and short-scale kernels between rows of `a` and `b`, and the latter's exponent."""
        scales = self.inverse_lengthscales
        exponent = compute_squared_distances(a * scales, b * scales) / -2
        short_exponent = np.maximum(self.short_scale_factor * exponent, -100)  # underflow is slow
        long_kernel = self.long_scale_variance * np.exp(exponent)
        return long_kernel, self.short_scale_variance * np.exp(short_exponent), short_exponent

    def compute_polynomial_basis(self, features: np.ndarray) -> np.ndarray:
        """Return the powers of `features`, scaled so that the polynomial kernel is `basis @ basis.T`."""
        powers = np.cumprod([2 * features - 1] * len(POLYNOMIAL_DEGREES), axis=0)
        return np.hstack([*powers]) * self._polynomial_variance**0.5

    def compute_input_gradients(
        self, a: np.ndarray, b: np.ndarray, weighted_kernel: np.ndarray, basis_weights: np.ndarray
    ) -> np.ndarray:
        """Return the gradient, at each row of `a`, of a weighted sum of RBF kernels and basis functions.

        Args:
            a: The features at which to differentiate.
            b: The features that the RBF kernels are centered on.
            weighted_kernel: The kernels' weights times (long-scale + `short_scale_factor` * short-scale).
            basis_weights: The weights of the polynomial basis.
        """
        lower_powers = np.cumprod([np.ones(a.shape), *[2 * a - 1] * (len(POLYNOMIAL_DEGREES) - 1)], axis=0)
        weights_by_degree = np.split(basis_weights, len(POLYNOMIAL_DEGREES), axis=-1)
        terms = zip(POLYNOMIAL_DEGREES, lower_powers, weights_by_degree, strict=True)
        basis_gradients = sum(2 * degree * power * weights for degree, power, weights in terms)
        rbf_gradients = weighted_kernel @ b - weighted_kernel.sum(axis=1)[:, None] * a
        return rbf_gradients * self.inverse_lengthscales**2 + basis_gradients * self._polynomial_variance**0.5


@dataclass(frozen=True)
class SharedGPPrediction:
    """The shared function's posterior at some points, under one task's input warp."""

    mean: np.ndarray
    parameter_gradients: np.ndarray  # of the mean, with respect to the shifts and log scale factors
    warped_features: np.ndarray
    basis: np.ndarray
    whitened_covariance: np.ndarray  # its inner products are the prior minus the posterior covariance


@dataclass(frozen=True)
class SharedGP:
    """The posterior of the shared function, given the sources.

    Attributes:
        input_warp: The form of each task's input warp.
        kernel: The fitted kernel.
        warped_features: The sources' trials after input warping.
        inverse_cholesky: The inverse Cholesky factor of the covariance of their warped costs.
        weights: The inverse covariance times the warped costs.
        task_parameters: The fitted task parameters, with one row per source.
        task_parameter_variances: The variance of each task parameter between tasks.
    """

    input_warp: AffineInputWarp
    kernel: SharedKernel
    warped_features: np.ndarray
    inverse_cholesky: np.ndarray
    weights: np.ndarray
    task_parameters: np.ndarray
    task_parameter_variances: np.ndarray

    def predict(self, features: np.ndarray, task_parameters: np.ndarray) -> SharedGPPrediction:
        """Predict the shared function at `features`, after warping them by `task_parameters`."""
        kernel, warped = self.kernel, self.input_warp.warp_features(features, task_parameters)
        long_kernel, short_kernel, _ = kernel.compute_rbf_terms(warped, self.warped_features)
        basis = kernel.compute_polynomial_basis(warped)
        source_basis = kernel.compute_polynomial_basis(self.warped_features)
        covariance = long_kernel + short_kernel + basis @ source_basis.T
        weighted_kernel = (long_kernel + kernel.short_scale_factor * short_kernel) * self.weights
        input_gradients = kernel.compute_input_gradients(
            warped, self.warped_features, weighted_kernel, self.weights @ source_basis
        )
        gradients = self.input_warp.compute_parameter_gradients(input_gradients, warped, task_parameters)
        return SharedGPPrediction(
            covariance @ self.weights, gradients, warped, basis, covariance @ self.inverse_cholesky.T
        )

    def compute_covariance(self, a: SharedGPPrediction, b: SharedGPPrediction) -> np.ndarray:
        """Return the posterior covariance between the points of `a` and those of `b`."""
        long_kernel, short_kernel, _ = self.kernel.compute_rbf_terms(a.warped_features, b.warped_features)
        return (
            long_kernel + short_kernel + a.basis @ b.basis.T - a.whitened_covariance @ b.whitened_covariance.T
        )

    def compute_variance(self, a: SharedGPPrediction) -> np.ndarray:
        """Return the posterior variance at each point of `a`."""
        rbf_variance = self.kernel.long_scale_variance + self.kernel.short_scale_variance
        prior_variance = rbf_variance + np.vecdot(a.basis, a.basis)
        return prior_variance - np.vecdot(a.whitened_covariance, a.whitened_covariance)
