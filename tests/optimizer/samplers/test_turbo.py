"""Tests of TuRBO's trust region."""

import numpy as np
import pytest

from optimizer.samplers.turbo import compute_trust_region


@pytest.mark.parametrize(
    ("costs", "expected_start", "expected_side"),
    [
        ([9, 9, 8, 7], 0, 0.8),
        ([9, 9, 8, 7, 6], 0, 1.6),
        ([9, 9, 8, 7, 6, 5, 4, 3], 0, 1.6),
        ([9, 9, 9, 9, 8.9999, 9], 0, 0.4),
        ([9, 9, 9, 9, 8, 9, 9], 0, 0.8),
        ([9] * 29, 0, 0.0125),
        ([9] * 30 + [99, 98, 97, 96, 95], 30, 1.6),
    ],
)
def test_trust_region_grows_shrinks_and_restarts(costs, expected_start, expected_side):
    region = compute_trust_region(np.array(costs, dtype=float), initial_trials=2, failure_tolerance=4)
    assert region == (expected_start, expected_side)
