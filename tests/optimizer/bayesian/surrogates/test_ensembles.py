"""Tests of the ensemble surrogates (forests and the Bayesian neural network) against references."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from optimizer import Space
from optimizer.bayesian.surrogates import bnn, forest, mondrian
from optimizer.bayesian.surrogates.base import SurrogateTrainingData
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.catalog.components import SURROGATES
from tests.support.seeds import median_over_seeds

FORESTS = ["tree-bagging", "random-subspace", "random-forest", "extra-trees", "mondrian"]


def create_training_data(features, targets):
    spec = {f"x{n}": {"type": "float", "low": 0, "high": 1} for n in range(features.shape[1])}
    return SurrogateTrainingData(PointEncoder(Space(spec)), features, targets)


def compute_true_targets(features):
    return np.sin(4 * features[:, 0]) + 2 * features[:, 1] - 1.4


def fit_surrogate(name, row_count, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.random((row_count, 3))
    data = create_training_data(
        features, compute_true_targets(features) + noise * rng.standard_normal(row_count)
    )
    return SURROGATES.create_instance(name).fit(data, rng), data


QUERIES = np.random.default_rng(1).random((200, 3))


@pytest.mark.parametrize("name", [*FORESTS, "bnn"])
def test_more_data_reduces_error_and_noise_increases_aleatoric_variance(name):
    def measure(seed):
        cases = ((10, 0.0), (400, 0.0), (400, 1.0))
        small, large, noisy = (
            fit_surrogate(name, row_count, noise, seed)[0].predict(QUERIES) for row_count, noise in cases
        )
        return (
            np.mean((large.mean - compute_true_targets(QUERIES)) ** 2) / compute_true_targets(QUERIES).var(),
            large.epistemic_variance.mean() / small.epistemic_variance.mean(),
            noisy.aleatoric_variance.mean() - large.aleatoric_variance.mean(),
        )

    relative_error, epistemic_ratio, aleatoric_increase = median_over_seeds(
        measure, 9 if name == "bnn" else 15
    )
    assert relative_error < 0.25  # predicting the mean gives 1
    if name != "random-subspace":  # its trees use different features, so they disagree on any data
        assert epistemic_ratio < 0.9
    # The noise variance is 1, of which flexible models fit about half. The sampled networks vary most.
    assert (0.15 if name == "bnn" else 0.35) < aleatoric_increase < 1.3


@pytest.mark.parametrize("name", [*FORESTS, "bnn"])
def test_sample_paths_are_deterministic_and_match_the_prediction(name):
    model, rng, queries = fit_surrogate(name, 30)[0], np.random.default_rng(2), QUERIES[:3]
    sample_paths = [model.draw_sample_path(rng) for _ in range(300)]
    values, prediction = (
        np.array([sample_path(queries) for sample_path in sample_paths]),
        model.predict(queries),
    )
    np.testing.assert_allclose(sample_paths[0](queries[:1]), values[0, :1])
    assert np.all(
        np.abs(values.mean(axis=0) - prediction.mean) < 0.25 * np.sqrt(prediction.epistemic_variance)
    )
    if name != "mondrian":  # its trees also have within-tree variance
        np.testing.assert_allclose(values.var(axis=0), prediction.epistemic_variance, rtol=0.3)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("extra-trees", ExtraTreesRegressor(150)),
        ("tree-bagging", RandomForestRegressor(150)),
        ("random-forest", RandomForestRegressor(150, max_features=2)),
    ],
)
def test_forest_matches_scikit_learn(name, reference, monkeypatch):
    monkeypatch.setattr(forest, "TREE_COUNT", 150)

    def measure(seed):
        model, data = fit_surrogate(name, 40, seed=seed)
        reference.set_params(random_state=seed).fit(data.features, data.targets)
        tree_predictions, prediction = (
            np.array([tree.predict(QUERIES) for tree in reference]),
            model.predict(QUERIES),
        )
        mean_difference = np.abs(prediction.mean - tree_predictions.mean(axis=0)).mean()
        return mean_difference, prediction.epistemic_variance.mean() / tree_predictions.var(axis=0).mean()

    mean_difference, variance_ratio = median_over_seeds(measure, 5)
    assert mean_difference < 0.05
    assert 0.85 < variance_ratio < 1.15


@pytest.mark.parametrize("name", ["random-subspace", "extra-trees", "mondrian"])
def test_repeated_configuration_gives_its_mean_and_variance(name, monkeypatch):
    monkeypatch.setattr(mondrian, "LIFETIME", 1e6)
    features = np.repeat([[0.2, 0.3], [0.8, 0.9]], 2, axis=0)
    model = SURROGATES.create_instance(name).fit(
        create_training_data(features, np.array([0.0, 2, 4, 8])), np.random.default_rng(0)
    )
    prediction = model.predict(features[::2])
    np.testing.assert_allclose([prediction.mean, prediction.aleatoric_variance], [[1, 6], [1, 4]])
    np.testing.assert_allclose(prediction.epistemic_variance, 0, atol=1e-12)


def test_mondrian_forest_reverts_to_the_root_away_from_the_data(monkeypatch):
    """The delay is exponential with rate r, so a query at distance e branches off with P = e / (e + r)."""
    monkeypatch.setattr(mondrian, "TREE_COUNT", 4_000)
    monkeypatch.setattr(mondrian, "LIFETIME", 1e6)
    data = create_training_data(np.array([[0.1], [0.3]]), np.array([-1.0, 1.0]))
    model = mondrian.MondrianForest().fit(data, np.random.default_rng(0))
    prediction = model.predict(np.array([[0.15], [0.5], [0.9]]))
    np.testing.assert_allclose(prediction.mean, [-0.5, 1 - 0.2 / 0.4, 1 - 0.6 / 0.8], atol=0.03)
    np.testing.assert_allclose(prediction.epistemic_variance, 1 - prediction.mean**2, atol=1e-9)


def test_bnn_likelihood_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(bnn, "HIDDEN_UNITS", 3)
    rng = np.random.default_rng(0)
    weights, inputs, targets = rng.normal(size=(2, 26)), rng.normal(size=(2, 5, 2)), rng.normal(size=(2, 5))

    def compute_loss(row, chain):
        first_layer, second_layer, output_layer = row[:9].reshape(3, 3), row[9:21].reshape(4, 3), row[21:25]
        hidden = np.tanh(
            np.tanh(inputs[chain] @ first_layer[:-1] + first_layer[-1]) @ second_layer[:-1] + second_layer[-1]
        )
        errors = hidden @ output_layer[:-1] + output_layer[-1] - targets[chain]
        return np.mean(errors**2 / np.exp(row[-1]) + row[-1]) / 2

    expected = [approx_fprime(weights[chain], compute_loss, 1e-7, chain) for chain in range(2)]
    np.testing.assert_allclose(bnn.compute_likelihood_gradient(weights, inputs, targets), expected, atol=1e-4)


def test_bnn_input_gradients_match_finite_differences():
    model = fit_surrogate("bnn", 20)[0]
    for moment, gradient in zip(
        ("mean", "epistemic_variance"), model.compute_gradients(QUERIES[:1]), strict=True
    ):
        expected = approx_fprime(
            QUERIES[0], lambda x, moment=moment: getattr(model.predict(x[None]), moment)[0]
        )
        np.testing.assert_allclose(gradient[0], expected, atol=1e-5)
