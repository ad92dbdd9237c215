"""Tests of improvements, the score axis and subsampling for convergence plots."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optimizer.analysis.convergence import improvements, thin, useful_axis

score_arrays = st.lists(st.floats(-1e12, 1e12) | st.sampled_from([np.nan, 0.0, 1.0]), max_size=120).map(
    np.array
)
directions = st.sampled_from(["minimize", "maximize"])


def test_improvements_skip_ties_and_missing_scores():
    values = np.array([np.nan, 3, 4, 3, 2, np.nan, 2, 5])
    assert improvements(values, "minimize").tolist() == [1, 4]
    assert improvements(values, "maximize").tolist() == [1, 2, 7]


@pytest.mark.parametrize("diverged_count", [1, 10, 35])
@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_axis_excludes_diverged_scores(direction, sign, diverged_count):
    values = sign * np.r_[np.geomspace(1e3, 1e9, diverged_count), np.linspace(0.2, 0.3, 100 - diverged_count)]
    axis = useful_axis(values, direction)
    assert axis.high - axis.low == pytest.approx(0.11)
    assert axis.outside.tolist() == list(range(diverged_count))


def test_axis_includes_all_normally_distributed_scores():
    assert not len(useful_axis(np.random.default_rng(0).normal(size=500), "minimize").outside)


def test_small_sample_axis_excludes_only_scores_of_another_magnitude():
    assert useful_axis(np.array([0.418, 0.4094, 0.4089, 9.0]), "minimize").outside.tolist() == [3]


def test_axis_includes_baseline_unless_it_is_extreme():
    values = np.linspace(0.2, 0.3, 50)
    assert useful_axis(values, "minimize", include=0.9).high > 0.9
    assert useful_axis(values, "minimize", include=90).high < 0.4


@settings(derandomize=True, max_examples=60, deadline=None)
@given(score_arrays, directions)
def test_axis_contains_best_score_and_lists_all_outliers(values, direction):
    axis = useful_axis(values, direction)
    if np.isnan(values).all():
        assert axis is None
        return
    assert axis.low < axis.high
    assert axis.low <= values[improvements(values, direction)[-1]] <= axis.high
    assert axis.outside.tolist() == np.flatnonzero((values < axis.low) | (values > axis.high)).tolist()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(score_arrays, directions)
def test_thin_keeps_best_score_and_respects_limit(values, direction):
    indices = thin(np.arange(len(values)), values, direction, limit=20)
    assert len(indices) == min(20, np.isfinite(values).sum())
    assert set(improvements(values, direction)[-1:]) <= set(indices)


def test_thin_preserves_improvements_outliers_and_density():
    rng, x = np.random.default_rng(0), np.arange(100_000)
    values = np.where(rng.random(len(x)) < 0.5, 1.0, 2.0) + 0.05 * rng.normal(size=len(x))
    values[[40_000, 70_000]] = 1.5, 1e6
    indices = thin(x, values, "minimize")
    assert len(indices) == 3_000
    assert {*improvements(values, "minimize"), 0, 40_000, 70_000, 99_999} <= set(indices)
    assert np.mean(values[indices] < 1.5) == pytest.approx(0.5, abs=0.05)


def test_module_imports_neither_scipy_nor_sklearn():
    code = (
        "import sys, optimizer.analysis.convergence; sys.exit(bool({'scipy', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
