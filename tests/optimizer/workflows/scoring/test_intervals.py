"""Tests of the confidence intervals of scores and gains, and of prediction intervals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks import coverage, diagnostics
from optimizer import Optimizer
from optimizer.analysis.baseline_gain import assess_baseline_gain
from optimizer.analysis.findings import Findings
from optimizer.analysis.overfitting import overfitting
from optimizer.catalog.learning import METRICS
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.scoring.intervals import estimate_gain, estimate_score
from optimizer.workflows.scoring.pooled_bootstrap import HeldOutPredictions, estimate_correlation_time
from optimizer.workflows.scoring.scorer import RowScorer
from optimizer.workflows.task import Setup


def build_scorer(metric, y_true):
    return RowScorer(metric, np.asarray(y_true), np.ones(len(y_true)), np.arange(len(y_true)))


def build_random_walk(seed, row_count):
    rng = np.random.default_rng(seed)
    promotion = rng.integers(0, 2, row_count)
    sales = 500 + rng.normal(0, 5, row_count).cumsum() + 3 * promotion
    dates = pd.date_range("2021-01-01", periods=row_count)
    return pd.DataFrame({"date": dates, "promotion": promotion, "sales": sales.round(1)})


@pytest.mark.parametrize(
    ("source", "metric"),
    [
        ("skewed", "rmse"),
        ("separable", "log_loss"),
        ("imbalanced", "roc_auc"),
        ("grouped", "mae"),
        ("dated", "mae"),
    ],
)
def test_intervals_cover_the_score_and_the_gain_on_new_rows(source, metric, monkeypatch):
    monkeypatch.setattr(coverage, "get_new_rows", lambda name, _: coverage.get_population(name)[:30_000])
    results = coverage.measure_scores(source, 100, 60, [metric])[metric]
    assert np.isfinite(results).mean() > 0.95
    assert (np.nanmean(results, axis=0) >= 0.8).all()
    assert np.nanmean(results) < 0.99


@pytest.mark.parametrize("metric", METRICS)
def test_interval_narrows_with_more_rows(metric):
    source = "balanced" if METRICS[metric].task == "classification" else "normal"
    widths = []
    for row_count in (40, 640):
        experiment = coverage.run_experiment(source, row_count, seed=0)
        scorers = experiment.validation.with_metric(metric), experiment.test.with_metric(metric)
        score = estimate_score(*scorers, experiment.predictions[0], 0)
        gain = estimate_gain(*scorers, *experiment.predictions, 0)
        assert score["value"] == scorers[1].score(experiment.predictions[0].test)
        assert all(estimate["low"] < estimate["value"] < estimate["high"] for estimate in (score, gain))
        widths.append(score["high"] - score["low"])
    assert 2 < widths[0] / widths[1] < 9


def test_large_test_set_matches_normal_interval():
    rng, row_count = np.random.default_rng(0), 21_000
    scorers = [build_scorer("mse", np.zeros(count)) for count in (5_000, row_count)]
    estimate = estimate_score(
        *scorers, HeldOutPredictions(rng.normal(size=5_000), rng.normal(size=row_count)), 0
    )
    assert estimate["high"] - estimate["low"] == pytest.approx(2 * 1.645 * np.sqrt(2 / row_count), rel=0.25)


def test_validation_outliers_raise_upper_bound():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=700)
    scorers = build_scorer("rmse", rng.normal(size=600)), build_scorer("rmse", rng.normal(size=100))

    def get_upper_ratio():
        model = HeldOutPredictions(scorers[0].y_true + errors[:600], scorers[1].y_true + errors[600:])
        estimate = estimate_score(*scorers, model, 0)
        return estimate["high"] / estimate["value"]

    assert get_upper_ratio() < 1.2
    errors[:6] = 20
    assert get_upper_ratio() > 1.8


@pytest.mark.parametrize("metric", ["accuracy", "f1", "recall", "roc_auc", "mcc"])
def test_perfect_score_has_interval_of_positive_width(metric):
    y_true = np.arange(40) % 2
    scorer, perfect = build_scorer(metric, y_true), 0.1 + 0.8 * y_true
    estimate = estimate_score(scorer, scorer, HeldOutPredictions(perfect, perfect), 0)
    assert 0.7 < estimate["low"] < 0.97
    assert estimate["high"] == pytest.approx(1)


def test_repeated_validation_rows_count_once():
    experiment = coverage.run_experiment("skewed", 50, seed=0)
    model, repeated = experiment.predictions[0], np.tile(np.arange(len(experiment.validation.y_true)), 3)
    assert estimate_score(experiment.validation, experiment.test, model, 0) == estimate_score(
        experiment.validation.select_rows(repeated),
        experiment.test,
        HeldOutPredictions(model.validation[repeated], model.test),
        0,
    )


@pytest.mark.parametrize(
    ("metric", "y_true", "reason"),
    [
        ("accuracy", [0, 1, 0, 1], "5 independent test rows, groups or times, not 4"),
        ("recall", [1] * 3 + [0] * 50, "5 test rows of the positive class for an interval, and has 3"),
        ("roc_auc", [1] * 50 + [0] * 2, "outside the majority class"),
        ("roc_auc", [1] * 50, "not defined"),
    ],
)
def test_too_few_rows_give_reason_and_no_interval(metric, y_true, reason):
    rng = np.random.default_rng(0)
    model = HeldOutPredictions(rng.random(200), rng.random(len(y_true)))
    estimate = estimate_score(
        build_scorer(metric, np.arange(200) % 2), build_scorer(metric, y_true), model, 0
    )
    assert (estimate["low"], estimate["high"]) == (None, None)
    assert reason in estimate["no_interval_reason"]


def test_extreme_tail_omits_rmse_interval_but_not_rmsle():
    experiment = coverage.run_experiment("extreme", 1_000, seed=0)
    squared, logarithmic = (
        estimate_score(
            experiment.validation.with_metric(metric),
            experiment.test.with_metric(metric),
            experiment.predictions[0],
            0,
        )
        for metric in ("rmse", "rmsle")
    )
    assert "A few extreme errors" in squared["no_interval_reason"]
    assert logarithmic["low"] < logarithmic["value"] < logarithmic["high"]


def test_interval_covers_heavy_tailed_rmse():
    """The target is Pareto with an index of 2.2, and the prediction is its mean, so the RMSE is known."""
    rng, index, covered = np.random.default_rng(0), 2.2, []
    mean, expected = 1 / (index - 1), np.sqrt(index / (index - 2)) / (index - 1)
    for seed in range(200):
        scorers = [build_scorer("rmse", rng.pareto(index, count)) for count in (110, 100)]
        estimate = estimate_score(*scorers, HeldOutPredictions(np.full(110, mean), np.full(100, mean)), seed)
        if estimate["high"] is not None:
            covered.append(estimate["low"] <= expected <= estimate["high"])
    assert len(covered) > 150
    assert np.mean(covered) > 0.75


def build_findings(source, seed):
    """Three trials whose RMSE on validation is not optimistic."""
    experiment = coverage.run_experiment(source, 100, seed)
    scorers = {"validation": experiment.validation, "test": experiment.test}
    model, baseline = map(vars, experiment.predictions)
    arrays = [baseline, {part: (model[part] + baseline[part]) / 2 for part in scorers}, model]
    optimizer = Optimizer(diagnostics.make_cube_space(2), "random", seed=seed)
    for predictions in arrays:
        optimizer.tell(optimizer.ask(), scorers["validation"].score(predictions["validation"]))
    test_values = np.array([scorers["test"].score(predictions["test"]) for predictions in arrays])
    return Findings(optimizer.history, test_values, np.full(3, np.nan), 0, scorers, arrays.__getitem__, seed)


@pytest.mark.parametrize("source", ["skewed", "dated"])
def test_gap_interval_covers_zero_without_overfitting(source):
    reports = [overfitting(build_findings(source, seed)) for seed in range(30)]
    gaps = [report["gap"] for report in reports if report["gap"]["low"] is not None]
    assert sum(gap["low"] < 0 < gap["high"] for gap in gaps) >= 25
    assert sum(report["guessing"] for report in reports) <= 5


def test_random_walk_gap_has_no_interval_or_verdict():
    report = overfitting(build_findings("drifting", 0))
    assert report["verdict"] == "unknown"
    assert "cannot be told from noise" in report["message"]
    assert (report["gap"]["low"], report["corrected"]["low"]) == (None, None)


def test_correlation_time_matches_ar1_formula():
    table = coverage.generate_table(coverage.SOURCES["dated"], 50_000, np.random.default_rng(0))
    expected = (1 + coverage.AUTOCORRELATION) / (1 - coverage.AUTOCORRELATION)
    measured = estimate_correlation_time(table["a"].to_numpy(), table["key"].to_numpy())
    assert measured == pytest.approx(expected, rel=0.15)


def test_live_analyses_match_final_report_intervals():
    findings = diagnostics.simulate_row_study("healthy", 300, 6, 0, "log_loss")
    scorers = findings.scorers["validation"], findings.scorers["test"]
    model, baseline = (
        HeldOutPredictions(**findings.load_arrays(row)) for row in (findings.recommended_row, 0)
    )
    assert overfitting(findings)["test"] == estimate_score(*scorers, model, findings.seed)
    assert assess_baseline_gain(findings)["test"] == pytest.approx(
        estimate_gain(*scorers, model, baseline, findings.seed)
    )


def test_live_analyses_give_no_interval_reason():
    findings = diagnostics.simulate_row_study("healthy", 300, 6, 0, "log_loss")
    test = findings.scorers["test"]
    findings = replace(findings, scorers=findings.scorers | {"test": replace(test, groups=test.groups % 3)})
    report = overfitting(findings)
    assert "not 3" in report["test"]["no_interval_reason"]
    assert report["gap"]["low"] is None
    gain = assess_baseline_gain(findings)
    assert (gain["verdict"], gain["test"]["low"]) == ("unknown", None)


@pytest.mark.parametrize("source", ["skewed", "grouped", "dated"])
def test_prediction_intervals_cover_new_rows(source):
    assert coverage.measure_predictions(source, 100, 15).mean() == pytest.approx(0.9, abs=0.03)


def test_random_walk_widens_prediction_intervals_and_has_no_score_interval(upload_table, run_study):
    coverages = []
    for seed in range(6):
        series = build_random_walk(seed, 900)
        table, future = upload_table(series[:700]), series[700:]
        setup = Setup("sales", workflow="neighbors", validation="time", split_by="date", folds=5)
        plan = plan_study(table.frame, table.columns, setup)
        finalization = run_study(table.frame, plan, 1, table.reading).finalization
        predictions = finalization.model.predict_table(future)
        widths = (predictions["upper"] - predictions["lower"]).to_numpy()
        assert widths[-1] > 1.2 * widths[0]
        assert "persist over time" in finalization.report["test"]["no_interval_reason"]
        assert "persist over time" in " ".join(finalization.report["summary"])
        coverages.append(future["sales"].between(predictions["lower"], predictions["upper"]).mean())
    assert np.mean(coverages) > 0.7


def test_time_split_prediction_intervals_ignore_test_targets(upload_table, run_study):
    table = upload_table(build_random_walk(0, 400))
    plan = plan_study(table.frame, table.columns, Setup("sales", workflow="linear", split_by="date"))
    shifted_frame = table.frame.copy()
    shifted_frame.loc[plan.split.test, "sales"] += 1_000
    models = [
        run_study(frame, plan, 1, table.reading).finalization.model for frame in (table.frame, shifted_frame)
    ]
    assert models[0].drift_
    pd.testing.assert_frame_equal(*(model.predict_table(table.frame) for model in models))
