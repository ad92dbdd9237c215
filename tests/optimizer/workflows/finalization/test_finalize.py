"""Tests of the finalization of pipeline studies."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from optimizer import State, Trial
from optimizer.workflows.finalization.finalize import estimate_finalization_seconds, finalize_study
from optimizer.workflows.pipelines import finalization, refitter


@pytest.fixture(scope="module")
def regression_study(table, plan_customers, run_study):
    """A study whose ensemble beats its best single model on validation. About half the seeds give one."""
    for seed in range(12):
        plan = plan_customers("spend", features=["size", "plan", "comment"], trials=10, seed=seed)
        study = run_study(table.frame, plan, 6, table.reading)
        report = study.finalization.report
        if report["ensemble"] and report["ensemble"]["validation"] < report["single"]["validation"]:
            return plan, study
    pytest.fail("No seed gave an ensemble that beats the best single model.")


def drop_test_scores(report):
    parts = {
        name: report[name] and report[name] | {"test": None} for name in ("baseline", "single", "ensemble")
    }
    return parts | {name: report[name] for name in ("recommended", "reason", "threshold")}


@pytest.mark.parametrize(("target", "metric"), [("left", "f1"), ("spend", "rmse")])
def test_permuted_test_labels_change_only_test_scores(table, plan_customers, run_study, target, metric):
    plan = plan_customers(target, metric=metric, trials=7)
    permuted_frame, rows = table.frame.copy(), plan.split.test
    permuted_frame.loc[rows, target] = np.random.default_rng(0).permutation(permuted_frame.loc[rows, target])
    original, permuted = (run_study(frame, plan, 7) for frame in (table.frame, permuted_frame))

    for trial, other in zip(original.trials, permuted.trials, strict=True):
        assert (trial.params, trial.values, trial.curve) == (other.params, other.values, other.curve)
    assert drop_test_scores(original.finalization.report) == drop_test_scores(permuted.finalization.report)
    pd.testing.assert_frame_equal(
        *(study.finalization.model.predict_table(table.frame) for study in (original, permuted))
    )
    assert original.finalization.report["test"] != permuted.finalization.report["test"]


def test_report_matches_final_classifier(table, classification_study):
    plan, study = classification_study
    model = study.finalization.model
    report = json.loads(json.dumps(study.finalization.report, allow_nan=False))
    test = table.frame.iloc[plan.split.test]
    predictions, probabilities = model.predict(test), model.predict_proba(test)

    assert model.classes_.tolist() == ["no", "yes"]
    assert report["test"]["value"] == pytest.approx(
        metrics.f1_score(test["left"], predictions, pos_label="no")
    )
    assert report["test"]["low"] < report["test"]["value"] <= report["test"]["high"]
    assert report["scores"]["log_loss"] == pytest.approx(metrics.log_loss(test["left"], probabilities))
    assert report["confusion"]["counts"] == metrics.confusion_matrix(test["left"], predictions).tolist()
    assert ((predictions == "no") == (probabilities[:, 0] > report["threshold"]["value"])).all()
    assert report["gain"]["value"] == pytest.approx(report["test"]["value"] - report["gain"]["baseline"])
    assert report["baseline"]["validation"] == pytest.approx(study.evaluations[0].value)
    assert report["refit_rows"] == len(plan.split.rows)
    assert "scikit-learn" in report["versions"]


def test_ensemble_with_best_validation_score_is_recommended_with_intervals(table, regression_study):
    plan, study = regression_study
    report, test = study.finalization.report, table.frame.iloc[plan.split.test]
    assert report["recommended"] == "ensemble"
    assert report["single"]["validation"] <= report["baseline"]["validation"]
    assert sum(member["weight"] for member in report["ensemble"]["members"]) == pytest.approx(1)
    predictions = study.finalization.model.predict_table(test)
    assert report["test"]["value"] == pytest.approx(
        metrics.root_mean_squared_error(test["spend"], predictions["prediction"])
    )
    assert report["gain"]["value"] == pytest.approx(report["gain"]["baseline"] - report["test"]["value"])
    assert test["spend"].between(predictions["lower"], predictions["upper"]).mean() > 0.75


def finalize_again(table, regression_study, task_changes=None, load_arrays=None, **options):
    plan, study = regression_study
    options = {"recommended": study.finalization.report["single"]["members"][0]["number"]} | options
    load_arrays = load_arrays or (lambda number: study.evaluations[number].arrays)
    return finalize_study(
        table.frame,
        replace(plan.task, **task_changes or {}),
        plan.split,
        study.trials,
        load_arrays,
        **options,
    ).report


def test_limits_and_additional_objectives_rule_out_ensemble(table, regression_study):
    assert (
        finalize_again(table, regression_study, {"objectives": ("model_bytes",)})["recommended"] == "single"
    )
    assert finalize_again(table, regression_study, {"limits": {"model_bytes": 100}})["ensemble"] is None


def test_finalization_reevaluates_trial_without_stored_arrays(table, regression_study):
    report = finalize_again(table, regression_study, load_arrays=lambda number: None)
    assert report["single"] == regression_study[1].finalization.report["single"]
    assert (report["recommended"], report["gain"]) == ("single", None)


def test_exhausted_budget_refits_on_sample(table, regression_study, monkeypatch):
    monkeypatch.setattr(finalization, "GRACE_SECONDS", 1e-9)
    monkeypatch.setattr(refitter, "MIN_REFIT_ROWS", 100)
    report = finalize_again(table, regression_study, seconds=0)
    assert (report["recommended"], report["refit_rows"]) == ("single", 100)
    assert not report["gain"]["refitted"]
    assert "a sample of 100 of the 204 rows" in report["summary"][1]


def test_lazy_encoding_gives_same_model(table, regression_study, run_study, monkeypatch):
    monkeypatch.setattr("optimizer.workflows.columns.MAX_CACHED_CELLS", 0)
    plan, study = regression_study
    report = run_study(table.frame, plan, 6, table.reading).finalization.report
    assert report["test"] == study.finalization.report["test"]


def test_finalization_reserve_grows_with_trial_time_and_is_capped(plan_customers):
    task = plan_customers("spend", seconds=60).task
    reserves = [
        estimate_finalization_seconds(task, [Trial(0, {}, State.COMPLETE, (1.0,), seconds=seconds)])
        for seconds in (1, 9, 900)
    ]
    assert 0 < estimate_finalization_seconds(task, []) < reserves[0] < reserves[1] < reserves[2] < 30
