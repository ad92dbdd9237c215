"""Tests of the CMA-ES distribution update."""

import numpy as np
import pytest

from optimizer.bayesian.cma_distribution import MAX_FULL_COVARIANCE_DIMENSIONS, CmaDistribution


@pytest.mark.parametrize(
    ("dimension_count", "is_rotated", "generation_count"),
    [(6, True, 250), (MAX_FULL_COVARIANCE_DIMENSIONS + 10, False, 900)],
)
def test_converges_on_an_ill_conditioned_quadratic(dimension_count, is_rotated, generation_count):
    rng = np.random.default_rng(0)
    rotation = (
        np.linalg.qr(rng.normal(size=(dimension_count, dimension_count)))[0]
        if is_rotated
        else np.eye(dimension_count)
    )
    axes = rotation * np.geomspace(1, 300, dimension_count)
    distribution = CmaDistribution.from_mean(np.ones(dimension_count), 0.3)
    for _ in range(generation_count):
        points = distribution.sample_points(rng, 14)
        distribution = distribution.compute_next_generation(
            points[np.linalg.norm(points @ axes, axis=1).argsort()]
        )
    assert np.abs(distribution.mean).max() < 1e-5


def test_step_to_a_distant_point_is_clipped():
    distribution = CmaDistribution.from_mean(np.zeros(4), 1e-3).compute_next_generation(np.ones((8, 4)))
    assert 1e-3 < np.linalg.norm(distribution.mean) < 4e-3
    assert distribution.sigma < 3e-3
