"""Array operations that the Gaussian process models share."""

import numpy as np
from scipy.linalg import lapack


def standardize(values: np.ndarray) -> np.ndarray:
    """Return `values` with zero mean and unit variance, or zeros if they are constant."""
    return (values - values.mean()) / (values.std() or 1.0)


def compute_squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the squared Euclidean distance of each row of `a` to each row of `b`."""
    return np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0)


def compute_rbf_kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the squared-exponential kernel of the rows of `a` and `b`, with unit lengthscale."""
    return np.exp(-compute_squared_distances(a, b) / 2)


def compute_inverse_cholesky(covariance: np.ndarray) -> np.ndarray:
    """Return the inverse of the lower Cholesky factor of `covariance`, which may be overwritten."""
    factor = lapack.dpotrf(covariance, lower=True, overwrite_a=True)[0]
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def compute_lengthscale_gradient(weighted_kernel: np.ndarray, scaled_features: np.ndarray) -> np.ndarray:
    """Differentiate half the sum of a weighted squared-exponential kernel by the log lengthscales.

    Args:
        weighted_kernel: The kernel matrix, multiplied elementwise by constant, symmetric weights.
        scaled_features: The kernel's inputs divided by their lengthscales, as (rows, features).

    Returns:
        One derivative per feature.
    """
    cross_terms = (scaled_features * (weighted_kernel @ scaled_features)).sum(axis=0)
    return weighted_kernel.sum(axis=1) @ scaled_features**2 - cross_terms
