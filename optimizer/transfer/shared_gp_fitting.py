"""Fitting of the shared Gaussian process and each task's warps, by maximum a posteriori estimation.

The parameter vector is theta followed by each task's parameters; `shared_gp` defines both. They are fitted
by damped Gauss-Newton (Levenberg-Marquardt) steps. Between steps, the prior variances of the task parameters
are updated by empirical Bayes, so a parameter in which the tasks do not differ becomes effectively fixed.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag, lapack

from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.transfer.output_warping import apply_log_warp, normalize_costs
from optimizer.transfer.shared_gp import (
    CURVATURE_INDEX,
    LOG_RESIDUAL_VARIANCE_INDEX,
    LOG_SCALE_INDEX,
    AffineInputWarp,
    SharedGP,
    SharedKernel,
    warp_outputs,
)
from optimizer.transfer.source_models import SourceModels
from optimizer.transfer.sources import SourceTask

MAX_TOTAL_ROWS, MAX_ROWS_PER_SOURCE = 540, 150
OFFSET_PRIOR_VARIANCE = 100.0  # of each task's constant offset
JITTER = 1e-6
PRIOR_LENGTHSCALE = 0.25  # times the square root of the number of parameters
THETA_PRIOR_MEANS, THETA_PRIOR_STDS = np.log([1, 0.05, 6, 0.1, 0.01]), np.array([2, 2, 0.7, 2, 3])
# For a shift, a log scale factor, the curvature, the log residual variance and the log output scale: the
# prior mean, the standard deviation between tasks, and the standard deviation of the mean of all tasks.
TASK_PARAMETER_PRIOR_MEANS = np.array([0, 0, 0.3, -3, 1.4])
BETWEEN_TASK_STDS = np.array([0.07, 0.1, 0.5, 0.7, 1])
COMMON_MEAN_STDS = np.array([0, 0, 2, 3, 0])
MEAN_LOG_SCALE_PRECISION = 1e4  # fixes the mean log output scale, and thus the shared function's units
MAX_ITERATIONS, CONVERGENCE_TOLERANCE = 25, 0.3


class StackedSourceData:
    """The training trials of all sources, concatenated."""

    def __init__(self, models: SourceModels, sources: Sequence[SourceTask]) -> None:
        encoder, max_rows = models.encoder, min(MAX_TOTAL_ROWS // len(sources), MAX_ROWS_PER_SOURCE)
        source_rows = [(source, source.select_training_rows(max_rows)) for source in sources]
        blocks = [encoder.encode_points(source.points[rows]) for source, rows in source_rows]
        self.feature_columns, self.features = encoder.feature_columns, np.vstack(blocks)
        self.normalized_costs = np.concatenate(
            [normalize_costs(source.costs)[0][rows] for source, rows in source_rows]
        )
        self.task_indicators = block_diag(*(np.ones((len(block), 1)) for block in blocks))  # (rows, tasks)
        self.offset_covariance = (
            OFFSET_PRIOR_VARIANCE * self.task_indicators @ self.task_indicators.T
            + JITTER * np.eye(len(self.normalized_costs))
        )
        self.residual_kernel = block_diag(*(models.compute_residual_kernel(block, block) for block in blocks))
        # A task's offset is free, so its first row carries no information about its scale.
        self.has_jacobian_term = np.concatenate([np.arange(len(block)) > 0 for block in blocks])
        # An inactive parameter is encoded as the middle of its range, and a shift must not move it.
        columns = np.flatnonzero([not encoder.space.conditions[column] for column in encoder.ordered_columns])
        self.input_warp = AffineInputWarp(columns, np.mean([block[0, columns] for block in blocks], axis=0))


class SharedGPLikelihood:
    """The marginal likelihood of the sources' costs, at given parameters.

    `negative_log_likelihood` omits a constant, and is infinite if the covariance is not positive definite.
    """

    def __init__(self, data: StackedSourceData, theta: np.ndarray, task_parameters: np.ndarray) -> None:
        self._data, self._row_parameters = data, data.task_indicators @ task_parameters
        self.kernel = kernel = SharedKernel(theta, data.feature_columns)
        self.warped_features = features = data.input_warp.warp_features(data.features, self._row_parameters)
        self._rbf_terms = kernel.compute_rbf_terms(features, features)
        self._basis = kernel.compute_polynomial_basis(features)
        self._residual_variances = np.exp(self._row_parameters[:, LOG_RESIDUAL_VARIANCE_INDEX])
        residual_kernel = data.residual_kernel + kernel.noise_fraction * np.eye(len(features))
        self._residual_covariance = residual_kernel * self._residual_variances
        shared_covariance = self._rbf_terms[0] + self._rbf_terms[1] + self._basis @ self._basis.T
        covariance = shared_covariance + self._residual_covariance + data.offset_covariance
        cholesky, error_code = lapack.dpotrf(covariance, lower=True)
        self.negative_log_likelihood = np.inf
        if not error_code:
            self.inverse_cholesky = lapack.dtrtri(cholesky, lower=True)[0]
            self._targets, log_jacobians = warp_outputs(data.normalized_costs, self._row_parameters)
            self._log_jacobians = log_jacobians * data.has_jacobian_term
            whitened = self.inverse_cholesky @ self._targets[0]
            self.weights = whitened @ self.inverse_cholesky
            self.negative_log_likelihood = (
                whitened @ whitened / 2 + np.log(cholesky.diagonal()).sum() - self._log_jacobians[0].sum()
            )

    def compute_gradient_and_hessian(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient of the negative log likelihood, and a Gauss-Newton estimate of its Hessian."""
        lower_precision = lapack.dlauum(self.inverse_cholesky, lower=True)[0]
        # Twice the derivative of the negative log likelihood with respect to the covariance matrix.
        adjoint = lower_precision + np.tril(lower_precision, -1).T - np.outer(self.weights, self.weights)
        # Minus twice the derivative of the RBF kernels with respect to the scaled squared distance.
        rbf_derivative = self._rbf_terms[0] + self.kernel.short_scale_factor * self._rbf_terms[1]
        theta_gradient, theta_jacobian = self._differentiate_theta(adjoint, rbf_derivative)
        row_gradients, row_jacobian = self._differentiate_task_parameters(adjoint, rbf_derivative)
        indicators = self._data.task_indicators
        task_jacobian = (indicators[:, :, None] * row_jacobian[:, None]).reshape(len(indicators), -1)
        jacobian = self.inverse_cholesky @ np.c_[theta_jacobian, task_jacobian]
        return np.r_[theta_gradient, (indicators.T @ row_gradients).ravel()], jacobian.T @ jacobian

    def _differentiate_theta(
        self, adjoint: np.ndarray, rbf_derivative: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Jacobian of the residuals, with respect to theta."""
        weights, x = self.weights, self.warped_features * self.kernel.inverse_lengthscales
        feature_to_parameter = np.eye(self._data.feature_columns.max() + 1)[self._data.feature_columns]

        def sum_squared_distances(pair_weights: np.ndarray) -> np.ndarray:
            """Return, for each row and parameter, the weighted sum of the squared distances to all rows."""
            sums = x**2 * pair_weights.sum(axis=1)[:, None] - 2 * x * (pair_weights @ x) + pair_weights @ x**2
            return sums @ feature_to_parameter

        long_kernel, short_kernel, exponent = self._rbf_terms
        kernel_derivatives = [long_kernel, short_kernel, exponent * short_kernel, self._basis @ self._basis.T]
        noise_variances = self.kernel.noise_fraction * self._residual_variances
        gradient = [
            *sum_squared_distances(adjoint * rbf_derivative).sum(axis=0),
            *(np.vdot(adjoint, derivative) for derivative in kernel_derivatives),
            adjoint.diagonal() @ noise_variances,
        ]
        jacobian_columns = [
            sum_squared_distances(rbf_derivative * weights),
            *(derivative @ weights for derivative in kernel_derivatives),
            noise_variances * weights,
        ]
        return np.array(gradient) / 2, np.column_stack(jacobian_columns) / np.sqrt(2)

    def _differentiate_task_parameters(
        self, adjoint: np.ndarray, rbf_derivative: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's gradient and Jacobian row, with respect to the parameters of its task."""
        x, weights, residual_covariance = self.warped_features, self.weights, self._residual_covariance

        def differentiate_input_warp(row_weights: np.ndarray) -> np.ndarray:
            gradients = self.kernel.compute_input_gradients(
                x, x, rbf_derivative * row_weights, row_weights @ self._basis
            )
            return self._data.input_warp.compute_parameter_gradients(gradients, x, self._row_parameters)

        curvature_gradients, scale_gradients = weights * self._targets[1:] - self._log_jacobians[1:]
        gradients = np.c_[
            differentiate_input_warp(adjoint),
            curvature_gradients,
            np.vecdot(adjoint, residual_covariance) / 2,
            scale_gradients,
        ]
        jacobian = np.c_[
            differentiate_input_warp(weights),
            -self._targets[1],
            residual_covariance @ weights / np.sqrt(2),
            -self._targets[2],
        ]
        return gradients, jacobian


class _HierarchicalPrior:
    """A Gaussian prior. The tasks' parameters vary around a common mean, with variances that are fitted."""

    def __init__(self, encoder: PointEncoder, warped_count: int, task_count: int) -> None:
        parameter_count = len(encoder.space)
        self._task_count = task_count
        # For each task parameter, its index into the prior constants. All shifts share one, as do all scales.
        self._groups = np.repeat(
            np.arange(len(TASK_PARAMETER_PRIOR_MEANS)), [warped_count, warped_count, 1, 1, 1]
        )
        self._theta_stds = np.r_[np.ones(parameter_count), THETA_PRIOR_STDS]
        theta = np.r_[
            np.full(parameter_count, np.log(PRIOR_LENGTHSCALE * parameter_count**0.5)), THETA_PRIOR_MEANS
        ]
        self.mean = np.r_[theta, np.tile(TASK_PARAMETER_PRIOR_MEANS[self._groups], task_count)]
        self.stds = np.r_[self._theta_stds, np.tile(BETWEEN_TASK_STDS[self._groups], task_count)]
        self.variances = BETWEEN_TASK_STDS[self._groups] ** 2

    def split_parameters(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split a parameter vector into theta and the task parameters, with one row per task."""
        theta, task_parameters = np.split(parameters, [len(self._theta_stds)])
        return theta, task_parameters.reshape(self._task_count, -1)

    def compute_precision(self) -> np.ndarray:
        task_count, common_variances = self._task_count, COMMON_MEAN_STDS[self._groups] ** 2
        cross_task_precisions = (
            -common_variances / self.variances / (self.variances + task_count * common_variances)
        )
        cross_task_precisions[LOG_SCALE_INDEX] = MEAN_LOG_SCALE_PRECISION
        task_precision = np.diag(np.tile(1 / self.variances, task_count)) + np.tile(
            np.diag(cross_task_precisions), (task_count, task_count)
        )
        return block_diag(np.diag(self._theta_stds**-2), task_precision)

    def update_variances(self, parameters: np.ndarray, covariance: np.ndarray) -> None:
        """Update the between-task variances by one EM step. Their prior matters only with few tasks."""
        n, task_parameters = self._task_count, self.split_parameters(parameters)[1]
        blocks = covariance[-task_parameters.size :, -task_parameters.size :].reshape(
            task_parameters.shape * 2
        )
        squares = (
            n * task_parameters.var(axis=0) + np.einsum("titi->i", blocks) - np.einsum("tiui->i", blocks) / n
        )
        sums, degrees_of_freedom = np.bincount(self._groups, squares), np.bincount(self._groups) * (n - 1)
        prior_weight = 3 / n**2
        variances = (sums + prior_weight * BETWEEN_TASK_STDS**2) / (degrees_of_freedom + prior_weight)
        self.variances[:LOG_SCALE_INDEX] = variances[self._groups[:LOG_SCALE_INDEX]]


def fit_shared_gp(models: SourceModels, sources: Sequence[SourceTask]) -> SharedGP:
    """Fit one Gaussian process to `sources`, with the encoder and residual kernel of `models`."""
    data = StackedSourceData(models, sources)
    prior = _HierarchicalPrior(models.encoder, len(data.input_warp.warped_columns), len(sources))
    parameters = prior.mean.copy()
    task_parameters = prior.split_parameters(parameters)[1]  # a view of `parameters`
    normalized = [normalize_costs(source.costs) for source in sources]
    curvatures = np.array([curvature for _, curvature in normalized])
    log_scales = -np.log([apply_log_warp(costs, curvature)[0].std() for costs, curvature in normalized])
    task_parameters[:, LOG_SCALE_INDEX] += log_scales - log_scales.mean()
    task_parameters[:, CURVATURE_INDEX] = curvatures / np.exp(task_parameters[:, LOG_SCALE_INDEX])
    current, damping = SharedGPLikelihood(data, *prior.split_parameters(parameters)), 1.0
    for _ in range(MAX_ITERATIONS):
        (gradient, hessian), precision = current.compute_gradient_and_hessian(), prior.compute_precision()
        prior_gradient, hessian = precision @ (parameters - prior.mean), hessian + precision
        for _ in range(6):
            step = np.linalg.solve(hessian + np.diag(damping / prior.stds**2), gradient + prior_gradient)
            step /= max(1, np.abs(step).max() / 4)
            candidate = SharedGPLikelihood(data, *prior.split_parameters(parameters - step))
            likelihood_gain = current.negative_log_likelihood - candidate.negative_log_likelihood
            gain = likelihood_gain + step @ (prior_gradient - precision @ step / 2)
            if gain > 0:
                break
            damping = 5 * damping + 1
        else:
            break
        current, parameters, damping = candidate, parameters - step, damping / 4
        prior.update_variances(parameters, np.linalg.inv(hessian))
        if gain < CONVERGENCE_TOLERANCE:
            break
    task_parameters = prior.split_parameters(parameters)[1]
    return SharedGP(
        data.input_warp,
        current.kernel,
        current.warped_features,
        current.inverse_cholesky,
        current.weights,
        task_parameters,
        prior.variances,
    )
