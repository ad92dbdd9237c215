"""Tests that every analysis returns deterministic JSON of bounded size for edge-case studies."""

import json
from dataclasses import replace

import numpy as np
import pytest

from optimizer import Space
from optimizer.analysis.importance import importance
from optimizer.analysis.outlook import outlook
from optimizer.analysis.overfitting import overfitting
from optimizer.analysis.slices import contour, slice_of
from optimizer.trials import State

SPEC = {
    "model": {"type": "categorical", "choices": ["svm", "mlp", None]},
    "rate": {"type": "float", "low": 1e-4, "high": 1, "log": True},
    "layers": {"type": "int", "low": 1, "high": 4, "when": {"model": ["mlp", None]}},
    "units": {"type": "int", "low": 16, "high": 512, "step": 16, "when": {"layers": {"min": 2}}},
    "batch": {"type": "ordinal", "choices": [32, 64, 128]},
    "fixed": {"type": "float", "low": 1, "high": 1},
}


def compute_loss(params):
    return (np.log10(params["rate"]) + 2) ** 2 + params.get("layers", 0) / 2


def replace_value(compute_value):
    return lambda trial: replace(trial, values=(float(compute_value(trial)),))


def replace_odd_trials(**changes):
    return lambda trial: replace(trial, **changes) if trial.number % 2 else trial


STUDIES = {
    "empty": (0, None),
    "one trial": (1, None),
    "two trials": (2, None),
    "conditional": (30, None),
    "large": (4_000, replace_value(lambda trial: -trial.number / 7)),
    "all failed": (12, lambda trial: replace(trial, state=State.FAILED, values=())),
    "all running": (12, lambda trial: replace(trial, state=State.RUNNING, values=())),
    "all discarded": (12, lambda trial: replace(trial, state=State.DISCARDED)),
    "all infeasible": (20, lambda trial: replace(trial, violations=(1.0,))),
    "half discarded": (30, lambda t: replace_odd_trials(state=State.DISCARDED, curve=((1, t.value),))(t)),
    "half excluded": (30, replace_odd_trials(state=State.EXCLUDED)),
    "constant": (20, replace_value(lambda trial: 0)),
    "plateau": (40, replace_value(lambda trial: trial.value < 0.7)),
    "huge": (20, replace_value(lambda trial: 1e299 * trial.value)),
    "tiny": (20, replace_value(lambda trial: 1e-300 * trial.value)),
    "repeats": (20, lambda t: replace(t, params=Space(SPEC).default_params(), replicate=t.number)),
    "older space": (30, lambda t: replace(t, params={"rate": 3 * t.params["rate"], "gone": 1})),
    "numbers falling": (30, lambda trial: replace(trial, number=2 * (29 - trial.number))),
}


def run_analyses(findings):
    slice_reports = [slice_of(findings, name) for name in ("model", "units", "fixed")]
    return [
        importance(findings),
        overfitting(findings),
        outlook(findings),
        contour(findings, "layers", "units"),
        *slice_reports,
    ]


def has_only_json_types(value):
    if isinstance(value, dict | list):
        return all(map(has_only_json_types, value.values() if isinstance(value, dict) else value))
    return type(value) in (str, int, float, bool, type(None))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", STUDIES)
def test_reports_are_finite_json_of_bounded_size(make_findings, name):
    trial_count, transform = STUDIES[name]
    trials = [
        transform(trial) if transform else trial
        for trial in make_findings(SPEC, compute_loss, trial_count).history.trials
    ]
    test_values = [
        np.nan if trial.value is None else trial.value * (1.1 + trial.number % 3 / 9) for trial in trials
    ]
    for report in run_analyses(make_findings(SPEC, trials=trials, test_values=test_values, baseline=0)):
        assert has_only_json_types(report)
        text = json.dumps(report, allow_nan=False)
        assert len(text) < 200_000
        assert " nan" not in text


def test_reports_are_deterministic_and_use_first_objective(make_findings):
    single_objective = make_findings(SPEC, compute_loss, 30, baseline=0)
    multi_objective = make_findings(
        SPEC, lambda p: (compute_loss(p), p["batch"]), 30, direction=["minimize"] * 2, baseline=0
    )
    assert run_analyses(single_objective) == run_analyses(multi_objective)
