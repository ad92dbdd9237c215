"""The JSON report on a final model's test performance."""

from typing import Any

import numpy as np

from optimizer.catalog.learning import METRICS
from optimizer.confidence_intervals import CONFIDENCE_LEVEL, format_interval
from optimizer.number_format import format_number, replace_non_finite
from optimizer.workflows.calibration import apply_threshold
from optimizer.workflows.scoring.intervals import estimate_gain, estimate_score
from optimizer.workflows.scoring.metrics import predict_classes
from optimizer.workflows.scoring.pooled_bootstrap import HeldOutPredictions
from optimizer.workflows.scoring.scorer import RowScorer
from optimizer.workflows.task import Task

MAX_RESIDUAL_POINTS = 1_000


def build_gain_report(
    task: Task,
    validation: RowScorer,
    test: RowScorer,
    model: HeldOutPredictions,
    baseline: HeldOutPredictions,
) -> dict[str, Any]:
    """Report the gain of `model` over `baseline` on the rows of `test`. A positive gain is an improvement.

    The interval also uses the rows of `validation`, and the seed of `task`.
    """
    estimate = estimate_gain(validation, test, model, baseline, task.seed)
    return {
        **estimate,
        "value": replace_non_finite(estimate["value"]),
        "baseline": replace_non_finite(test.score(baseline.test)),
    }


def summarize_report(task: Task, report: dict[str, Any], fit_description: str) -> list[str]:
    """Summarize the `report` on `task` in a few sentences, one of which is `fit_description`."""
    members, label = report[report["recommended"]]["members"], METRICS[task.metric].label
    if report["recommended"] == "ensemble":
        families = ", ".join(dict.fromkeys(member["family"] for member in members))
        sentences = [f"Recommended: an ensemble ({families}). {report['reason']}"]
    else:
        sentences = [
            f"Recommended: trial {members[0]['number']} ({members[0]['family']}). {report['reason']}"
        ]
    test, refit_row_count = report["test"], report["refit_rows"]
    sentences.append(f"{fit_description} {label} on {test['rows']:,} test rows: {_format_estimate(test)}.")
    if test["value"] is not None and (reason := test.get("no_interval_reason")):
        sentences[-1] += f" {reason}"
    if gain := report["gain"]:
        qualifier = "" if gain["refitted"] or not refit_row_count else ", both before the refit"
        sentences.append(f"Gain over the untuned baseline{qualifier}: {_format_estimate(gain)}.")
        if (reason := gain.get("no_interval_reason")) and reason != test.get("no_interval_reason"):
            sentences[-1] += f" {reason}"
    if threshold := report["threshold"]:
        sentences.append(
            f"It predicts “{threshold['positive']}” above a probability of {threshold['value']:.2g}."
        )
    if report.get("errors_drift"):
        sentences.append(
            "Errors grow with the time since the last training row, so prediction intervals widen."
        )
    return [*sentences, report["verdict"]]


def _format_estimate(estimate: dict[str, Any]) -> str:
    if estimate["value"] is None:
        return "not defined for these rows"
    if estimate["low"] is None:
        return f"{format_number(estimate['value'])} (no interval)"
    interval = format_interval(estimate["low"], estimate["high"], estimate["value"])
    return f"{format_number(estimate['value'])} ({interval})"


def describe_gain(gain: dict[str, Any] | None) -> str:
    """Return a sentence that says whether the interval of `gain` shows an improvement over the baseline."""
    if gain is None:
        return "There is too little to compare the model with the untuned baseline."
    if gain["low"] is None:
        return "The test rows cannot tell whether tuning has beaten the defaults: the gain has no interval."
    if gain["low"] > 0:
        return "Tuning has beaten the defaults on the test rows."
    if gain["high"] < 0:
        return "The tuned model is worse than the defaults on the test rows."
    return "Tuning has not clearly beaten the defaults: the difference is within the test's noise."


def build_test_report(
    task: Task,
    validation_scorer: RowScorer,
    test_scorer: RowScorer,
    model: HeldOutPredictions,
    threshold: float,
) -> dict[str, Any]:
    """Report the test score with its interval, the other metrics, and a confusion matrix or residuals.

    Args:
        task: Selects the metrics, and seeds the bootstrap.
        validation_scorer: Scores the validation rows, which the interval also uses.
        test_scorer: Scores the test rows.
        model: The predictions before the shift by `threshold`.
        threshold: The decision threshold of a binary classifier.
    """
    predictions, thresholded = model.test, apply_threshold(model.test, threshold)
    held_out = HeldOutPredictions(apply_threshold(model.validation, threshold), thresholded)
    test = estimate_score(validation_scorer, test_scorer, held_out, task.seed)
    metric_names = [
        name for name in METRICS if METRICS[name].task == task.kind and _is_metric_defined(name, test_scorer)
    ]
    scores = {
        name: test_scorer.with_metric(name).score(
            thresholded if METRICS[name].uses_predicted_class else predictions
        )
        for name in metric_names
    }
    has_threshold = len(task.classes) == 2 and METRICS[task.metric].tunes_threshold
    return {
        "metric": task.metric,
        "direction": task.direction,
        "test": {
            **test,
            "value": replace_non_finite(test["value"]),
            "level": CONFIDENCE_LEVEL,
            "rows": len(thresholded),
        },
        "scores": {name: score for name, score in scores.items() if np.isfinite(score)},
        "threshold": {"value": threshold, "positive": task.classes[task.positive]} if has_threshold else None,
        "confusion": _build_confusion_matrix(task, test_scorer, thresholded)
        if task.is_classification
        else None,
        "residuals": None if task.is_classification else _sample_residuals(test_scorer, thresholded),
    }


def _is_metric_defined(metric: str, scorer: RowScorer) -> bool:
    if metric == "mape":
        return not (scorer.y_true == 0).any()
    return metric != "rmsle" or not (scorer.y_true < 0).any()


def _build_confusion_matrix(task: Task, scorer: RowScorer, predictions: np.ndarray) -> dict[str, Any]:
    """Return the classes and their counts. Rows are true classes, and columns are predicted ones."""
    counts, is_seen = np.zeros((len(task.classes),) * 2, int), scorer.y_true >= 0
    np.add.at(counts, (scorer.y_true[is_seen], predict_classes(predictions)[is_seen]), 1)
    return {
        "classes": list(task.classes),
        "counts": (counts if task.positive else counts[::-1, ::-1]).tolist(),
    }


def _sample_residuals(scorer: RowScorer, predictions: np.ndarray) -> dict[str, list[float]]:
    indices = np.random.default_rng(0).permutation(len(predictions))[:MAX_RESIDUAL_POINTS]
    return {"actual": scorer.y_true[indices].tolist(), "predicted": predictions[indices].tolist()}
