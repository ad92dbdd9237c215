"""Acquisition maximization by stochastic local search."""

from dataclasses import dataclass

import numpy as np

from optimizer.bayesian.maximizers.base import AcquisitionMaximizer, CandidatePool

INITIAL_STEP_SIZE = 0.4
PARENT_COUNT = 6


def mutate_points(
    pool: CandidatePool, parents: np.ndarray, count: int, step_size: float, rng: np.random.Generator
) -> np.ndarray:
    """Return `count` mutations of `parents`, which are chosen at random with `rng`.

    Each changes a random subset of the active parameters, by normal steps of about `step_size` or by
    resampling a category. Inactive parameters are sampled uniformly from the box of `pool`.
    """
    parent_rows = (rng.random(count) * len(parents)).astype(int)
    return _perturb_points(pool, parents[parent_rows], step_size, rng)


def _perturb_points(
    pool: CandidatePool, points: np.ndarray, step_size: float, rng: np.random.Generator
) -> np.ndarray:
    mutation_draws, scale_draws = rng.random((2, len(points)))
    is_inactive = np.isnan(points)
    random_keys = rng.random(points.shape) + is_inactive
    is_mutated = random_keys <= np.maximum(random_keys.min(axis=1), mutation_draws * mutation_draws)[:, None]
    scales = step_size * 10 ** (scale_draws - 0.5)
    perturbed = points + is_mutated * rng.standard_normal(points.shape) * scales[:, None]
    is_resampled = is_inactive | is_mutated & pool.encoder.is_categorical
    if not is_resampled.any():
        return perturbed
    return np.where(is_resampled, pool.sample_uniform(rng, len(points)), perturbed)


def _recombine_points(
    pool: CandidatePool, parents: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Apply uniform crossover to the ordered parameters. Each offspring keeps one parent's categories."""
    first_parents, second_parents = parents[(rng.random((2, count)) * len(parents)).astype(int)]
    is_from_first = (
        (rng.random(first_parents.shape) < 0.5) | np.isnan(second_parents) | pool.encoder.is_categorical
    )
    return np.where(is_from_first, first_parents, second_parents)


@dataclass(frozen=True)
class LocalSearchMaximizer(AcquisitionMaximizer):
    """The `local` maximizer.

    It evaluates uniform candidates and mutations of the start points. Then, for each of `step_sizes`, it
    recombines and perturbs the best candidates so far.
    """

    step_sizes: tuple[float, ...] = (0.3, 0.15, 0.08, 0.04, 0.02)

    def maximize(self, pool: CandidatePool, rng: np.random.Generator) -> None:
        count = min(30 + int(8 * pool.encoder.mean_active_count), 200)
        neighbors = mutate_points(pool, pool.start_points, 3 * count // 2, INITIAL_STEP_SIZE, rng)
        pool.evaluate_points(np.vstack([pool.sample_uniform(rng, count // 4), neighbors]))
        for step_size in self.step_sizes:
            offspring = _recombine_points(pool, pool.get_best_points(PARENT_COUNT), count, rng)
            pool.evaluate_points(_perturb_points(pool, offspring, step_size, rng))
