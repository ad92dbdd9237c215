"""The Gaussian process kernel: the sum of an RBF (squared-exponential) part and an additive part.

The RBF part correlates only configurations that are close in every parameter. The additive part is linear
in a few cosines of each ordered parameter and in the one-hot categories, so it generalizes one parameter's
effect to all values of the others. A parameter's lengthscale sets its weight in both parts.
"""

from typing import NamedTuple

import numpy as np

from optimizer.bayesian.surrogates.encoding import PointEncoder

COSINE_FREQUENCIES = np.pi * np.array([1.0, 2.0, 3.0])
COSINE_AMPLITUDES = np.array([1.0, 0.6, 0.3])
CATEGORY_AMPLITUDE = 1.2


class KernelInputs(NamedTuple):
    """Features and their additive basis functions, which do not depend on the kernel's hyperparameters."""

    features: np.ndarray
    basis: np.ndarray

    @classmethod
    def from_features(cls, encoder: PointEncoder, features: np.ndarray) -> "KernelInputs":
        """Evaluate cos(kπx) for k = 1, 2, 3 on the ordered `features`, and append the one-hot features.

        `encoder` produced `features`, and gives the number of ordered columns.
        """
        ordered_count = len(encoder.ordered_columns)
        cos_1 = np.cos(np.pi * features[:, :ordered_count])
        # The Chebyshev recurrence is faster than two more calls of np.cos.
        cos_2 = 2 * cos_1 * cos_1 - 1
        cos_3 = cos_1 * (2 * cos_2 - 1)
        return cls(features, np.hstack([cos_1, cos_2, cos_3, features[:, ordered_count:]]))


class ScaledKernelInputs(NamedTuple):
    """Kernel inputs that are scaled by the kernel's hyperparameters.

    Attributes:
        scaled_features: The features divided by their lengthscales, with shape (rows, features).
        basis: The basis functions, weighted so that the additive part of the kernel is `basis @ basis.T`.
    """

    scaled_features: np.ndarray
    basis: np.ndarray


class RbfAdditiveKernel:
    """The kernel for fixed hyperparameters. `lengthscales` has one value per parameter of the space."""

    def __init__(
        self, encoder: PointEncoder, lengthscales: np.ndarray, rbf_variance: float, additive_variance: float
    ) -> None:
        self.encoder, self.rbf_variance = encoder, rbf_variance
        ordered_count = len(encoder.ordered_columns)
        self.inverse_lengthscales = 1 / lengthscales[encoder.feature_columns]
        self.basis_columns = np.concatenate(
            [*[encoder.ordered_columns] * len(COSINE_AMPLITUDES), encoder.feature_columns[ordered_count:]]
        )
        self.basis_scales = np.sqrt(additive_variance) / lengthscales[self.basis_columns]
        self.basis_scales[: len(COSINE_AMPLITUDES) * ordered_count] *= COSINE_AMPLITUDES.repeat(ordered_count)
        self.basis_scales[len(COSINE_AMPLITUDES) * ordered_count :] *= CATEGORY_AMPLITUDE

    def scale_inputs(self, inputs: KernelInputs) -> ScaledKernelInputs:
        """Apply the lengthscales and the additive variance to `inputs`."""
        return ScaledKernelInputs(
            inputs.features * self.inverse_lengthscales, inputs.basis * self.basis_scales
        )

    def compute_rbf_covariance(self, a: ScaledKernelInputs, b: ScaledKernelInputs) -> np.ndarray:
        """Return the RBF part of the kernel matrix, with shape (rows of `a`, rows of `b`)."""
        log_covariance = a.scaled_features @ b.scaled_features.T
        log_covariance -= np.vecdot(a.scaled_features, a.scaled_features)[:, None] / 2
        log_covariance -= np.vecdot(b.scaled_features, b.scaled_features) / 2 - np.log(self.rbf_variance)
        return np.exp(log_covariance, out=log_covariance)

    def compute_covariance(self, a: ScaledKernelInputs, b: ScaledKernelInputs) -> np.ndarray:
        """Return the kernel matrix, with shape (rows of `a`, rows of `b`)."""
        covariance = self.compute_rbf_covariance(a, b)
        covariance += a.basis @ b.basis.T
        return covariance

    def compute_variance(self, a: ScaledKernelInputs) -> np.ndarray:
        """Return the prior variance of each row of `a`, which is the diagonal of its kernel matrix."""
        return self.rbf_variance + np.vecdot(a.basis, a.basis)

    def compute_rbf_gradients(
        self, a: ScaledKernelInputs, b: ScaledKernelInputs, weights: np.ndarray
    ) -> np.ndarray:
        """Differentiate `(compute_rbf_covariance(a, b) * weights).sum(axis=1)` by the features of `a`."""
        weighted_kernel = self.compute_rbf_covariance(a, b) * weights
        row_sums = weighted_kernel.sum(axis=1)[:, None]
        scaled_gradients = weighted_kernel @ b.scaled_features - row_sums * a.scaled_features
        return scaled_gradients * self.inverse_lengthscales

    def compute_basis_gradients(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Differentiate `(basis * weights).sum(axis=1)` by the `features` that `basis` is built from."""
        ordered_count = len(self.encoder.ordered_columns)
        weights = np.broadcast_to(weights * self.basis_scales, (len(features), len(self.basis_scales)))
        cosine_weights, category_weights = np.split(
            weights, [len(COSINE_FREQUENCIES) * ordered_count], axis=1
        )
        frequencies = COSINE_FREQUENCIES[:, None]
        derivatives = -frequencies * np.sin(frequencies * features[:, None, :ordered_count])
        ordered_gradients = (derivatives * cosine_weights.reshape(derivatives.shape)).sum(axis=1)
        return np.hstack([ordered_gradients, category_weights])
