"""Tests of probability calibration, decision thresholds and prediction intervals."""

import numpy as np
import pytest

from optimizer.workflows.calibration import Calibration, Intervals, apply_threshold, softmax, tune_threshold
from optimizer.workflows.scoring.scorer import RowScorer


def build_scorer(metric, y_true, weights=None):
    return RowScorer(
        metric, y_true, np.ones(len(y_true)) if weights is None else weights, np.arange(len(y_true))
    )


@pytest.mark.parametrize("shape", [(40_000,), (40_000, 3)])
def test_calibration_corrects_overconfidence(shape):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=shape)
    if len(shape) == 1:
        y_true = (rng.random(shape) < softmax(logits)).astype(int)
    else:
        y_true = (logits + rng.gumbel(size=shape)).argmax(axis=1)
    calibration = Calibration.fit(softmax(3 * logits), build_scorer("log_loss", y_true))
    assert calibration.slope == pytest.approx(1 / 3, rel=0.1)


def test_calibration_smooths_perfect_predictions():
    y_true = np.arange(40) % 2
    probabilities = y_true.astype(float)
    calibrated = Calibration.fit(probabilities, build_scorer("log_loss", y_true))(probabilities)
    assert 0.95 < calibrated.max() < 0.995


def test_tuned_threshold_improves_f1_for_rare_class():
    rng = np.random.default_rng(0)
    probabilities = softmax(rng.normal(-3, 1.2, 80_000))
    y_true = (rng.random(80_000) < probabilities).astype(int)
    threshold = tune_threshold(probabilities[:40_000], build_scorer("f1", y_true[:40_000]))
    test_scorer = build_scorer("f1", y_true[40_000:])
    assert 0.08 < threshold < 0.3
    y_pred = probabilities[40_000:]
    assert test_scorer.score(apply_threshold(y_pred, threshold)) > 2 * test_scorer.score(y_pred)
    assert tune_threshold(probabilities, build_scorer("roc_auc", y_true)) == 0.5


def test_intervals_have_nominal_coverage_and_track_noise():
    rng = np.random.default_rng(0)
    y_pred = rng.uniform(1, 10, 6_000)
    y_true = y_pred * rng.normal(1, 0.2, 6_000)
    lower, upper = Intervals.fit(y_pred[:3_000], build_scorer("rmse", y_true[:3_000]))(y_pred[3_000:]).T
    assert np.mean((lower <= y_true[3_000:]) & (y_true[3_000:] <= upper)) == pytest.approx(0.9, abs=0.025)
    assert np.corrcoef(upper - lower, y_pred[3_000:])[0, 1] > 0.9
