"""A Gaussian process with a constant mean and heteroscedastic noise that grows with the cost.

The scores of bad configurations are erratic, and their detail does not matter. Assigning them more noise
keeps them from shortening the lengthscales that describe the good region.

Notation, for n training rows and d parameters:

- `theta`, with shape (d + 4,), holds the logs of the d lengthscales, the RBF variance, the additive
  variance, the noise variance at the best target, and its growth with the squared distance from it.
- K, with shape (n, n), is the kernel matrix plus the noise variances on the diagonal.
- `alpha`, with shape (n,), is K⁻¹ (targets - constant mean).
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import blas
from scipy.optimize import fmin_l_bfgs_b

from optimizer.bayesian.numerics import compute_inverse_cholesky, compute_lengthscale_gradient
from optimizer.bayesian.surrogates.base import SamplePath, SurrogatePrediction, SurrogateTrainingData
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.bayesian.surrogates.kernel import KernelInputs, RbfAdditiveKernel, ScaledKernelInputs

PRIOR_LENGTHSCALE = 0.2  # multiplied by sqrt(active parameter count), as typical distances are
PRIOR_LOG_LENGTHSCALE_STD = 1.0
PRIOR_LOG_VARIANCE_MEANS = np.log([1.0, 0.18, 2e-3, 0.025])
PRIOR_LOG_VARIANCE_STDS = np.array([1.0, 1.0, 2.5, 1.0])
MAX_PRIOR_Z_SCORE = 4.0  # clips theta; the resulting noise floor keeps K positive definite
MAX_NOISE_GROWTH = 0.02  # for prediction; with more, a bad result is treated as noise and revisited
MAX_LIKELIHOOD_EVALUATIONS = 8  # per fit; each fit is warm-started from the previous one
FOURIER_FEATURE_COUNT = 512


@dataclass(frozen=True)
class GaussianProcess:
    """The `gp` surrogate, whose kernel hyperparameters are MAP estimates under log-normal priors."""

    is_differentiable: ClassVar[bool] = True
    max_training_rows: ClassVar[int] = 240

    prior_mean_offset: float = 0.0  # lowers the prior mean of the objective, which encourages exploration

    def fit(
        self, data: SurrogateTrainingData, rng: np.random.Generator, memo: Any = None
    ) -> "GaussianProcessPosterior":
        kernel_inputs = KernelInputs.from_features(data.encoder, data.features)
        d = len(data.encoder.space)
        is_memo_valid = isinstance(memo, list) and len(memo) == d + len(PRIOR_LOG_VARIANCE_STDS)
        theta, new_memo = np.array(memo) if is_memo_valid else None, None
        if theta is None or data.is_memo_stale:
            theta = _fit_map_hyperparameters(data, kernel_inputs, theta).round(2)
            new_memo = theta.tolist()
        theta[-1] = min(theta[-1], np.log(MAX_NOISE_GROWTH))
        return GaussianProcessPosterior(
            data, kernel_inputs, theta, self.prior_mean_offset * data.is_objective, new_memo
        )


def _build_log_prior(encoder: PointEncoder) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of the normal prior on `theta`."""
    d = len(encoder.space)
    log_lengthscales = np.full(d, np.log(PRIOR_LENGTHSCALE * encoder.mean_active_count**0.5))
    means = np.r_[log_lengthscales, PRIOR_LOG_VARIANCE_MEANS]
    stds = np.r_[np.full(d, PRIOR_LOG_LENGTHSCALE_STD), PRIOR_LOG_VARIANCE_STDS]
    return means, stds


def _fit_map_hyperparameters(
    data: SurrogateTrainingData, kernel_inputs: KernelInputs, initial_theta: np.ndarray | None
) -> np.ndarray:
    """Return the MAP estimate of `theta`, by L-BFGS on its z-scores under the prior."""
    prior_mean, prior_std = _build_log_prior(data.encoder)

    def to_theta(z: np.ndarray) -> np.ndarray:
        return prior_mean + prior_std * z.clip(-MAX_PRIOR_Z_SCORE, MAX_PRIOR_Z_SCORE)

    def compute_loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        model = GaussianProcessPosterior(data, kernel_inputs, to_theta(z))
        value, gradient = model.compute_negative_log_likelihood()
        return value + z @ z / 2, gradient * prior_std * (np.abs(z) < MAX_PRIOR_Z_SCORE) + z

    z = np.zeros(len(prior_mean)) if initial_theta is None else (initial_theta - prior_mean) / prior_std
    max_evaluations = MAX_LIKELIHOOD_EVALUATIONS * (2 if initial_theta is None else 1)
    return to_theta(fmin_l_bfgs_b(compute_loss, z, maxfun=max_evaluations, maxls=5, pgtol=0.1)[0])


class GaussianProcessPosterior:
    """A Gaussian process with fixed `theta`, conditioned on `data`.

    The constant mean is the generalized least squares estimate, minus `prior_mean_offset`.
    """

    def __init__(
        self,
        data: SurrogateTrainingData,
        kernel_inputs: KernelInputs,
        theta: np.ndarray,
        prior_mean_offset: float = 0.0,
        memo: Any = None,
    ) -> None:
        self.memo = memo
        self.lengthscales = np.exp(theta[:-4])
        rbf_variance, additive_variance, self._base_noise, self._noise_growth = np.exp(theta[-4:]).tolist()
        self.kernel = RbfAdditiveKernel(data.encoder, self.lengthscales, rbf_variance, additive_variance)
        self._training_inputs = inputs = self.kernel.scale_inputs(kernel_inputs)
        self._targets = data.targets
        self._noise_growth *= data.is_objective
        self._min_target = data.targets.min()
        self._noise_variances = self.compute_noise_variance(data.targets)
        self._rbf_covariance = self.kernel.compute_rbf_covariance(inputs, inputs)
        covariance = blas.dgemm(1.0, inputs.basis, inputs.basis, 1.0, self._rbf_covariance.T, trans_b=True)
        covariance.flat[:: len(covariance) + 1] += self._noise_variances
        self._inverse_cholesky = compute_inverse_cholesky(covariance)
        whitened_ones = self._inverse_cholesky.sum(axis=1)
        whitened_targets = self._inverse_cholesky @ data.targets
        gls_mean = whitened_ones @ whitened_targets / (whitened_ones @ whitened_ones)
        self.constant_mean = gls_mean - prior_mean_offset
        self._alpha = (whitened_targets - self.constant_mean * whitened_ones) @ self._inverse_cholesky

    def compute_noise_variance(self, costs: np.ndarray) -> np.ndarray:
        """Return the noise variance at `costs`, which grows quadratically away from the best target."""
        return self._base_noise + self._noise_growth * (costs - self._min_target) ** 2

    def compute_negative_log_likelihood(self) -> tuple[float, np.ndarray]:
        """Return the negative log marginal likelihood, up to a constant, and its gradient by `theta`."""
        scaled_features, basis = self._training_inputs
        data_fit = self._alpha @ (self._targets - self.constant_mean) / 2
        value = data_fit - np.log(self._inverse_cholesky.diagonal()).sum()
        # Each derivative is tr(W dK) / 2, with W = K⁻¹ - alpha alphaᵀ.
        W = self._inverse_cholesky.T @ self._inverse_cholesky - self._alpha[:, None] * self._alpha
        weighted_kernel = W * self._rbf_covariance
        d_rbf_variance = weighted_kernel.sum(axis=1).sum()
        d_features = compute_lengthscale_gradient(weighted_kernel, scaled_features)
        d_basis = (basis * (W @ basis)).sum(axis=0)
        d_lengthscales = np.bincount(self.kernel.encoder.feature_columns, d_features)
        d_lengthscales -= np.bincount(self.kernel.basis_columns, d_basis)
        d_base_noise = self._base_noise * W.trace()
        d_noise_growth = W.diagonal() @ self._noise_variances - d_base_noise
        d_variances = [d_rbf_variance, d_basis.sum(), d_base_noise, d_noise_growth]
        return value, np.concatenate([d_lengthscales, np.array(d_variances) / 2])

    def _to_kernel_inputs(self, features: np.ndarray) -> ScaledKernelInputs:
        return self.kernel.scale_inputs(KernelInputs.from_features(self.kernel.encoder, features))

    def predict(self, features: np.ndarray) -> SurrogatePrediction:
        inputs = self._to_kernel_inputs(features)
        covariance = self.kernel.compute_covariance(inputs, self._training_inputs)
        mean = self.constant_mean + covariance @ self._alpha
        whitened = blas.dtrmm(1.0, self._inverse_cholesky, covariance.T, lower=True, overwrite_b=True).T
        explained_variance = np.vecdot(whitened, whitened)
        epistemic_variance = np.maximum(self.kernel.compute_variance(inputs) - explained_variance, 1e-12)
        return SurrogatePrediction(mean, epistemic_variance, self.compute_noise_variance(mean))

    def compute_gradients(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kernel, inputs, training_inputs = self.kernel, self._to_kernel_inputs(features), self._training_inputs
        covariance = kernel.compute_covariance(inputs, training_inputs)
        variance_weights = -2 * covariance @ self._inverse_cholesky.T @ self._inverse_cholesky
        mean_gradients = kernel.compute_rbf_gradients(inputs, training_inputs, self._alpha)
        mean_gradients += kernel.compute_basis_gradients(features, self._alpha @ training_inputs.basis)
        basis_weights = variance_weights @ training_inputs.basis + 2 * inputs.basis
        variance_gradients = kernel.compute_rbf_gradients(inputs, training_inputs, variance_weights)
        variance_gradients += kernel.compute_basis_gradients(features, basis_weights)
        return mean_gradients, variance_gradients

    def draw_sample_path(self, rng: np.random.Generator) -> SamplePath:
        """Draw a random Fourier prior sample with `rng`, and condition it by Matheron's rule."""
        feature_count = self._training_inputs.scaled_features.shape[1]
        frequencies = rng.standard_normal((feature_count, FOURIER_FEATURE_COUNT))
        phases = rng.uniform(0, 2 * np.pi, FOURIER_FEATURE_COUNT)
        weight_std = np.sqrt(2 * self.kernel.rbf_variance / FOURIER_FEATURE_COUNT)
        fourier_weights = rng.normal(0, weight_std, FOURIER_FEATURE_COUNT)
        basis_weights = rng.standard_normal(self._training_inputs.basis.shape[1])

        def evaluate_prior(inputs: ScaledKernelInputs) -> np.ndarray:
            fourier_features = np.cos(inputs.scaled_features @ frequencies + phases)
            return fourier_features @ fourier_weights + inputs.basis @ basis_weights

        noise = rng.normal(0, np.sqrt(self._noise_variances))
        noisy_prior_values = evaluate_prior(self._training_inputs) + noise
        update_weights = self._alpha - self._inverse_cholesky @ noisy_prior_values @ self._inverse_cholesky

        def evaluate_posterior(features: np.ndarray) -> np.ndarray:
            inputs = self._to_kernel_inputs(features)
            update = self.kernel.compute_covariance(inputs, self._training_inputs) @ update_weights
            return self.constant_mean + evaluate_prior(inputs) + update

        return evaluate_posterior
