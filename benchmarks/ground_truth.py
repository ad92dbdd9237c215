"""The true importances of a problem whose loss is known everywhere, by Monte Carlo.

A parameter's importance is its Shapley effect: the variance of its main effect, plus an equal part of each
interaction that it takes part in. An interaction between a parent and its conditional parameter is that
parameter's effect within its branch, so the parent gets no part of it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from optimizer import Space

SAMPLE_COUNT = 4_096


@dataclass(frozen=True)
class LossSample:
    """Losses along random paths that resample the parameters of a configuration one at a time.

    Each game is a sign, the paths' orders as (samples, parameters), and their losses as
    (parameters + 1, samples, training seeds).
    """

    losses: np.ndarray  # at uniform configurations, as (samples, training seeds)
    games: list[tuple[int, np.ndarray, np.ndarray]]

    def compute_shares(self, transform: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """Return each parameter's share of the variance of the mean over seeds of `transform(loss)`."""
        reference, variances = transform(self.losses).mean(axis=1), 0.0
        for sign, order, losses in self.games:
            # Half the mean squared change is the variance that the resampled parameters account for.
            increments = np.diff((transform(losses).mean(axis=2) - reference) ** 2 / 2, axis=0)
            variances += sign * np.bincount(order.ravel(), increments.T.ravel())
        variances = np.maximum(variances, 0)
        return variances / variances.sum()


def sample_losses(space: Space, compute_losses: Callable[[np.ndarray], np.ndarray]) -> LossSample:
    """Evaluate a problem at the points that its Shapley effects need.

    Args:
        space: The search space. No parent may itself be conditional.
        compute_losses: Maps points to losses with shape (points, training seeds).

    Returns:
        The losses, from which `compute_shares` gives the importances on any scale.
    """
    parameter_count = len(space)
    start, end, keys = np.split(qmc.Sobol(3 * parameter_count, seed=0).random(SAMPLE_COUNT), 3, axis=1)
    order = np.argsort(keys, axis=1)
    ranks = np.argsort(order, axis=1)
    is_child = np.array([bool(condition) for condition in space.conditions])
    is_parent = np.isin(
        np.arange(parameter_count), [clause.column for condition in space.conditions for clause in condition]
    )
    empty_mask = np.zeros(parameter_count, dtype=bool)

    def evaluate_game(
        sign: int, resampled: np.ndarray, fixed: np.ndarray
    ) -> tuple[int, np.ndarray, np.ndarray]:
        masks = (((ranks < count) | resampled) & ~fixed for count in range(parameter_count + 1))
        return sign, order, np.array([compute_losses(np.where(mask, end, start)) for mask in masks])

    # The terms without a conditional parameter, and then those with one, of which parents get no part.
    games = [evaluate_game(1, is_child, empty_mask)]
    if is_child.any():
        games += [evaluate_game(1, empty_mask, is_parent), evaluate_game(-1, is_child, is_parent)]
    return LossSample(compute_losses(start), games)
