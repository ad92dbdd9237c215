"""Shares of the variance with their intervals, and whether one share is clearly the largest.

The constants are calibrated on adaptive searches, by `python -m benchmarks.importance`.
"""

from dataclasses import dataclass

import numpy as np

# The model is overconfident about regions that a search did not visit, so a 90% interval takes the central
# 95% of the draws.
INTERVAL_QUANTILES = (0.025, 0.975)
MIN_DOMINANCE_PROBABILITY = 0.85
MIN_NOTABLE_SHARE = 0.02
UNOBSERVED_WEIGHT = 4.0  # in trials, for a search whose trials all lie in one cluster
UNOBSERVED_CONCENTRATION = 0.3  # below one, so that most of the unobserved share goes to a few parameters


@dataclass(frozen=True)
class VarianceShares:
    """Arrays with one entry per parameter or term."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    dominant_index: int | None = None  # the index of the share that is clearly the largest


def normalize_draws(variances: np.ndarray) -> np.ndarray:
    """Convert variances with shape (terms, draws) to shares, omitting draws with no variance."""
    totals = variances.sum(axis=0)
    return variances[:, totals > 1e-12] / totals[totals > 1e-12]


def add_unobserved_share(
    draws: np.ndarray, coverage: np.ndarray, active_fractions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Assign a random part of each draw to random parameters, for effects in regions without trials.

    Args:
        draws: The model's shares, with shape (parameters, draws).
        coverage: The fraction of the space that each trial represents.
        active_fractions: The fraction of the space in which each parameter is active and can vary.
        rng: The source of the random parts.

    Returns:
        Shares with the shape of `draws`. They differ less from `draws` with more, and more even, trials.
    """
    effective_count = coverage.sum() ** 2 / (coverage**2).sum()
    clustering = max(1 - effective_count / len(coverage), 0.01)
    fractions = rng.beta(UNOBSERVED_WEIGHT * clustering, effective_count, draws.shape[1])
    unobserved = rng.dirichlet(UNOBSERVED_CONCENTRATION * active_fractions, draws.shape[1]).T
    return (1 - fractions) * draws + fractions * unobserved


def summarize_draws(draws: np.ndarray, widened_draws: np.ndarray | None = None) -> VarianceShares:
    """Summarize draws of shares.

    Args:
        draws: The model's shares, with shape (terms, draws).
        widened_draws: The result of `add_unobserved_share`. It affects the intervals and the headline only.

    Returns:
        The shares. All are zero if there are no draws.
    """
    if not draws.shape[1]:
        return VarianceShares(*np.zeros((3, len(draws))))
    widened_draws = draws if widened_draws is None else widened_draws
    mean = draws.mean(axis=1)
    bounds = np.vstack(
        [mean, *(np.quantile(values, INTERVAL_QUANTILES, axis=1) for values in (draws, widened_draws))]
    )
    low, high = bounds.min(axis=0).clip(0, 1), bounds.max(axis=0).clip(0, 1)
    index = int(mean.argmax())
    is_clear = np.mean(widened_draws.argmax(axis=0) == index) >= MIN_DOMINANCE_PROBABILITY
    return VarianceShares(mean, low, high, index if is_clear and low[index] >= MIN_NOTABLE_SHARE else None)
