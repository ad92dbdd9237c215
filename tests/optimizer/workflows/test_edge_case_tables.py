"""Every accepted plan produces a model, including for tiny tables, empty columns and rare classes."""

import json

import numpy as np
import pandas as pd
import pytest

from optimizer import InputError, Space, State, Trial
from optimizer.catalog.learning import METRICS
from optimizer.evaluation import Run
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.finalization.finalize import finalize_study
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup

ITERATION_LIMITS = {"trees": 4, "iterations": 8, "epochs": 4}


def make_edge_case_table(rng, row_count):
    is_first = np.arange(row_count) == 0
    return pd.DataFrame(
        {
            "plain": rng.normal(size=row_count),
            "huge": rng.normal(size=row_count) * 1e200,
            "almost_empty": np.where(np.arange(row_count) < 2, np.arange(row_count) + 0.5, np.nan),
            "almost_constant": is_first * 1.0,
            "rare_level": np.where(is_first, "odd", "usual"),
            "high_cardinality": [f"kind {number}" for number in rng.integers(row_count // 2, size=row_count)],
            "date": pd.Series(
                pd.Timestamp("2021") + pd.to_timedelta(rng.integers(9, size=row_count), "D")
            ).mask(is_first),
            "note": [" ".join(rng.choice(list("abcdefgh"), 9)) * (row % 3 > 0) for row in range(row_count)],
            "group": rng.integers(8, size=row_count),
            "weight": rng.integers(5, size=row_count),
            "binary": np.where(np.arange(row_count) < 3, "rare", "usual"),
            "multiclass": np.arange(row_count) % 3,
            "amount": np.exp(rng.normal(size=row_count) * 3) * 10.0 ** rng.integers(-9, 9),
        }
    )


@pytest.mark.parametrize("seed", range(30))
def test_plan_is_rejected_or_produces_model(upload_table, seed):
    rng = np.random.default_rng(seed)

    def choose(*choices):
        return choices[rng.integers(len(choices))]

    table = upload_table(make_edge_case_table(rng, choose(10, 14, 30, 80)))
    target = choose("binary", "multiclass", "amount")
    kind = "regression" if target == "amount" else "classification"
    setup = Setup(
        target,
        metric=choose(*(name for name in METRICS if METRICS[name].task == kind)),
        features=rng.choice(table.frame.columns[:8], choose(1, 2, 8), replace=False).tolist(),
        folds=choose(1, 2, 3),
        repeats=1,
        split_by=choose(None, None, "group", "date"),
        weight=choose(None, "weight"),
        seed=seed,
    )
    try:
        plan = plan_study(table.frame, table.columns, setup)
    except InputError:
        return
    space, trial_evaluator = Space(plan.space), evaluator(table.frame, plan.task, plan.split)
    trials, arrays = [], []
    for number, params in enumerate([plan.baseline, *map(space.decode, space.sample(rng, 4))]):
        params = {name: ITERATION_LIMITS.get(name.split(".")[-1], value) for name, value in params.items()}
        result = trial_evaluator.evaluate(Run(params))
        assert np.isfinite(result.value)
        trials.append(Trial(number, params, State.COMPLETE, (result.value,)))
        arrays.append(result.arrays)
    best_number = min(trials, key=lambda trial: plan.task.sign * trial.value).number
    finalization = finalize_study(
        table.frame, plan.task, plan.split, trials, arrays.__getitem__, recommended=best_number
    )
    json.dumps(finalization.report, allow_nan=False)
    assert finalization.model.predict_table(table.frame).notna().all(axis=None)
