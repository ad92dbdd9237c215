"""Tests of the outlook report's forecast and suggested actions."""

from dataclasses import replace

import numpy as np

from optimizer.analysis.outlook import outlook
from optimizer.trials import State, Trial


def get_actions(report, kind):
    return [advice["action"] for advice in report["advice"] if advice["action"]["kind"] == kind]


def test_only_parameter_with_slope_at_bound_is_widened(make_findings):
    spec = {name: {"type": "float", "low": 2, "high": 10} for name in ("sloping", "idle", "settled")}
    best = Trial(0, {"sloping": 10.0, "idle": 10.0, "settled": 6.0}, State.COMPLETE, (-10.0,))
    findings = make_findings(spec, lambda p: -p["sloping"] + (p["settled"] - 6) ** 2 / 4, 40, trials=[best])
    widened_spec = {"type": "float", "low": 2, "high": 14}
    expected = {"kind": "widen", "parameter": "sloping", "side": "high", "spec": widened_spec}
    assert get_actions(outlook(findings), "widen") == [expected]


def test_more_trials_are_advised_only_while_the_search_improves(make_findings, make_cube):
    trials = make_findings(make_cube("ab"), lambda p: p["a"], 40).history.trials

    def analyze_in_order(order):
        return outlook(
            make_findings(make_cube("ab"), trials=[replace(t, number=n) for n, t in enumerate(order)])
        )

    sorted_trials = sorted(trials, key=lambda trial: trial.value)
    improving, stalled = analyze_in_order(sorted_trials[::-1]), analyze_in_order(sorted_trials)
    assert improving["prospect"]["verdict"] == "likely"
    assert get_actions(improving, "extend") == [{"kind": "extend", "trials": 20}]
    assert (stalled["prospect"]["verdict"], stalled["prospect"]["since_improvement"]) == ("unlikely", 39)
    assert not get_actions(stalled, "extend")


def test_late_improvement_in_pure_noise_is_forecast_unlikely(make_findings, make_cube):
    values = iter([*np.random.default_rng(0).normal(size=49), -4])
    forecast = outlook(make_findings(make_cube("ab"), lambda p: next(values), 50))["prospect"]
    assert forecast["verdict"] == "unlikely"
    assert "noise" in forecast["message"]


def test_forecast_reports_exhausted_space(make_findings):
    trials = [Trial(n, {"k": n}, State.COMPLETE, (-float(n),)) for n in range(15)]
    report = outlook(make_findings({"k": {"type": "int", "low": 0, "high": 14}}, trials=trials))
    assert report["prospect"]["message"] == "Every configuration in the space has been tried."


def test_advice_and_forecast_ignore_test_scores(make_findings):
    spec = {name: {"type": "float", "low": 2, "high": 10} for name in "ab"}
    reports = [
        outlook(
            make_findings(
                spec, lambda p: 5 * p["a"] + p["b"], 40, test_values=rng.normal(size=40), baseline=0
            )
        )
        for rng in map(np.random.default_rng, (0, 1))
    ]
    assert reports[0]["advice"] == reports[1]["advice"] != []
    assert reports[0]["prospect"] == reports[1]["prospect"]
    assert reports[0]["gain"] != reports[1]["gain"]
