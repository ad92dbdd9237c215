"""Tests of the Gaussian process surrogate against scikit-learn and finite differences."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from optimizer import Space
from optimizer.bayesian.surrogates.base import SurrogateTrainingData
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.bayesian.surrogates.gp import GaussianProcess, GaussianProcessPosterior
from optimizer.bayesian.surrogates.kernel import KernelInputs

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}
SPACE = Space(
    {
        "a": UNIT_SPEC,
        "kind": {"type": "categorical", "choices": ["x", "y", "z"]},
        "b": UNIT_SPEC | {"when": {"kind": ["x", "y"]}},
        "c": UNIT_SPEC,
    }
)
ENCODER = PointEncoder(SPACE)
THETA = np.log([0.3, 0.8, 0.5, 1.4, 1.3, 0.1, 0.01, 0.02])


def sample_features(row_count, seed):
    return ENCODER.encode_points(SPACE.sample(np.random.default_rng(seed), row_count))


def create_training_data(row_count=30, noise=0.0):
    x = sample_features(row_count, 0)
    y = np.sin(5 * x[:, 0]) + x[:, 1] * x[:, 3] + np.random.default_rng(1).normal(0, noise, row_count)
    return SurrogateTrainingData(ENCODER, x, y)


def create_posterior(theta, data=None):
    data = data or create_training_data()
    return GaussianProcessPosterior(data, KernelInputs.from_features(ENCODER, data.features), theta)


def test_distance_between_categories_equals_the_length_of_a_range():
    x, z = ENCODER.encode_points(
        SPACE.encode([{"a": 0, "kind": "x", "b": 0.5, "c": 1}, {"a": 0, "kind": "z", "c": 1}])
    )
    assert np.linalg.norm(x - z) == pytest.approx(1)


def test_matches_scikit_learn_without_the_additive_kernel():
    theta, data, queries = THETA.copy(), create_training_data(), sample_features(20, 2)
    theta[-3] = -60  # the log of the additive variance
    model = create_posterior(theta)
    noise = 0.01 + 0.02 * (data.targets - data.targets.min()) ** 2
    kernel = ConstantKernel(1.3) * RBF([0.3, 0.5, 1.4, 0.8, 0.8, 0.8])

    def fit_reference(constant_mean):
        return GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(
            data.features, data.targets - constant_mean
        )

    mean, std = fit_reference(model.constant_mean).predict(queries, return_std=True)
    assert model.predict(queries).mean == pytest.approx(mean + model.constant_mean)
    assert model.predict(queries).epistemic_variance == pytest.approx(std**2)
    with_lower_mean, log_likelihood, with_higher_mean = (
        fit_reference(model.constant_mean + shift).log_marginal_likelihood() for shift in (-0.01, 0, 0.01)
    )
    assert model.compute_negative_log_likelihood()[0] + 15 * np.log(2 * np.pi) == pytest.approx(
        -log_likelihood
    )
    assert log_likelihood > max(with_lower_mean, with_higher_mean)


def test_likelihood_gradient_matches_finite_differences():
    expected = approx_fprime(
        THETA, lambda theta: create_posterior(theta).compute_negative_log_likelihood()[0], 1e-6
    )
    assert create_posterior(THETA).compute_negative_log_likelihood()[1] == pytest.approx(expected, abs=1e-4)


def test_prediction_gradients_match_finite_differences():
    model, queries = create_posterior(THETA), sample_features(4, 2)
    for name, gradients in zip(("mean", "epistemic_variance"), model.compute_gradients(queries), strict=True):
        for row, gradient in zip(queries, gradients, strict=True):
            expected = approx_fprime(row, lambda x, name=name: getattr(model.predict(x[None]), name)[0], 1e-7)
            assert gradient == pytest.approx(expected, abs=1e-4)


def test_sample_paths_have_the_predicted_mean_and_variance():
    model, queries, rng = (
        create_posterior(THETA, create_training_data(12)),
        sample_features(5, 2),
        np.random.default_rng(0),
    )
    draws, prediction = (
        np.array([model.draw_sample_path(rng)(queries) for _ in range(2_000)]),
        model.predict(queries),
    )
    assert (
        np.abs(draws.mean(axis=0) - prediction.mean) < 0.12 * np.sqrt(prediction.epistemic_variance)
    ).all()
    assert draws.var(axis=0) == pytest.approx(prediction.epistemic_variance, rel=0.15)


def test_fit_recovers_the_noise_and_the_irrelevant_parameter():
    model = GaussianProcess().fit(create_training_data(150, noise=0.2), np.random.default_rng(0))
    assert np.sqrt(model.predict(sample_features(50, 2)).aleatoric_variance.mean()) == pytest.approx(
        0.2, rel=0.25
    )
    assert model.lengthscales[3] > 4 * model.lengthscales[0]


def test_additive_effects_generalize_to_an_unobserved_region():
    encoder, rng = PointEncoder(Space(dict.fromkeys("abcd", UNIT_SPEC))), np.random.default_rng(0)
    x = rng.random((40, 4))
    x = x[(x[:, 0] > 0.5) | (x[:, 1] > 0.5)]
    model = GaussianProcess().fit(SurrogateTrainingData(encoder, x, np.cos(2 * np.pi * x).sum(axis=1)), rng)
    assert model.predict(np.array([[0.05, 0.05, 0.5, 0.5]])).mean == pytest.approx(-0.1, abs=0.3)


def test_fit_reuses_a_current_memo_and_ignores_one_of_another_space():
    data, rng = create_training_data(), np.random.default_rng(0)
    model = GaussianProcess().fit(data, rng)
    unchanged_data = SurrogateTrainingData(ENCODER, data.features, data.targets, is_memo_stale=False)
    refitted_model = GaussianProcess().fit(unchanged_data, rng, model.memo)
    assert refitted_model.memo is None
    assert refitted_model.lengthscales == pytest.approx(model.lengthscales)
    assert GaussianProcess().fit(unchanged_data, rng, [0.0, 1.0]).memo == model.memo
