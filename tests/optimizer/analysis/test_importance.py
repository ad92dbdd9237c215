"""Tests of hyperparameter importance against analytic shares, and of its intervals and messages."""

import math
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import diagnostics
from optimizer.analysis.importance import importance
from optimizer.trials import State, Trial

CONDITIONAL_SPEC = {
    "model": {"type": "categorical", "choices": ["svm", "mlp"]},
    "C": {"type": "float", "low": 0, "high": 1, "when": {"model": ["svm"]}},
    "width": {"type": "float", "low": 0, "high": 1, "when": {"model": ["mlp"]}},
    "idle": {"type": "float", "low": 0, "high": 1},
}


def get_shares(report, key="importance"):
    return {row["name"]: row[key] for row in report["parameters"]}


def test_linear_function_shares_are_proportional_to_squared_slopes(make_findings, make_cube):
    report = importance(make_findings(make_cube("abcd"), lambda p: 4 * p["a"] + 2 * p["b"] + p["c"], 30))
    assert get_shares(report) == pytest.approx({"a": 16 / 21, "b": 4 / 21, "c": 1 / 21, "d": 0}, abs=0.02)
    assert report["interactions"] == []
    assert report["message"].startswith("“a” matters most")
    assert report["headline"] == "a"


def test_ishigami_has_its_analytic_shares_and_interaction(make_findings):
    def ishigami(p):
        return math.sin(p["a"]) * (1 + 0.1 * p["c"] ** 4) + 7 * math.sin(p["b"]) ** 2

    spec = {name: {"type": "float", "low": -math.pi, "high": math.pi} for name in "abc"}
    report = importance(make_findings(spec, ishigami, 200))
    assert get_shares(report) == pytest.approx({"a": 0.314 + 0.122, "b": 0.442, "c": 0.122}, abs=0.04)
    [interaction] = report["interactions"]
    assert interaction["names"] == ["a", "c"]
    assert interaction["importance"] == pytest.approx(0.244, abs=0.05)


def test_pure_interaction_is_split_evenly(make_findings, make_cube):
    report = importance(make_findings(make_cube("abcde"), lambda p: (p["b"] - 0.5) * (p["d"] - 0.5), 50))
    assert get_shares(report) == pytest.approx({"a": 0, "b": 0.5, "c": 0, "d": 0.5, "e": 0}, abs=0.03)


def test_between_branch_variance_is_attributed_to_parent(make_findings):
    rng = np.random.default_rng(0)
    report = importance(
        make_findings(CONDITIONAL_SPEC, lambda p: (p["model"] == "svm") + 0.05 * rng.normal(), 60)
    )
    assert get_shares(report)["model"] > 0.98


def test_conditional_parameter_is_weighted_by_branch_fraction(make_findings):
    findings = make_findings(CONDITIONAL_SPEC, lambda p: 3 * p["C"] if "C" in p else 2.5, 60)
    report = importance(findings)
    between_variance, within_variance = 0.25, 0.5 * 9 / 12
    assert get_shares(report)["C"] == pytest.approx(
        within_variance / (between_variance + within_variance), abs=0.03
    )
    assert get_shares(report, "active")["C"] == sum("C" in trial.params for trial in findings.history.trials)
    assert get_shares(report, "near") == pytest.approx({"model": 0, "C": 1, "width": 0, "idle": 0}, abs=0.01)


def test_shares_follow_sampling_distribution_of_log_int_and_categorical(make_findings):
    spec = {
        "rate": {"type": "float", "low": 1e-4, "high": 1, "log": True},
        "depth": {"type": "int", "low": 1, "high": 3},
        "loss": {"type": "categorical", "choices": ["a", "b", "c", "d"]},
    }
    report = importance(
        make_findings(spec, lambda p: math.log10(p["rate"]) + p["depth"] + 2 * (p["loss"] == "c"), 60)
    )
    total = 16 / 12 + 2 / 3 + 3 / 4
    expected = {"rate": 16 / 12 / total, "depth": 2 / 3 / total, "loss": 3 / 4 / total}
    assert get_shares(report) == pytest.approx(expected, abs=0.02)


def test_single_outlier_is_omitted(make_findings, make_cube):
    outlier = Trial(0, {"a": 0.5, "b": 0.5, "c": 0.99}, State.COMPLETE, (1e12,))
    report = importance(make_findings(make_cube("abc"), lambda p: 2 * p["a"] + p["b"], 40, trials=[outlier]))
    assert get_shares(report) == pytest.approx({"a": 0.8, "b": 0.2, "c": 0}, abs=0.02)
    assert "omits 1 trial" in report["message"]


def test_divergence_matters_overall_but_not_near_the_optimum(make_findings, make_cube):
    report = importance(
        make_findings(make_cube("abc"), lambda p: 1e9 * p["c"] if p["a"] > 0.7 else p["b"], 80)
    )
    assert get_shares(report)["a"] > 0.8
    assert get_shares(report, "near")["b"] > 0.95


def test_shares_are_recovered_from_adaptive_search():
    findings = diagnostics.run_search(
        lambda x: 10 * (x[2] - 0.2) ** 2 + (x[1] - 0.6) ** 2, diagnostics.make_cube_space(4), 50, "auto", 0
    )
    report = importance(findings)
    assert get_shares(report)["x2"] > 0.9
    assert get_shares(report)["x0"] + get_shares(report)["x3"] < 0.02


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("bad_score", [1.2, 3.0])
def test_parameters_confounded_in_one_trial_get_no_headline(make_findings, make_cube, seed, bad_score):
    spec = make_cube(["fraction", "a", "b"]) | {
        "augment": {"type": "categorical", "choices": ["none", "noise"]}
    }
    rng = np.random.default_rng(seed)
    trials = [
        Trial(
            number, {"fraction": 1.0, "a": a, "b": b, "augment": "none"}, State.COMPLETE, (0.3 * a + 0.2 * b,)
        )
        for number, (a, b) in enumerate(rng.random((19, 2)).tolist())
    ]
    bad_params = {"fraction": 0.1, "a": 0.9, "b": 0.5, "augment": "noise"}
    report = importance(
        make_findings(spec, trials=[*trials, Trial(19, bad_params, State.COMPLETE, (bad_score,))])
    )
    assert report["signal"]
    assert max(get_shares(report, "low")[name] for name in ("fraction", "augment")) < 0.02
    assert min(get_shares(report, "high")[name] for name in ("fraction", "augment")) > 0.4
    assert report["headline"] is None
    assert "“" not in report["message"]


@pytest.mark.parametrize("seed", range(3))
def test_uncertain_forecasts_widen_the_intervals(make_findings, make_cube, seed):
    """`slow` delays learning and has no effect on the final score, which only 4 of 12 trials reach."""
    rng, trials = np.random.default_rng(seed), []
    for number, (rate, slow) in enumerate(rng.random((12, 2)).tolist()):
        slow = slow / 4 if number < 4 else slow
        curve = tuple((step, 0.3 * rate + (0.2 + 2 * slow) * (10 - step) / 9) for step in range(1, 11))
        state, curve = (State.COMPLETE, curve) if number < 4 else (State.DISCARDED, curve[:1])
        trials.append(Trial(number, {"rate": rate, "slow": slow}, state, (curve[-1][1],), curve=curve))
    findings = make_findings(make_cube(["rate", "slow"]), trials=trials)
    completed_trials = [
        replace(trial, state=State.COMPLETE, values=(float(cost),))
        for trial, cost in zip(trials, findings.get_scored_trials()[1], strict=True)
    ]
    assert (
        importance(make_findings(make_cube(["rate", "slow"]), trials=completed_trials))["headline"] == "slow"
    )
    report = importance(findings)
    assert report["headline"] is None
    assert get_shares(report, "low")["slow"] < 0.1


def test_unvaried_parameter_has_nonzero_upper_bound(make_findings, make_cube):
    trials = make_findings(make_cube("ab"), lambda p: p["a"] + 0.5 * p["b"], 30).history.trials
    pinned_trials = [replace(trial, params=trial.params | {"pinned": 0.0}) for trial in trials]
    report = importance(make_findings(make_cube(["a", "b", "pinned"]), trials=pinned_trials))
    assert get_shares(report, "high")["pinned"] > 0.05


def test_two_equally_important_parameters_get_no_headline(make_findings, make_cube):
    report = importance(make_findings(make_cube("abc"), lambda p: p["a"] + p["b"], 60))
    assert report["headline"] is None
    assert report["message"].startswith("Two hyperparameters matter most")


def test_excluded_trials_are_ignored(make_findings, make_cube):
    included = make_findings(make_cube("ab"), lambda p: p["a"], 20).history.trials
    other_trials = make_findings(make_cube("ab"), lambda p: 9 * p["b"], 60, seed=1).history.trials
    excluded = [replace(trial, number=20 + trial.number, state=State.EXCLUDED) for trial in other_trials]
    with_excluded, without_excluded = (
        make_findings(make_cube("ab"), trials=trials) for trials in (included + excluded, included)
    )
    assert importance(with_excluded) == importance(without_excluded)


def test_objective_argument_selects_objective(make_findings, make_cube):
    findings = make_findings(
        make_cube("ab"), lambda p: (p["a"], p["b"]), 20, direction=["minimize", "maximize"]
    )
    assert [importance(findings, objective)["parameters"][0]["name"] for objective in (0, 1)] == ["a", "b"]


@pytest.mark.parametrize(("method", "study_count"), [("random", 60), ("auto", 20)])
def test_false_signal_rate_on_pure_noise_is_at_most_ten_percent(method, study_count):
    reports = [importance(diagnostics.simulate_noise_study(25, method, seed)) for seed in range(study_count)]
    no_signal_reports = [report for report in reports if not report["signal"]]
    assert len(no_signal_reports) >= 0.9 * study_count
    assert all(
        row["high"] == row["near_high"] == 0 for report in no_signal_reports for row in report["parameters"]
    )
    assert no_signal_reports[0]["message"].startswith("No hyperparameter shows an effect yet")


@pytest.mark.parametrize(("method", "noise_std"), [("random", 0.25), ("auto", 0.03)])
def test_real_effect_is_detected_within_twenty_trials(method, noise_std):
    reports = [
        importance(diagnostics.simulate_effect_study(20, method, seed, noise_std)) for seed in range(10)
    ]
    assert sum(report["signal"] and report["parameters"][0]["name"] == "x1" for report in reports) >= 7
