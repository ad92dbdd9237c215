"""The gain of the recommended trial over the baseline."""

import math
from typing import Literal, TypedDict

import numpy as np

from optimizer.analysis.findings import Findings
from optimizer.analysis.generalization_gap import estimate_gap_noise
from optimizer.analysis.resampling import (
    bootstrap_costs,
    estimate_interval,
    estimate_selection_bias,
    load_predictions,
)
from optimizer.confidence_intervals import Interval, build_normal_interval, format_estimate
from optimizer.number_format import format_number, replace_non_finite
from optimizer.trials import State

MIN_TRIALS_FOR_GAP_NOISE = 8
NO_GAIN_MESSAGE = "Tuning has not beaten the defaults"


class BaselineGain(TypedDict):
    """Gains in the units of the metric, positive if the recommended trial is better than the baseline."""

    verdict: Literal["better", "unproven", "worse", "unknown"]  # "unproven": within noise, or no gain at all
    message: str
    basis: Literal["test", "validation"] | None  # the gain that the verdict is based on
    baseline: float | None  # the baseline's validation score
    baseline_test: float | None
    validation: Interval | None  # includes selection bias
    test: Interval | None


def assess_baseline_gain(findings: Findings) -> BaselineGain:
    """Compare the recommended trial of `findings` with the baseline, on test scores if both have one."""
    history, recommended_row = findings.history, findings.recommended_row
    baseline_row = None if findings.baseline is None else history.find_row(findings.baseline)
    report: BaselineGain = {
        "verdict": "unknown",
        "message": "There is no baseline with a score to compare with.",
        "basis": None,
        "baseline": None,
        "baseline_test": None,
        "validation": None,
        "test": None,
    }
    if baseline_row is None or history.trials[baseline_row].state != State.COMPLETE:
        return report
    runs = [run for run in history.get_runs(history.trials[baseline_row]) if run.state == State.COMPLETE]
    report["baseline"] = baseline_value = float(np.mean([run.values[0] for run in runs]))
    report["baseline_test"] = replace_non_finite(findings.test_values[baseline_row])
    if recommended_row is None or findings.recommendation is None:
        report["message"] = "No trial satisfies the constraints yet."
        return report
    if history.trials[recommended_row].key == history.trials[baseline_row].key:
        report["verdict"], report["basis"] = "unproven", "validation"
        report["validation"] = build_normal_interval(0.0, None)
        report["message"] = (
            f"{NO_GAIN_MESSAGE}: no trial is better than the baseline."
            if len(findings.eligible_rows) > 1
            else "Only the baseline has a score so far."
        )
        return report

    trial_errors = [history.trials[row].noise or np.nan for row in (baseline_row, recommended_row)]
    standard_error = _estimate_validation_error(findings, baseline_row, recommended_row)
    standard_error = (
        replace_non_finite(math.hypot(*trial_errors)) if standard_error is None else standard_error
    )
    report["validation"] = validation_gain = build_normal_interval(
        findings.sign * (baseline_value - findings.recommendation.value), standard_error
    )
    test_gain = findings.sign * (findings.test_values[baseline_row] - findings.test_values[recommended_row])
    if np.isfinite(test_gain):
        test_interval = estimate_interval(findings, "test", test_gain, recommended_row, baseline_row)
        report["test"] = test_interval or build_normal_interval(test_gain, _estimate_test_error(findings))
    _set_verdict(report, report["test"] or validation_gain, findings)
    return report


def _estimate_validation_error(findings: Findings, baseline_row: int, recommended_row: int) -> float | None:
    """Return the standard error of the validation gain by a paired bootstrap, if predictions are stored."""
    predictions = load_predictions(findings, "validation", [baseline_row, recommended_row])
    costs = (
        bootstrap_costs(findings, "validation", list(predictions.values())) if len(predictions) == 2 else None
    )
    return costs.compute_standard_error(0, 1) if costs else None


def _estimate_test_error(findings: Findings) -> float | None:
    """Return the standard error of the test gain from the spread of the trials' gaps."""
    rows = findings.eligible_rows[np.isfinite(findings.test_values[findings.eligible_rows])]
    if len(rows) < MIN_TRIALS_FOR_GAP_NOISE:
        return None
    gaps = findings.sign * findings.test_values[rows] - findings.eligible_costs[rows]
    return estimate_gap_noise(findings.eligible_costs[rows], gaps)[0] * np.sqrt(2)


def _set_verdict(report: BaselineGain, estimate: Interval, findings: Findings) -> None:
    """Set the verdict, basis and message of `report` from the gain in `estimate`."""
    report["basis"] = basis = "test" if report["test"] else "validation"
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    if low is None or high is None:
        change = f"{format_number(abs(value), 3)} {'better' if value >= 0 else 'worse'} than the baseline"
        report["message"] = f"The recommended trial scores {change}, but there is no estimate of the noise."
        return
    bias_estimate = estimate_selection_bias(findings) if basis == "validation" else None
    if low > (bias_estimate.bias if bias_estimate else 0.0):
        report["verdict"] = "better"
        report["message"] = f"Tuning beat the defaults on {basis}, by {format_estimate(estimate)}."
        if basis == "validation":
            report["message"] += " That score has selection bias, so expect a smaller gain on new data."
    elif high < 0:
        report["verdict"] = "worse"
        loss: Interval = {"value": -value, "low": -high, "high": -low}
        report["message"] = f"{NO_GAIN_MESSAGE}: the {basis} score is worse by {format_estimate(loss)}."
    else:
        report["verdict"] = "unproven"
        report["message"] = (
            f"{NO_GAIN_MESSAGE} by more than noise: the {basis} gain is {format_estimate(estimate)}."
        )
