"""A check of whether the recommended trial's validation score is reliable. Test scores select nothing."""

from typing import Literal, TypedDict

import numpy as np

from optimizer.analysis.convergence import improvements, select_evenly_spaced
from optimizer.analysis.findings import Findings
from optimizer.analysis.generalization_gap import (
    Z_99,
    GapAssessment,
    ValidationTestCosts,
    assess_by_bootstrap,
    assess_by_trial_spread,
)
from optimizer.analysis.resampling import estimate_interval, estimate_selection_bias
from optimizer.confidence_intervals import (
    Z_90,
    Interval,
    build_bootstrap_interval,
    build_interval,
    build_normal_interval,
    to_json_list,
)
from optimizer.number_format import (
    count_distinguishing_digits,
    format_count,
    format_number,
    replace_non_finite,
)

OverfittingVerdict = Literal["none", "optimistic", "overtuned", "unknown"]

MIN_TRIALS = {"rows": 3, "trials": 8}
MAX_LISTED_INCUMBENTS = 500
ADVICE_BY_VERDICT: dict[OverfittingVerdict, str] = {
    "none": "Report the test score: the search did not use it.",
    "optimistic": (
        "Report the test score, not the validation score. More rows or more cross-validation folds "
        "would make validation more reliable; more trials would not."
    ),
    "overtuned": (
        "Tune again with more rows or more cross-validation folds, and with fewer trials or a smaller space. "
        "Do not switch to another trial for its test score: that score would then be optimistic too."
    ),
    "unknown": "Report the test score, with the validation score beside it.",
}


class IncumbentScores(TypedDict):
    """Columns with one entry for each trial that became the incumbent on validation; at most 500."""

    number: list[int]
    train: list[float | None]
    validation: list[float | None]
    test: list[float | None]
    gap: list[float | None]


class OverfittingReport(TypedDict):
    """The result of `overfitting`.

    Scores are those of the recommended trial, in the units of the metric. A positive gap means a worse test
    score. A figure that cannot be measured on this study is None.
    """

    verdict: OverfittingVerdict
    message: str
    advice: str
    guessing: bool  # neither validation nor test shows that the model is better than guessing
    evidence: Literal["rows", "trials"] | None  # a bootstrap over rows, or the weaker spread between trials
    trials: int  # the number of trials with both scores
    number: int | None
    train: float | None
    validation: float | None
    test: Interval | None
    gap: Interval | None
    shared_gap: float | None  # the median over all trials: mostly the split's sampling error
    optimism: float | None  # the selection bias of the validation score
    corrected: Interval | None  # the validation score without that bias
    overtuning: Interval | None  # how much worse the test score is than the best of any incumbent
    relative_overtuning: float | None  # divided by that incumbent's gain; above 1, tuning made it worse
    rank_agreement: float | None  # Spearman's correlation of validation and test scores
    top_rank_agreement: float | None  # the same, within the better half
    incumbents: IncumbentScores


def overfitting(findings: Findings) -> OverfittingReport:
    """Check whether the search has overfitted the validation data.

    The check resamples rows if `findings` has stored predictions, and otherwise compares the trials' scores.

    Args:
        findings: The study to analyse, by its first objective.

    Returns:
        A JSON-serializable `OverfittingReport`. Its `verdict` is `"none"`, `"optimistic"`, `"overtuned"` or
        `"unknown"`, and `message` and `advice` explain it. Figures that cannot be measured are `None`.
    """
    recommended_row, sign = findings.recommended_row, findings.sign
    rows = findings.eligible_rows[np.isfinite(findings.test_values[findings.eligible_rows])]
    report = _create_empty_report(findings, len(rows))
    if recommended_row is None or findings.recommendation is None:
        return report
    validation_value = findings.recommendation.value
    report["number"], report["validation"] = int(findings.history.numbers[recommended_row]), validation_value
    report["train"] = replace_non_finite(findings.train_values[recommended_row])
    if bias_estimate := estimate_selection_bias(findings):
        report["optimism"] = bias_estimate.bias
        corrected_value = validation_value + sign * bias_estimate.bias
        report["corrected"] = build_bootstrap_interval(corrected_value, sign * bias_estimate.deviations)
    if recommended_row not in rows:
        subject = "The recommended trial has no" if len(rows) else "No trial has a"
        report["message"] = f"{subject} test score, so the validation score cannot be checked."
        report["advice"] = "Report a test score with each result, from data that the search does not use."
        return report

    index, validation_costs = int(np.argmax(rows == recommended_row)), findings.eligible_costs[rows]
    costs = ValidationTestCosts(rows, validation_costs, sign * findings.test_values[rows], index)
    better_half = np.argsort(validation_costs, kind="stable")[: len(rows) // 2]
    test_value = findings.test_values[recommended_row]
    test_interval = estimate_interval(findings, "test", test_value, recommended_row)
    validation_interval = estimate_interval(findings, "validation", validation_value, recommended_row)
    report["test"] = test_interval or build_normal_interval(test_value, None)
    report["gap"] = build_normal_interval(costs.gaps[index], None)
    assessment = None
    if bias_estimate and test_interval and validation_interval:
        gap, margins = costs.gaps[index], _compute_gap_margins(validation_interval, test_interval, sign)
        report["gap"] = build_interval(gap, margins)
        corrected_margins = _get_margins(validation_interval) if np.isfinite(margins).all() else margins
        report["corrected"] = build_interval(corrected_value, corrected_margins)
        assessment = assess_by_bootstrap(findings, costs, bias_estimate, margins[int(gap < 0)] / Z_90)
    report["shared_gap"] = float(np.median(costs.gaps))
    report["rank_agreement"] = _compute_rank_correlation(validation_costs, costs.test)
    report["top_rank_agreement"] = _compute_rank_correlation(
        validation_costs[better_half], costs.test[better_half]
    )

    evidence: Literal["rows", "trials"] = "rows" if assessment else "trials"
    if len(rows) < MIN_TRIALS[evidence]:
        required_trials = format_count(MIN_TRIALS[evidence], "trial")
        report["message"] = (
            f"A verdict needs {required_trials} with a test score, and has {len(rows)} so far."
        )
        return report
    report["evidence"] = evidence
    _set_verdict(report, costs, assessment or assess_by_trial_spread(costs), sign)
    return report


def _get_margins(estimate: Interval) -> np.ndarray:
    """Return the distances from the value to the lower and the upper bound, infinite without an interval."""
    if estimate["low"] is None or estimate["high"] is None:
        return np.full(2, np.inf)
    return np.array([estimate["value"] - estimate["low"], estimate["high"] - estimate["value"]])


def _compute_gap_margins(validation: Interval, test: Interval, sign: float) -> np.ndarray:
    """Combine the asymmetric margins of two independent scores into those of their difference in cost."""
    return np.hypot(_get_margins(test), _get_margins(validation)[::-1])[:: int(sign)]


def _create_empty_report(findings: Findings, trial_count: int) -> OverfittingReport:
    """Return a report with the incumbents' scores and no verdict."""
    costs, sign = findings.eligible_costs, findings.sign
    incumbent_rows = findings.eligible_rows[improvements(costs[findings.eligible_rows], "minimize")]
    incumbent_rows = incumbent_rows[select_evenly_spaced(len(incumbent_rows), MAX_LISTED_INCUMBENTS)]
    return {
        "verdict": "unknown",
        "message": "No trial has completed yet.",
        "advice": "Wait for more results.",
        "guessing": False,
        "evidence": None,
        "trials": trial_count,
        "number": None,
        "train": None,
        "validation": None,
        "test": None,
        "gap": None,
        "shared_gap": None,
        "optimism": None,
        "corrected": None,
        "overtuning": None,
        "relative_overtuning": None,
        "rank_agreement": None,
        "top_rank_agreement": None,
        "incumbents": {
            "number": findings.history.numbers[incumbent_rows].tolist(),
            "train": to_json_list(findings.train_values[incumbent_rows]),
            "validation": to_json_list(sign * costs[incumbent_rows]),
            "test": to_json_list(findings.test_values[incumbent_rows]),
            "gap": to_json_list(sign * findings.test_values[incumbent_rows] - costs[incumbent_rows]),
        },
    }


def _set_verdict(
    report: OverfittingReport, costs: ValidationTestCosts, assessment: GapAssessment, sign: float
) -> None:
    """Set the verdict, message, advice and overtuning figures of `report` from `assessment`."""
    validation, test = costs.validation[costs.recommended_index], costs.test[costs.recommended_index]
    # Differences of the test score are no more certain than the score itself.
    has_intervals = bool(np.isfinite(assessment.gap_error))
    if report["evidence"] == "trials":
        report["gap"] = build_normal_interval(test - validation, assessment.gap_error)
    if report["corrected"] is None:
        report["optimism"] = assessment.selection_bias
        report["corrected"] = build_normal_interval(
            sign * (validation + assessment.selection_bias), assessment.gap_error
        )
    report["overtuning"] = overtuning = build_normal_interval(
        costs.overtuning, assessment.overtuning_error if has_intervals else None
    )
    if costs.max_test_gain > 1e-3 * abs(test):
        report["relative_overtuning"] = replace_non_finite(costs.overtuning / costs.max_test_gain)

    digit_count = count_distinguishing_digits([validation, test])
    validation_text, test_text = (format_number(sign * cost, digit_count) for cost in (validation, test))
    scores_sentence = f"The recommended trial scores {validation_text} on validation and {test_text} on test."
    if assessment.is_overtuned:
        report["verdict"] = "overtuned"
        sentences = [
            "Tuning has overfitted the validation data: as validation improved, the test score got worse "
            f"by {format_number(costs.overtuning, 3)}, which is more than noise.",
            scores_sentence,
        ]
    elif assessment.optimism_reason:
        report["verdict"] = "optimistic"
        sentences = ["The validation score is optimistic.", scores_sentence, assessment.optimism_reason]
    elif not has_intervals:
        sentences = [scores_sentence, "Without an interval, the difference cannot be told from noise."]
    else:
        report["verdict"] = "none"
        sentences = ["No sign of overfitting was found.", scores_sentence]
        if abs(test - validation) <= Z_99 * assessment.gap_error:
            sentences += ["The difference is within noise."] if test != validation else []
        elif abs(test - validation - np.median(costs.gaps)) < abs(test - validation) / 2:
            sentences.append(
                "Other trials show a similar difference, so it comes from the split, not from tuning."
            )
        if (overtuning["low"] or 0) > 0:
            sentences.append(
                f"An earlier incumbent scored {format_number(costs.overtuning, 3)} better on test, "
                "which is too little to call overtuning."
            )
        if assessment.is_at_chance_level:
            sentences.append("But the model is not clearly better than guessing.")
    if report["evidence"] == "trials":
        sentences.append(
            "The evidence is weaker here: it is based on one test score per trial, not on test rows."
        )
    report["message"], report["advice"] = " ".join(sentences), ADVICE_BY_VERDICT[report["verdict"]]
    if assessment.is_at_chance_level:
        report["guessing"] = True
        report["advice"] += " Check that the other columns can predict this target at all."


def _compute_rank_correlation(x: np.ndarray, y: np.ndarray) -> float | None:
    """Return Spearman's rank correlation. Importing `scipy.stats` would take longer than the analysis."""
    if len(x) < 4 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    ranks = []
    for values in (x, y):
        _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks.append((np.cumsum(counts) - counts / 2)[inverse])
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])
