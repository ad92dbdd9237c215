"""Tests of the acquisition functions against Monte Carlo estimates and finite differences."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate
from scipy.optimize import approx_fprime

from optimizer.bayesian.acquisition.base import AcquisitionContext, WeightedAcquisitionSum
from optimizer.bayesian.acquisition.exploration import WeightedUncertainty
from optimizer.bayesian.acquisition.improvement import compute_log_standard_improvement
from optimizer.bayesian.surrogates.base import SurrogatePrediction
from optimizer.catalog.components import ACQUISITIONS

FEATURES = np.array([[0.3, 1.0], [-0.5, 0.2], [1.5, 0.9], [-0.3, 2.0]])


@dataclass
class FakePosterior:
    """A posterior that reads the mean and the standard deviation from the two features of each row."""

    def predict(self, features):
        return SurrogatePrediction(features[:, 0], features[:, 1] ** 2, np.ones(len(features)))

    def compute_gradients(self, features):
        return np.tile([1.0, 0.0], (len(features), 1)), features * [0.0, 2.0]

    def draw_sample_path(self, rng):
        z = rng.standard_normal()
        return lambda features: features[:, 0] + z * features[:, 1]


def build_acquisition(name, iteration=0, seed=0):
    context = AcquisitionContext(
        FakePosterior(), -0.2, iteration, np.random.default_rng(seed), kappa=1.96, xi=0.1
    )
    return ACQUISITIONS.create_instance(name).build_function(context)


def test_acquisitions_match_monte_carlo():
    costs = np.random.default_rng(0).normal(FEATURES[:, 0], FEATURES[:, 1], (2_000_000, len(FEATURES)))
    gains = -0.2 - 0.1 - costs
    assert np.exp(build_acquisition("ei").evaluate(FEATURES)) == pytest.approx(
        np.maximum(gains, 0).mean(axis=0), rel=0.03
    )
    assert np.exp(build_acquisition("pi").evaluate(FEATURES)) == pytest.approx(
        (gains > 0).mean(axis=0), rel=0.03
    )
    assert -build_acquisition("lcb").evaluate(FEATURES) == pytest.approx(
        np.quantile(costs, 0.025, axis=0), abs=0.02
    )


@pytest.mark.parametrize("z", [-2_000.0, -200.0, -30.0, -5.0, 0.0])
def test_log_improvement_is_exact_where_improvement_underflows(z):
    upper_limit = 40 / max(-z, 4)
    integral = integrate.quad(lambda gain: gain * np.exp(z * gain - gain**2 / 2), 0, upper_limit)[0]
    expected = np.log(integral) - z**2 / 2 - np.log(2 * np.pi) / 2
    assert compute_log_standard_improvement(np.array(z)) == pytest.approx(expected, abs=1e-6)


def test_log_improvement_is_strictly_increasing():
    magnitudes = np.geomspace(1e-3, 1e9, 200)
    assert (np.diff(compute_log_standard_improvement(np.r_[-magnitudes[::-1], magnitudes])) > 0).all()
    assert compute_log_standard_improvement(np.array(1e3)) == pytest.approx(np.log(1e3))


@pytest.mark.parametrize(
    "name", [name for name, entry in ACQUISITIONS.items() if entry.load_implementation().is_differentiable]
)
def test_gradients_match_finite_differences(name):
    acquisition = WeightedAcquisitionSum(
        [(0.7, build_acquisition(name, iteration=3)), (2.0, build_acquisition("pi"))]
    )
    rows = np.vstack([FEATURES, [[9.0, 0.2], [-9.0, 0.2]]])
    for row, gradient in zip(rows, acquisition.compute_gradients(rows), strict=True):
        expected = approx_fprime(row, lambda x: acquisition.evaluate(x[None])[0], 1e-7)
        assert gradient == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_decaying_bound_reduces_kappa_periodically():
    kappas = [
        build_acquisition("lcb-decay", iteration).evaluate(np.array([[0.0, 1.0]]))[0]
        for iteration in range(11)
    ]
    assert kappas[0] == kappas[10] == pytest.approx(1.96)
    assert (np.diff(kappas[:10]) < 0).all()
    assert kappas[9] < 0.02


def test_thompson_sampling_selects_a_row_with_its_probability_of_being_best():
    rows = np.array([[0.0, 0.0], [1.0, 1.0]])
    selected_rows = [
        build_acquisition("thompson", seed=seed).evaluate(rows).argmax() for seed in range(4_000)
    ]
    assert np.mean(selected_rows) == pytest.approx(0.159, abs=0.03)


def test_weighted_uncertainty_prefers_uncertain_points_that_are_likely_good():
    certain_good, uncertain_good, uncertain_poor = WeightedUncertainty(FakePosterior(), -1.0).evaluate(
        np.array([[-1.2, 0.01], [-1.1, 0.2], [0.0, 1.0]])
    )
    assert uncertain_good > max(certain_good, uncertain_poor)
