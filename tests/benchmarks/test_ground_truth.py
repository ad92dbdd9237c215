"""Tests of the Monte Carlo Shapley effects that the importance benchmark uses as ground truth."""

import numpy as np
import pytest

from benchmarks.ground_truth import sample_losses
from optimizer import Space


def compute_true_shares(spec, compute_loss):
    space = Space(spec)
    return sample_losses(
        space, lambda points: compute_loss(*space.unnormalize(points).T)[:, None]
    ).compute_shares()


def test_interaction_is_split_evenly():
    spec = {name: {"type": "float", "low": -np.pi, "high": np.pi} for name in "abcd"}
    shares = compute_true_shares(spec, lambda a, b, c, d: np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2)
    assert shares == pytest.approx([0.314 + 0.122, 0.442, 0.122, 0], abs=0.02)


def test_parent_gets_only_between_branch_variance():
    spec = {
        "model": {"type": "categorical", "choices": ["svm", "mlp"]},
        "C": {"type": "float", "low": 0, "high": 1, "when": {"model": ["svm"]}},
    }
    between_variance, within_variance = 0.25, 0.5 * 9 / 12
    shares = compute_true_shares(spec, lambda model, c: np.where(model == 0, 3 * c, 2.5))
    assert shares == pytest.approx(
        np.array([between_variance, within_variance]) / (between_variance + within_variance), abs=0.02
    )
