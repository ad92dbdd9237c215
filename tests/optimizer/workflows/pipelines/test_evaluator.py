"""Tests of the evaluation of pipeline configurations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from optimizer import Space
from optimizer.evaluation import Run
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.pipelines import preprocessing
from optimizer.workflows.pipelines.config import list_installed_families, load_family
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.scoring.scorer import build_stored_scorers
from optimizer.workflows.task import Setup
from tests.support.seeds import median_over_seeds

ALL_FEATURES = ["size", "age", "plan", "joined", "comment"]


def limit_iterations(workflow, params, iteration_count=8):
    key = load_family(workflow).iteration_parameter
    return params | {key: iteration_count} if key else params


@pytest.mark.parametrize("target", ["left", "tier", "spend"])
@pytest.mark.parametrize("workflow", list_installed_families())
def test_sampled_configurations_evaluate_to_finite_scores(table, plan_customers, workflow, target):
    plan = plan_customers(target, workflow=workflow, features=ALL_FEATURES, validation="holdout")
    space, trial_evaluator = Space(plan.space), evaluator(table.frame, plan.task, plan.split)
    rng = np.random.default_rng(list(f"{workflow}{target}".encode()))
    for point in space.sample(rng, 4):
        result = trial_evaluator.evaluate(Run(limit_iterations(workflow, space.decode(point))))
        assert np.isfinite([result.value, result.test_value, result.train_value, result.noise]).all()
        assert all(result.metrics[name] > 0 for name in ("fit_seconds", "predict_seconds", "model_bytes"))


@pytest.fixture(scope="module")
def learnable_table(upload_table):
    """The best possible R2 is 0.92 and the best ROC AUC 0.98. A constant model gives 0 and 0.5."""
    rng, row_count = np.random.default_rng(0), 400
    size, tier = rng.uniform(-2, 2, row_count), rng.choice(["basic", "plus", "pro"], row_count)
    amount = size + 1.5 * (tier == "pro") + rng.normal(0, 0.4, row_count)
    label = np.where(amount > 0.5, "yes", "no")
    return upload_table(pd.DataFrame({"size": size, "tier": tier, "amount": amount, "label": label}))


@pytest.mark.parametrize(("target", "metric", "minimum"), [("label", "roc_auc", 0.8), ("amount", "r2", 0.6)])
@pytest.mark.parametrize("workflow", list_installed_families())
def test_family_learns_and_stored_predictions_match_scores(
    learnable_table, workflow, target, metric, minimum
):
    table = learnable_table
    setup = Setup(target, workflow=workflow, metric=metric, features=["size", "tier"], folds=2, repeats=1)
    plan = plan_study(table.frame, table.columns, setup)
    result = evaluator(table.frame, plan.task, plan.split).evaluate(
        Run(limit_iterations(workflow, plan.baseline, 60))
    )
    assert result.value > minimum
    assert len(result.folds) == 2
    for part, scorer in build_stored_scorers(table.frame, plan.task, plan.split).items():
        [score] = scorer.compute_scores(result.arrays[part], np.ones((1, scorer.group_count)))
        assert score == pytest.approx(result.value if part == "validation" else result.test_value)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"workflow": "linear", "folds": 3}, [1, 2, 3]),
        ({"workflow": "linear", "validation": "holdout"}, [1, 4]),
        *(
            ({"workflow": name, "validation": "holdout"}, [1, 2, 4, 8])
            for name in list_installed_families()
            if load_family(name).iteration_parameter
        ),
    ],
)
def test_trial_reports_intermediate_values_and_stops_when_discarded(upload_table, options, steps):
    x = np.random.default_rng(0).normal(size=(3_200, 2))
    table = upload_table(pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x.sum(axis=1)}))
    plan = plan_study(table.frame, table.columns, Setup("y", **options))
    trial_evaluator = evaluator(table.frame, plan.task, plan.split)
    params = limit_iterations(
        options["workflow"], {"regularization": 300.0} if options["workflow"] == "linear" else {}
    )
    full_curve, discarded_curve = [], []
    result = trial_evaluator.evaluate(Run(params, lambda *report: full_curve.append(report)))
    discarded = trial_evaluator.evaluate(Run(params, lambda *report: discarded_curve.append(report) or True))

    assert [step for step, _ in full_curve] == steps
    assert steps[-1] == plan.search["max_steps"]
    assert full_curve[-1][1] == result.value
    assert "folds" in options or full_curve[0][1] > result.value
    assert discarded_curve == full_curve[:1] == [(1, discarded.value)]


def test_trial_is_reproducible_and_replicate_differs(table, plan_customers):
    plan = plan_customers("spend", workflow="extra_trees")
    values = [
        evaluator(table.frame, plan.task, plan.split).evaluate(Run({"trees": 5}, replicate=replicate)).value
        for replicate in (0, 0, 1)
    ]
    assert values[0] == values[1] != values[2]


def test_preprocessing_is_not_fitted_on_validation_rows(upload_table):
    """Selection or target encoding fitted before the split would find a signal in this noise."""

    def measure_auc(seed):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(200, 300))).add_prefix("x")
        table = upload_table(
            frame.assign(code=rng.integers(90, size=200).astype(str) + "c", y=rng.choice(["a", "b"], 200))
        )
        plan = plan_study(
            table.frame, table.columns, Setup("y", metric="roc_auc", workflow="linear", repeats=1)
        )
        assert "code" in plan.task.features
        params = {"encoding": "target", "reduction": "selection", "kept_share": 0.05}
        return evaluator(table.frame, plan.task, plan.split).evaluate(Run(params)).value

    assert median_over_seeds(measure_auc, 3) < 0.62


def test_sample_weights_affect_fit_and_score(upload_table):
    rng = np.random.default_rng(0)
    x, is_heavy = rng.normal(size=200), rng.random(200) < 0.5
    table = upload_table(
        pd.DataFrame({"x": x, "w": np.where(is_heavy, 1, 1e-4), "y": np.where(is_heavy, x, -x)})
    )
    scores = []
    for weight in (None, "w"):
        plan = plan_study(
            table.frame,
            table.columns,
            Setup("y", metric="r2", workflow="linear", features=["x"], weight=weight),
        )
        scores.append(evaluator(table.frame, plan.task, plan.split).evaluate(Run({})).value)
    assert scores[0] < 0.1 < 0.95 < scores[1]


def test_text_and_date_features_are_used(upload_table, customers):
    is_weekend, is_angry = customers["joined"].dt.day_of_week > 4, customers["comment"].str.endswith("angry")
    table = upload_table(customers[["joined", "comment"]].assign(y=is_weekend * 1.0 + is_angry * 1.1))
    plan = plan_study(
        table.frame, table.columns, Setup("y", metric="r2", workflow="gradient_boosting", folds=2, repeats=1)
    )
    assert evaluator(table.frame, plan.task, plan.split).evaluate(Run({"min_leaf_rows": 5})).value > 0.9


def test_batched_preprocessing_gives_similar_score(table, plan_customers, monkeypatch):
    plan = plan_customers("left", workflow="linear")
    unbatched = evaluator(table.frame, plan.task, plan.split).evaluate(Run({}))
    monkeypatch.setattr(preprocessing, "BATCH_ROW_COUNT", 40)
    assert evaluator(table.frame, plan.task, plan.split).evaluate(Run({})).value == pytest.approx(
        unbatched.value, rel=0.03
    )


def test_stored_predictions_are_bounded(table, plan_customers, monkeypatch):
    monkeypatch.setattr("optimizer.workflows.scoring.scorer.MAX_STORED_VALUES", 300)
    plan = plan_customers("tier", workflow="linear")
    result = evaluator(table.frame, plan.task, plan.split).evaluate(Run({}))
    scorer = build_stored_scorers(table.frame, plan.task, plan.split)["validation"]
    assert result.arrays["validation"].shape == (100, 3)
    assert scorer.score(result.arrays["validation"]) == pytest.approx(result.value, abs=3 * result.noise)


def test_time_budget_limits_iterations(table, plan_customers, capsys):
    plan = plan_customers("spend", workflow="extra_trees")
    evaluator(table.frame, replace(plan.task, seconds=0.5), plan.split).evaluate(Run({"trees": 100_000}))
    assert "trees is cut to" in capsys.readouterr().out
