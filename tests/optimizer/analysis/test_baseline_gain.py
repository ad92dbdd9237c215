"""Tests of the gain over the baseline."""

import pytest

from benchmarks import diagnostics
from optimizer.analysis.baseline_gain import assess_baseline_gain
from optimizer.trials import State, Trial


def test_real_gain_is_significant_and_chance_gain_is_not():
    real_gains = [
        assess_baseline_gain(diagnostics.simulate_row_study("healthy", 3_000, 20, seed)) for seed in range(5)
    ]
    chance_gains = [
        assess_baseline_gain(diagnostics.simulate_row_study("equal", 300, 20, seed)) for seed in range(20)
    ]
    assert {gain["verdict"] for gain in real_gains} == {"better"}
    assert sum(gain["verdict"] == "better" for gain in chance_gains) <= 2
    assert "Tuning has not beaten the defaults" in chance_gains[0]["message"]


def test_gain_without_noise_estimate_has_unknown_verdict(make_findings, make_cube):
    trials = [Trial(n, {"a": n / 9}, State.COMPLETE, (value,)) for n, value in enumerate([0.7, 0.9])]
    report = assess_baseline_gain(
        make_findings(make_cube("a"), trials=trials, direction="maximize", baseline=0)
    )
    assert report["verdict"] == "unknown"
    assert report["validation"] == {"value": pytest.approx(0.2), "low": None, "high": None}
