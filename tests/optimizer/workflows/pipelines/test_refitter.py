"""Tests of the refit of trials on the training and validation rows."""

import numpy as np
import pandas as pd
import pytest

from optimizer.evaluation import Run
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.pipelines import refitter
from optimizer.workflows.pipelines.config import list_installed_families
from optimizer.workflows.pipelines.fitting import PreprocessedRows
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup

NOISE_STD = 200


@pytest.fixture(scope="module")
def low_noise_table(upload_table):
    """Eight strongly correlated columns explain all but a ten-thousandth of the target's variance."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 1)) + 0.1 * rng.normal(size=(600, 8))
    y = x @ rng.normal(0, 30_000, 8) + rng.normal(0, NOISE_STD, 600)
    return upload_table(pd.DataFrame(x, columns=list("abcdefgh")).assign(y=y))


def break_refits(monkeypatch, row_count, failure):
    """Make each fit on all `row_count` rows learn shuffled targets, or diverge."""
    fit_staged = refitter.fit_staged

    def fit_with_failure(config, preprocessor, train, *args, **kwargs):
        if len(train.y_true) == row_count:
            if failure == "diverged":
                raise ValueError("Solver produced non-finite parameter weights.")
            train = PreprocessedRows(
                train.x, np.random.default_rng(0).permutation(train.y_true), train.weights
            )
        return fit_staged(config, preprocessor, train, *args, **kwargs)

    monkeypatch.setattr(refitter, "fit_staged", fit_with_failure)


@pytest.mark.parametrize("scaling", ["standard", "piecewise"])
def test_lasso_converges_on_low_noise_table(low_noise_table, scaling):
    plan = plan_study(low_noise_table.frame, low_noise_table.columns, Setup("y", workflow="linear", folds=2))
    params = {"penalty": "l1", "regularization": 0.01, "scaling": scaling}
    result = evaluator(low_noise_table.frame, plan.task, plan.split).evaluate(Run(params))
    assert result.value < 1.5 * NOISE_STD


@pytest.mark.parametrize(
    ("family", "target", "failure"),
    [(family, "spend", "shuffled") for family in list_installed_families()]
    + [("linear", "left", "shuffled"), ("mlp", "left", "diverged")],
)
def test_worse_refit_is_replaced_by_fold_fit(
    table, plan_customers, run_study, monkeypatch, family, target, failure
):
    plan = plan_customers(target, workflow=family, metric="mae" if target == "spend" else "log_loss")
    break_refits(monkeypatch, len(plan.split.rows), failure)
    report = run_study(table.frame, plan, 1).finalization.report
    assert report["rejected_refits"] == [0]
    assert report["refit_rows"] < len(plan.split.rows)
    assert report["test"]["value"] < 1.3 * report["single"]["test"]
    assert "The refit of trial 0 was clearly worse" in report["summary"][1]


def test_good_refit_uses_all_rows(low_noise_table, run_study):
    plan = plan_study(low_noise_table.frame, low_noise_table.columns, Setup("y", workflow="linear", folds=2))
    report = run_study(low_noise_table.frame, plan, 4).finalization.report
    assert (report["rejected_refits"], report["refit_rows"]) == ([], len(plan.split.rows))
