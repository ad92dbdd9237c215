"""Tests of the overfitting report's figures, verdicts and error rates."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import diagnostics
from optimizer.analysis.overfitting import overfitting
from optimizer.trials import State, Trial

METRICS = ("accuracy", "log_loss", "roc_auc")


def build_trials(values):
    return [Trial(n, {"a": n / 100}, State.COMPLETE, (value,)) for n, value in enumerate(values)]


def analyze_row_studies(kind, row_count, study_count):
    return [
        overfitting(diagnostics.simulate_row_study(kind, row_count, 20, seed, METRICS[seed % 3]))
        for seed in range(study_count)
    ]


def analyze_score_studies(kind, study_count):
    return [
        overfitting(diagnostics.simulate_score_study(kind, 40, "random", seed)) for seed in range(study_count)
    ]


def compute_verdict_rate(reports, *verdicts):
    return np.mean([report["verdict"] in verdicts for report in reports])


def test_figures_match_manual_calculation(make_findings, make_cube):
    validation = [0.70, 0.60, 0.80, 0.65, 0.90, 0.61, 0.62, 0.63]
    test_values = [0.70, 0.60, 0.78, 0.99, 0.72, 0.61, 0.62, 0.63]
    report = overfitting(
        make_findings(
            make_cube("a"), trials=build_trials(validation), test_values=test_values, direction="maximize"
        )
    )
    assert report["number"] == 4
    assert report["incumbents"]["number"] == [0, 2, 4]
    assert report["incumbents"]["gap"] == pytest.approx([0, 0.02, 0.18])
    assert report["overtuning"]["value"] == pytest.approx(0.06)  # trial 3 was never the incumbent
    assert report["relative_overtuning"] == pytest.approx(0.75)
    assert report["rank_agreement"] == pytest.approx(1 - 6 * 14 / (8 * 63))


@pytest.mark.parametrize("kind", ["healthy", "equal"])
def test_false_alarms_from_rows_are_rare(kind):
    reports = analyze_row_studies(kind, 200, 30)
    assert {report["evidence"] for report in reports} == {"rows"}
    assert compute_verdict_rate(reports, "none") >= 0.9


@pytest.mark.parametrize("kind", ["healthy", "healthy, noisier", "healthy, unlucky split"])
def test_false_alarms_from_scores_are_rare(kind):
    reports = analyze_score_studies(kind, 30)
    assert compute_verdict_rate(reports, "none") >= 0.9
    assert all("evidence is weaker" in report["message"] for report in reports)


def test_shared_gap_is_attributed_to_split():
    [report] = analyze_score_studies("healthy, unlucky split", 1)
    assert report["shared_gap"] == pytest.approx(0.5, abs=0.02)
    assert "comes from the split" in report["message"]


def test_optimism_is_distinguished_from_overtuning():
    assert compute_verdict_rate(analyze_row_studies("random labels", 150, 12), "optimistic") >= 0.75
    assert compute_verdict_rate(analyze_row_studies("overtuned", 1_000, 6), "overtuned") >= 0.8
    assert compute_verdict_rate(analyze_score_studies("gain is not real", 10), "optimistic") >= 0.9
    assert compute_verdict_rate(analyze_score_studies("overtuned", 10), "optimistic", "overtuned") >= 0.7


def test_worsening_test_score_with_improving_validation_is_overtuned(make_findings, make_cube):
    noise, steps = np.random.default_rng(0).normal(0, 0.005, (2, 30)), np.arange(30)
    validation, test_values = 0.5 - 0.01 * steps + noise[0], 0.4 + 0.01 * np.abs(steps - 10) + noise[1]
    report = overfitting(
        make_findings(make_cube("a"), trials=build_trials(validation.tolist()), test_values=test_values)
    )
    assert report["verdict"] == "overtuned"
    assert report["number"] == np.argmin(validation)


def test_corrected_score_of_random_labels_is_chance_level():
    reports = [
        overfitting(diagnostics.simulate_row_study("random labels", 200, 30, seed)) for seed in range(20)
    ]
    assert np.mean([report["validation"] for report in reports]) > 0.55
    assert np.mean([report["corrected"]["value"] for report in reports]) == pytest.approx(0.5, abs=0.02)


def test_accuracy_interval_matches_binomial_interval():
    test = overfitting(diagnostics.simulate_row_study("healthy", 2_000, 5, 0))["test"]
    standard_error = np.sqrt(test["value"] * (1 - test["value"]) / 400)
    assert test["high"] - test["low"] == pytest.approx(2 * 1.645 * standard_error, rel=0.15)


def test_log_loss_interval_with_one_outlier_row_is_positive():
    findings = diagnostics.simulate_row_study("healthy", 200, 5, 0, "log_loss")
    scorer = findings.scorers["test"]
    predictions = np.where(scorer.y_true == 1, 0.999, 0.001)
    predictions[0] = 1 - predictions[0]
    load_original = findings.load_arrays
    findings = replace(
        findings,
        test_values=np.full(5, scorer.score(predictions)),
        load_arrays=lambda number: load_original(number) | {"test": predictions},
    )
    assert overfitting(findings)["test"]["low"] > 0


def test_missing_predictions_fall_back_to_trial_evidence():
    findings = replace(diagnostics.simulate_row_study("healthy", 500, 20, 0), load_arrays=lambda number: None)
    assert overfitting(findings)["evidence"] == "trials"


def test_missing_test_scores_give_unknown_verdict_with_bias_correction():
    findings = replace(diagnostics.simulate_row_study("equal", 200, 20, 0), test_values=np.full(20, np.nan))
    report = overfitting(findings)
    assert report["verdict"] == "unknown"
    assert report["corrected"]["value"] < report["validation"]


def test_random_labels_on_small_table_are_detected():
    """With twelve trials the bias may be undetectable, but the report must then set `guessing`."""
    studies = [diagnostics.run_table_study(True, 100, 12, seed, "accuracy", "neighbors") for seed in range(6)]
    reports = [overfitting(study) for study in studies]
    assert {report["evidence"] for report in reports} == {"rows"}
    assert sum(report["verdict"] != "none" for report in reports) >= 3
    assert all(report["guessing"] for report in reports if report["verdict"] == "none")


def test_constant_model_is_reported_as_guessing():
    findings = diagnostics.simulate_row_study("random labels", 200, 5, 0)
    constant_predictions = {
        split: np.full(scorer.group_count, 0.9) for split, scorer in findings.scorers.items()
    }
    report = overfitting(
        replace(findings, test_values=np.full(5, 0.5), load_arrays=lambda number: constant_predictions)
    )
    assert "better than guessing" in report["message"]
