"""Tests of the shared Gaussian process's likelihood gradient and fit."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from optimizer import PastStudy, Space
from optimizer.transfer import shared_gp_fitting
from optimizer.transfer.source_models import SourceModels
from optimizer.transfer.sources import build_source_tasks

SPEC = {
    "kind": {"type": "categorical", "choices": ["a", "b"]},
    "rate": {"type": "float", "low": 0.01, "high": 1, "log": True},
    "depth": {"type": "int", "low": 1, "high": 10, "default": 3, "when": {"kind": ["b"]}},
}
SPACE = Space(SPEC)


def build_source_models(space, objectives, trial_count):
    rng, past = np.random.default_rng(0), []
    for objective in objectives:
        configurations = [space.decode(point) for point in rng.random((trial_count, len(space)))]
        past.append(PastStudy(configurations, [objective(params) for params in configurations]))
    sources = build_source_tasks(space, past, {})
    return SourceModels(space, sources), sources


def test_likelihood_gradient_matches_finite_differences():
    objectives = [lambda p, k=k: (p["rate"] - k) ** 2 + p.get("depth", 4) / 9 for k in (0.2, 0.4)]
    data = shared_gp_fitting.StackedSourceData(*build_source_models(SPACE, objectives, 12))

    def build_likelihood(parameters):
        return shared_gp_fitting.SharedGPLikelihood(data, parameters[:8], parameters[8:].reshape(2, 5))

    parameters = np.random.default_rng(0).normal(-0.3, 0.3, 18)
    expected = approx_fprime(parameters, lambda x: build_likelihood(x).negative_log_likelihood, 1e-6)
    assert build_likelihood(parameters).compute_gradient_and_hessian()[0] == pytest.approx(
        expected, rel=0.01, abs=0.05
    )


def test_fit_recovers_shifts_regardless_of_output_scale():
    shifts = np.array([[0.08, 0], [-0.05, 0.06], [-0.03, -0.06]])
    space = Space({name: {"type": "float", "low": 0, "high": 1} for name in "xy"})

    def make_objective(shift, scale):
        return lambda p: scale * (np.sin(5 * (p["x"] - shift[0])) + np.cos(4 * (p["y"] - shift[1])) + 7)

    task_parameters = shared_gp_fitting.fit_shared_gp(
        *build_source_models(space, map(make_objective, shifts, (1e-4, 1, 1e4)), 30)
    ).task_parameters
    assert task_parameters[:, :2] - task_parameters[:, :2].mean(axis=0) == pytest.approx(shifts, abs=0.005)
