"""Tests of the forecast of whether more trials will help."""

import numpy as np
import pytest

from optimizer.analysis.outlook import outlook
from optimizer.trials import State, Trial


def build_trials(points, compute_loss):
    return [
        Trial(number, {"a": a, "b": b}, State.COMPLETE, (compute_loss(a, b),))
        for number, (a, b) in enumerate(points.tolist())
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("noise_std", "expected"), [(0.3, False), (0.0, True)])
def test_recent_gain_must_exceed_noise(make_findings, make_cube, seed, noise_std, expected):
    rng = np.random.default_rng(seed)
    points = rng.random((45, 2))
    points[:4, 0] = 0.03
    trials = build_trials(points, lambda a, b: 3 * a + noise_std * rng.normal())
    best = min(trials[:27], key=lambda trial: trial.value)
    trials = trials[:27] + [trial for trial in trials[27:] if trial.value > best.value]
    trials.append(Trial(45, {"a": 0.0, "b": 0.5}, State.COMPLETE, (best.value - 0.25,)))
    forecast = outlook(make_findings(make_cube("ab"), trials=trials))["prospect"]
    assert forecast["recent_gain"] == pytest.approx(0.25)
    assert (forecast["verdict"] == "likely") == expected


@pytest.mark.parametrize(
    "changes",
    [
        {"a": {"type": "float", "low": -0.5, "high": 1}},
        {"a": {"type": "float", "low": -0.15, "high": 1}},
        {"b": {"type": "float", "low": 0, "high": 1.5}},
        {"added": {"type": "float", "low": 0, "high": 1}},
        {"added": {"type": "categorical", "choices": ["x", "y"]}},
    ],
)
def test_verdict_is_unknown_after_space_is_widened(make_findings, make_cube, changes):
    points = np.vstack([[0.0, 0.5], np.random.default_rng(0).random((39, 2))])
    trials = build_trials(points, lambda a, b: (a + 0.2) ** 2 + (b - 0.5) ** 2)
    assert outlook(make_findings(make_cube("ab"), trials=trials))["prospect"]["verdict"] == "unlikely"
    forecast = outlook(make_findings(make_cube("ab") | changes, trials=trials))["prospect"]
    assert forecast["verdict"] == "unknown"
    assert f"“{next(iter(changes))}” has unexplored values" in forecast["message"]


@pytest.mark.parametrize(("is_converged", "expected"), [(True, "unlikely"), (False, "unknown")])
def test_short_stalled_search_is_unlikely_to_improve_only_if_converged(
    make_findings, make_cube, is_converged, expected
):
    rng = np.random.default_rng(0)
    corners = [[1.0, 0.0], [1.0, 1.0], [0.9, 0.1], [0.8, 0.9]]
    later_points = (
        rng.uniform([0.001, 0], [0.02, 1], (10, 2)) if is_converged else rng.uniform([0.5, 0], 1, (10, 2))
    )
    points = np.vstack([corners, rng.uniform([0.5, 0], 1, (5, 2)), [0.0, 0.5], later_points])
    trials = build_trials(points, lambda a, b: a)
    assert outlook(make_findings(make_cube("ab"), trials=trials))["prospect"]["verdict"] == expected
