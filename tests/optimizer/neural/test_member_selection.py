"""Tests of the selection of a deep ensemble's members."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from optimizer.evaluation import Run
from optimizer.trials import State, Trial
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.finalization.finalize import finalize_study
from optimizer.workflows.scoring.scorer import RowScorer

pytest.importorskip("torch")

from optimizer.neural.member_selection import NetworkCandidate, select_network_ensemble


@pytest.fixture(scope="module")
def regression_task(plan_upload):
    x = np.random.default_rng(0).uniform(0, 6, 300)
    return plan_upload(pd.DataFrame({"x": x, "y": np.sin(x)}), "y")[1].task


def test_configuration_with_failed_replicate_is_excluded(plan_upload):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 300)
    table, plan = plan_upload(pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.1, len(x))}), "y")
    # Equal predictions under two configurations, so that both are as good as the best.
    evaluation = evaluator(table.frame, plan.task, plan.split).evaluate(Run({"epochs": 3}))
    trials = [Trial(number, {"epochs": 3 + number}, State.COMPLETE, (evaluation.value,)) for number in (0, 1)]
    arrays = dict.fromkeys((0, 1), evaluation.arrays)

    def get_member_numbers(trials):
        options = {"recommended": 0, "reading": table.reading, "seconds": 0}
        report = finalize_study(table.frame, plan.task, plan.split, trials, arrays.get, **options).report
        return {member["number"] for member in report[report["recommended"]]["members"]}

    failed_rerun = Trial(2, trials[1].params, State.FAILED, replicate=1)
    assert 1 in get_member_numbers(trials)
    assert get_member_numbers([*trials, failed_rerun]) == {0}


def test_members_are_selected_by_likelihood(regression_task):

    rng, noise = np.random.default_rng(0), np.geomspace(0.05, 3, 2_000)
    scorer = RowScorer("rmse", rng.normal(0, noise), np.ones(2_000), np.arange(2_000))

    def make_candidate(number, error_std, stds):
        arrays = {"validation": rng.normal(0, error_std, 2_000), "validation_deviations": stds}
        return NetworkCandidate(Trial(number, {}), arrays | {"measures": np.zeros(3)})

    homoscedastic, heteroscedastic = (
        make_candidate(0, 0, np.ones(2_000)),
        [make_candidate(1, 0.05, noise), make_candidate(2, 0.05, noise)],
    )
    ensemble = select_network_ensemble(
        [homoscedastic, *heteroscedastic], [homoscedastic], regression_task, scorer
    )
    assert {member.trial.number for _, member in ensemble.members} == {1, 2}


def test_tied_networks_all_get_weight(regression_task):

    rng = np.random.default_rng(0)
    scorer = RowScorer("rmse", rng.normal(size=200), np.ones(200), np.arange(200))

    def make_candidate(number, offset):
        arrays = {"validation": np.full(200, scorer.y_true.mean() + offset), "measures": np.zeros(3)}
        return NetworkCandidate(Trial(number, {}), arrays | {"validation_deviations": np.ones(200)})

    candidates = [make_candidate(number, offset) for number, offset in enumerate((0, 3, 0.15, 0.2, 0.25))]
    ensemble = select_network_ensemble(candidates, [], regression_task, scorer)
    assert {member.trial.number for _, member in ensemble.members} == {0, 2, 3, 4}


def test_other_activations_get_weight_when_few_rows_dominate_loss(regression_task):

    y_true = np.arange(200) % 2
    scorer = RowScorer("log_loss", y_true, np.ones(200), np.arange(200))

    def make_candidate(number, activation, first_row_error):
        errors = np.where(np.arange(200) == 0, first_row_error, 1e-4)
        arrays = {
            "validation": np.abs(y_true - errors),
            "learned": np.array([0.5, 1]),
            "measures": np.zeros(3),
        }
        return NetworkCandidate(Trial(number, {"activation": activation}), arrays)

    best, same_activation, other_activation = (
        make_candidate(0, "relu", 0.1),
        make_candidate(1, "relu", 0.2),
        make_candidate(2, "tanh", 0.3),
    )
    task = replace(regression_task, kind="classification", metric="log_loss", classes=(0, 1))
    weights = {
        member.trial.number: weight
        for weight, member in select_network_ensemble(
            [best, same_activation, other_activation], [], task, scorer
        ).members
    }
    assert weights.keys() == {0, 2}
    assert weights[2] > 0.25
