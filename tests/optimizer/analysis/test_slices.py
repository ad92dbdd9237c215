"""Tests of slices and contours of the surrogate."""

import numpy as np
import pytest

from optimizer import Space
from optimizer.analysis.slices import contour, slice_of
from optimizer.errors import InputError
from optimizer.trials import State, Trial

RARE_BRANCH_SPEC = {
    "model": {"type": "categorical", "choices": [f"m{number}" for number in range(16)]},
    "C": {"type": "float", "low": 0.01, "high": 100, "log": True, "when": {"model": ["m0"]}},
    "share": {"type": "float", "low": 0, "high": 1},
}


def compute_widths(band):
    return np.array(band["high"]) - np.array(band["low"])


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_slice_matches_objective_in_metric_units(make_findings, make_cube, direction, sign):
    def compute_score(a, b):
        return sign * (500 + 100 * (a - 0.3) ** 2 + 20 * b)

    findings = make_findings(make_cube("ab"), lambda p: compute_score(**p), 50, direction=direction)
    best, report = findings.history.trials[findings.recommended_row], slice_of(findings, "a")
    steps, prediction = np.array(report["x"]["steps"]), report["belief"]
    assert (report["through"], report["at"]) == (best.number, pytest.approx(best.params["a"]))
    assert prediction["mean"] == pytest.approx(compute_score(steps, best.params["b"]), abs=3)
    assert steps[np.argmax(prediction["acquisition"])] == pytest.approx(0.3, abs=0.1)
    assert (compute_widths(prediction["epistemic"]) > 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_converged_search_has_accurate_mean_and_zero_acquisition_at_bounds(make_findings, make_cube, seed):
    rng = np.random.default_rng(seed)
    converging_points = 0.3 + rng.normal(size=(42, 3)) * 0.2 * 0.85 ** np.arange(42)[:, None]
    points = np.vstack([rng.random((8, 3)), converging_points.clip(0, 1)])
    trials = [
        Trial(number, dict(zip("abc", point.tolist(), strict=True)), State.COMPLETE, (float(cost),))
        for number, (point, cost) in enumerate(zip(points, (points - 0.3) ** 2 @ [3, 1, 0.3], strict=True))
    ]
    findings = make_findings(make_cube("abc"), trials=trials)
    predictions = {name: slice_of(findings, name)["belief"] for name in "ab"}
    assert predictions["a"]["mean"][-1] == pytest.approx(3 * 0.7**2, rel=0.5)
    assert [
        (prediction["acquisition"][0], prediction["acquisition"][-1]) for prediction in predictions.values()
    ] == [(0, 0)] * 2


def test_aleatoric_band_matches_noise_and_epistemic_band_grows_without_data(make_findings, make_cube):
    rng = np.random.default_rng(0)
    findings = make_findings(
        make_cube("a"), lambda p: np.nan if p["a"] > 0.6 else 3 * p["a"] + 0.2 * rng.normal(), 150
    )
    prediction = slice_of(findings, "a")["belief"]
    assert compute_widths(prediction["aleatoric"])[24] == pytest.approx(2 * 1.645 * 0.2, rel=0.3)
    assert compute_widths(prediction["epistemic"])[24] < compute_widths(prediction["aleatoric"])[24] / 2
    assert compute_widths(prediction["epistemic"])[-1] > 4 * compute_widths(prediction["epistemic"])[24]


def test_rarely_active_parameter_uses_only_active_trials_and_has_no_contour(make_findings):
    findings = make_findings(RARE_BRANCH_SPEC, lambda p: p["share"], 80)
    active_trials = [trial for trial in findings.history.trials if "C" in trial.params]
    assert 4 <= len(active_trials) < 10
    report = slice_of(findings, "C")
    assert report["points"]["number"] == [trial.number for trial in active_trials]
    assert report["points"]["x"] == pytest.approx([trial.params["C"] for trial in active_trials])
    assert report["through"] == min(active_trials, key=lambda trial: trial.value).number
    assert report["x"]["kind"] == "log"
    contour_report = contour(findings, "C", "share")
    assert contour_report["mean"] is None
    assert f"active in {len(active_trials)} of 80 trials" in contour_report["message"]


def test_categorical_slice_has_choice_labels(make_findings):
    spec = {
        "kind": {"type": "categorical", "choices": ["<b>", None, True]},
        "share": RARE_BRANCH_SPEC["share"],
    }
    report = slice_of(make_findings(spec, lambda p: p["share"] + 2 * (p["kind"] is None), 30), "kind")
    assert report["x"]["labels"] == ["<b>", None, True]
    assert report["belief"]["mean"] == pytest.approx([0, 2, 0], abs=0.3)


def test_contour_has_row_per_y_and_blank_forbidden_cells(make_findings, make_cube):
    space = Space(make_cube("abc"), [{"sum": {"a": 1, "b": 1}, "max": 1.5}])
    report = contour(make_findings(space, lambda p: 3 * p["a"] + p["b"], 70), "a", "b")
    a, b = np.meshgrid(report["x"]["steps"], report["y"]["steps"])
    mean = np.array(report["mean"], dtype=float)
    assert (np.isnan(mean) == (a + b > 1.5)).all()
    assert np.nanmean(np.abs(mean - (3 * a + b))) < 0.05


def test_unknown_or_duplicate_names_are_rejected(make_findings, make_cube):
    with pytest.raises(InputError, match="no hyperparameter named 'z'"):
        slice_of(make_findings(make_cube("ab")), "z")
    with pytest.raises(InputError, match="two different"):
        contour(make_findings(make_cube("ab")), "a", "a")
