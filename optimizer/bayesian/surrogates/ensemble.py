"""Functions that the ensemble surrogates share."""

import numpy as np


def sample_mixture_weights(rng: np.random.Generator, member_count: int) -> np.ndarray:
    """Draw `member_count` weights with `rng`, for one sample from an ensemble's posterior.

    The members' weighted sum is normal, with the ensemble's mean and covariance.
    """
    noise = rng.standard_normal(member_count)
    return 1 / member_count + (noise - noise.mean()) / member_count**0.5


def compute_min_samples_split(row_count: int) -> int:
    """Return the minimum rows to split a node. It grows with `row_count`, so leaves can estimate noise."""
    return 2 + row_count // 50
