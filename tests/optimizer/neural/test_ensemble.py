"""Tests of the deep ensemble's uncertainty and of the final model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from optimizer import State, Trial
from optimizer.evaluation import Run
from optimizer.neural.uncertainty import combine_predictions
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.finalization.finalize import finalize_study
from tests.support.seeds import median_over_seeds

pytest.importorskip("torch")


def train_and_finalize(table, plan, configurations, epochs, frame=None, **options):
    frame = table.frame if frame is None else frame
    trial_evaluator, trials, arrays = evaluator(frame, plan.task, plan.split), [], {}
    for number, params in enumerate(configurations):
        result = trial_evaluator.evaluate(Run(params := params | {"epochs": epochs}))
        trials.append(Trial(number, params, State.COMPLETE, (result.value,), seconds=0.1))
        arrays[number] = result.arrays
    best_number = min(trials, key=lambda trial: plan.task.sign * trial.values[0]).number
    options |= {"recommended": best_number, "reading": table.reading}
    return finalize_study(frame, plan.task, plan.split, trials, arrays.get, **options)


def make_heteroscedastic_frame(row_count, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, row_count)
    return pd.DataFrame({"x": x, "y": 1e6 + 2 * np.sin(x) + rng.normal(0, 0.1 + 0.1 * x)})


@pytest.fixture(scope="module")
def regression_study(plan_upload):
    table, plan = plan_upload(make_heteroscedastic_frame(1_500, 0), "y")
    return table, plan, train_and_finalize(table, plan, plan.search["first"], 20)


def test_uncertainty_decomposes_by_total_variance_and_entropy():
    distribution = combine_predictions(
        [(0.75, np.array([[0.0, 1.0]])), (0.25, np.array([[4.0, 3.0]]))], is_classification=False
    )
    assert (distribution.prediction, distribution.aleatoric, distribution.epistemic) == (1, 3, 3)
    distribution = combine_predictions(
        [(0.5, np.array([0.0, 0.5])), (0.5, np.array([1.0, 0.5]))], is_classification=True
    )
    assert distribution.aleatoric == pytest.approx([0, np.log(2)])
    assert distribution.epistemic == pytest.approx([np.log(2), 0])


def test_intervals_track_noise_and_epistemic_uncertainty_grows_out_of_range(plan_upload, regression_study):
    new_rows = make_heteroscedastic_frame(4_000, 100)

    def train_with_seed(seed):
        table, plan = plan_upload(make_heteroscedastic_frame(1_500, seed), "y")
        return train_and_finalize(table, plan, plan.search["first"], 20)

    def measure_uncertainty(seed):
        model = (train_with_seed(seed) if seed else regression_study[2]).model
        predictions, extrapolated = (
            model.predict_table(new_rows),
            model.predict_table(pd.DataFrame({"x": [-4, 10]})),
        )
        return (
            np.sqrt(
                ((predictions.prediction - new_rows.y) ** 2).mean() / ((0.1 + 0.1 * new_rows.x) ** 2).mean()
            ),
            new_rows.y.between(predictions.lower, predictions.upper).mean(),
            np.corrcoef(predictions.upper - predictions.lower, new_rows.x)[0, 1],
            extrapolated.epistemic.min() / predictions.epistemic.mean(),
        )

    error_to_noise, coverage, width_correlation, epistemic_ratio = median_over_seeds(measure_uncertainty, 3)
    assert error_to_noise < 1.15
    assert 0.84 < coverage < 0.96
    assert width_correlation > 0.85
    assert epistemic_ratio > 3


def test_pickled_ensemble_predicts_with_uncertainty(regression_study):
    model, new_rows = pickle.loads(pickle.dumps(regression_study[2].model)), make_heteroscedastic_frame(50, 1)
    assert model.predict_table(new_rows).prediction.tolist() == model.predict(new_rows).tolist()
    assert list(model.predict_table(new_rows[:0])) == [
        "prediction",
        "lower",
        "upper",
        "aleatoric",
        "epistemic",
    ]


def test_final_model_matches_report_and_pickles_no_tensors(regression_study):
    table, plan, finalization = regression_study
    report, test = finalization.report, table.frame.iloc[plan.split.test]
    predictions = finalization.model.predict_table(test)
    loss = -stats.norm.logpdf(
        test.y, predictions.prediction, np.hypot(predictions.aleatoric, predictions.epistemic)
    ).mean()
    assert report["recommended"] == "ensemble"
    assert loss == pytest.approx(report["ensemble"]["likelihood_loss"]["test"], abs=1e-4)
    assert report["test"]["value"] == pytest.approx(report["ensemble"]["test"], rel=1e-4)
    assert b"torch._" not in pickle.dumps(finalization.model)


def test_model_does_not_depend_on_test_rows(regression_study):
    table, plan, original = regression_study
    frame = table.frame.copy()
    frame.iloc[plan.split.test] = frame.iloc[plan.split.test].to_numpy()[::-1] * [3, 1]
    permuted, new_rows = (
        train_and_finalize(table, plan, plan.search["first"], 20, frame),
        make_heteroscedastic_frame(50, 2),
    )
    pd.testing.assert_frame_equal(
        permuted.model.predict_table(new_rows), original.model.predict_table(new_rows)
    )
    assert permuted.report["test"]["value"] > 2 * original.report["test"]["value"]


def test_single_trial_gives_ensemble_unless_time_or_size_is_limited(plan_upload):
    table, plan = plan_upload(make_heteroscedastic_frame(200, 0), "y")
    assert len(train_and_finalize(table, plan, [{}], 2).report["ensemble"]["members"]) > 1
    assert train_and_finalize(table, plan, [{}], 2, seconds=0).report["recommended"] == "single"
    table, plan = plan_upload(make_heteroscedastic_frame(200, 0), "y", limits={"model_bytes": 200_000})
    assert train_and_finalize(table, plan, [{}], 2).report["recommended"] == "single"


def test_cross_validated_classifier_accepts_original_columns_and_new_categories(plan_upload, mixed_frame):
    table, plan = plan_upload(
        mixed_frame, "churn", validation=None, metric="f1", features=["tenure", "plan", "joined"]
    )
    model = train_and_finalize(table, plan, [{}], 10).model
    assert {member.fold for member in model.predictor.members} == {0, 1, 2}
    rows = pd.DataFrame({"tenure": [1, 59, np.nan], "plan": ["basic", "pro", "new"], "joined": "2021-01-01"})
    predictions = model.predict_table(rows)
    assert predictions.prediction[:2].tolist() == model.predict(rows)[:2].tolist() == ["yes", "no"]
    assert predictions[["probability_no", "probability_yes"]].to_numpy() == pytest.approx(
        model.predict_proba(rows)
    )
    assert (predictions.aleatoric + predictions.epistemic).between(0, np.log(2)).all()


def test_intervals_widen_with_the_horizon_of_a_drifting_series(plan_upload):
    rng = np.random.default_rng(0)
    series = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=600), "x": rng.normal(size=600)})
    series["y"] = series["x"] + rng.normal(size=600).cumsum()
    table, plan = plan_upload(series, "y", validation="time", split_by="date", folds=3)
    finalization = train_and_finalize(table, plan, [plan.baseline], 3, seconds=0)
    assert finalization.report["errors_drift"]
    assert "persist over time" in finalization.report["test"]["no_interval_reason"]

    widened = finalization.model.predict_table(series[-20:])
    finalization.model.drift_ = None
    unwidened = finalization.model.predict_table(series[-20:])
    assert ((widened["lower"] < unwidened["lower"]) & (widened["upper"] > unwidened["upper"])).all()
