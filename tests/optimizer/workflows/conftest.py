"""Fixtures shared by the workflow tests: a customer table, its plans, and a study runner."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest

from optimizer import Optimizer, Space, State
from optimizer.evaluation import Run
from optimizer.tables.reader import read_table
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.finalization.finalize import finalize_study
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup


@pytest.fixture(scope="session")
def upload_table(tmp_path_factory):
    """Return a function that writes a frame to CSV and reads it back as a `Table`."""

    def upload_table(frame):
        path = tmp_path_factory.mktemp("table") / "table.csv"
        frame.to_csv(path, index=False)
        return read_table(path)

    return upload_table


@pytest.fixture(scope="session")
def customers():
    """A frame with every column type, missing values, and binary, multiclass and regression targets."""
    rng, row_count = np.random.default_rng(0), 240
    size, age = rng.normal(size=row_count).round(3), rng.uniform(18, 80, row_count).round(1)
    subscription = rng.choice(["basic", "plus", "pro"], row_count)
    mood = rng.choice(["happy", "angry"], row_count)
    words = ["the", "service", "was", "really", "quite", "slow", "fine", "today", "again", "with", "staff"]
    signal = 1.5 * size + (subscription == "pro") + (mood == "angry") + rng.normal(0, 0.5, row_count)
    return pd.DataFrame(
        {
            "size": size,
            "age": np.where(rng.random(row_count) < 0.1, np.nan, age),
            "plan": np.where(rng.random(row_count) < 0.05, None, subscription),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, row_count), "D"),
            "comment": [" ".join([*rng.choice(words, 7), word]) for word in mood],
            "left": np.where(signal > 2, "yes", "no"),
            "tier": np.array(["low", "mid", "top"])[np.digitize(signal, [0, 1.5])],
            "spend": np.exp(signal / 2).round(3),
        }
    )


@pytest.fixture(scope="session")
def table(upload_table, customers):
    return upload_table(customers)


@pytest.fixture(scope="session")
def plan_customers(table):
    """Return a function that plans a small study of the customer table."""

    def plan_customers(target, **options):
        options = {"features": ["size", "age", "plan"], "folds": 2, "repeats": 1} | options
        return plan_study(table.frame, table.columns, Setup(target, **options))

    return plan_customers


@dataclass
class FinishedStudy:
    trials: list
    evaluations: dict
    finalization: object


@pytest.fixture(scope="session")
def run_study():
    """Return a function that runs and finalizes a planned study in this process."""

    def run_study(frame, plan, trial_count, reading=None, seconds=None):
        task, space = plan.task, Space.from_dict(plan.space, plan.constraints)
        optimizer = Optimizer(space, "auto", task.direction, trial_count, task.seed, **plan.search)
        trial_evaluator, evaluations = evaluator(frame, task, plan.split), {}
        for _ in range(trial_count):
            trial = optimizer.ask()
            result = trial_evaluator.evaluate(Run(trial.params, partial(optimizer.report, trial)))
            if optimizer.history.get_trial(trial.number).state == State.RUNNING:
                optimizer.tell(trial, result.value, noise=result.noise)
                evaluations[trial.number] = result
        finalization = finalize_study(
            frame,
            task,
            plan.split,
            optimizer.trials,
            lambda number: evaluations[number].arrays,
            recommended=optimizer.best.number,
            seconds=seconds,
            threads=1,
            reading=reading,
        )
        return FinishedStudy(optimizer.trials, evaluations, finalization)

    return run_study


@pytest.fixture(scope="session")
def classification_study(table, plan_customers, run_study):
    """The plan and the finished study of a binary target, with every column type as a feature."""
    plan = plan_customers(
        "left", metric="f1", positive="no", features=["size", "age", "plan", "joined", "comment"]
    )
    return plan, run_study(table.frame, plan, 3, table.reading)
