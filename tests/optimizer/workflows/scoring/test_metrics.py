"""Tests of the metrics against scikit-learn's, and of group resampling."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics as reference

from optimizer.catalog.learning import METRICS
from optimizer.workflows.calibration import softmax
from optimizer.workflows.scoring.scorer import RowScorer

SKLEARN_METRICS = {
    "log_loss": reference.log_loss,
    "accuracy": reference.accuracy_score,
    "balanced_accuracy": reference.balanced_accuracy_score,
    "roc_auc": partial(reference.roc_auc_score, multi_class="ovr"),
    "average_precision": reference.average_precision_score,
    "f1": reference.f1_score,
    "precision": reference.precision_score,
    "recall": reference.recall_score,
    "mcc": reference.matthews_corrcoef,
    "brier": reference.brier_score_loss,
    "rmse": reference.root_mean_squared_error,
    "mse": reference.mean_squared_error,
    "mae": reference.mean_absolute_error,
    "median_ae": reference.median_absolute_error,
    "mape": reference.mean_absolute_percentage_error,
    "rmsle": reference.root_mean_squared_log_error,
    "r2": reference.r2_score,
}
CASES = [
    (name, class_count)
    for name in METRICS
    for class_count in ((0,) if METRICS[name].task == "regression" else (2, 4))
]


def build_scorer(metric, y_true, weights=None):
    return RowScorer(
        metric, y_true, np.ones(len(y_true)) if weights is None else weights, np.arange(len(y_true))
    )


@pytest.mark.parametrize(("name", "class_count"), CASES)
def test_weighted_and_resampled_scores_agree_with_scikit_learn(name, class_count):
    rng, row_count = np.random.default_rng(1), 120
    compute_reference = SKLEARN_METRICS[name]
    if class_count:
        y_true = rng.integers(class_count, size=row_count)
        probabilities = softmax(
            np.eye(class_count)[y_true] + rng.integers(3, size=(row_count, class_count))
        )  # with ties
        y_pred = probabilities[:, 1] if class_count == 2 else probabilities
        reference_input = probabilities.argmax(axis=1) if METRICS[name].uses_predicted_class else y_pred
        if class_count > 2 and name in ("f1", "precision", "recall"):
            compute_reference = partial(compute_reference, average="macro")
    else:
        y_true = rng.uniform(1, 9, row_count)
        reference_input = y_pred = y_true * rng.uniform(0.5, 1.5, row_count)
    weights = rng.integers(1, 4, row_count).astype(float)
    scorer = build_scorer(name, y_true, weights)
    counts = scorer.draw_resamples(3, seed=0)

    assert scorer.score(y_pred) == pytest.approx(
        compute_reference(y_true, reference_input, sample_weight=weights)
    )
    expected = [compute_reference(y_true, reference_input, sample_weight=weights * row) for row in counts]
    assert scorer.compute_scores(y_pred, counts) == pytest.approx(expected)


def test_resample_draws_whole_groups():
    scorer = RowScorer("mae", np.zeros(4), np.ones(4), np.array([0, 0, 0, 1]))
    assert scorer.group_count == 2
    counts = np.array([[2, 0], [0, 2], [1, 1]])
    assert scorer.compute_scores(np.array([1, 1, 1, 5]), counts).tolist() == [1, 5, 2]


def test_unseen_class_counts_as_error():
    y_true, y_pred = np.array([0, 1, -1]), np.array([0.1, 0.9, 0.1])
    assert build_scorer("accuracy", y_true).score(y_pred) == pytest.approx(2 / 3)
    assert build_scorer("log_loss", y_true).score(y_pred) > 10
