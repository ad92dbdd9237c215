"""BOHAMIANN: a Bayesian neural network, sampled by scale-adapted stochastic gradient HMC (SGHMC).

Several short chains run in one batch instead of one long chain: each step is cheaper, and the samples are
more diverse. One network is one row of `weights`: each layer's matrix and biases, followed by the log of
the noise variance.
"""

from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from optimizer.bayesian.surrogates.base import SamplePath, SurrogatePrediction, SurrogateTrainingData
from optimizer.bayesian.surrogates.ensemble import sample_mixture_weights

HIDDEN_UNITS = 32
CHAIN_COUNT = 4
BURN_IN_STEPS, STEP_COUNT, THINNING_INTERVAL = 200, 320, 30
BATCH_SIZE = 32
STEP_SIZE = 0.03
FRICTION = 0.05
PRIOR_LOG_NOISE_MEAN = np.log(1e-2)  # the prior's standard deviation is 1
INPUT_SCALE = 12**0.5  # gives a uniform feature unit variance

Layers = list[tuple[np.ndarray, np.ndarray]]


def split_layers(weights: np.ndarray, feature_count: int) -> Layers:
    """Split the flat `weights` of networks with `feature_count` inputs into views of their layers.

    Each layer is a matrix (networks, inputs, outputs) and a bias (networks, 1, outputs).
    """
    layers, start = [], 0
    for input_count, output_count in pairwise((feature_count, HIDDEN_UNITS, HIDDEN_UNITS, 1)):
        end = start + (input_count + 1) * output_count
        block = weights[:, start:end].reshape(len(weights), input_count + 1, output_count)
        layers.append((block[:, :-1], block[:, -1:]))
        start = end
    return layers


def _compute_activations(layers: Layers, inputs: np.ndarray) -> list[np.ndarray]:
    """Return the input of each layer, followed by the network's output."""
    activations = [inputs]
    for matrix, bias in layers[:-1]:
        activations.append(np.tanh(activations[-1] @ matrix + bias))
    return [*activations, activations[-1] @ layers[-1][0] + layers[-1][1]]


def _backpropagate(
    layers: Layers, activations: list[np.ndarray], output_gradient: np.ndarray
) -> list[np.ndarray]:
    """Return the gradient with respect to each layer's pre-activations, given that of the output."""
    delta = output_gradient * layers[2][0].mT * (1 - activations[2] ** 2)
    return [delta @ layers[1][0].mT * (1 - activations[1] ** 2), delta, output_gradient]


def compute_likelihood_gradient(weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the gradient of each network's mean negative log likelihood with respect to its `weights`.

    Each network has its own batch: `inputs` has the shape (networks, rows, features), and `targets` has the
    shape (networks, rows).
    """
    gradient, (_, batch_size, feature_count) = np.empty_like(weights), inputs.shape
    layers = split_layers(weights, feature_count)
    activations = _compute_activations(layers, inputs)
    residuals = activations[-1] - targets[..., None]
    output_gradient = residuals * (np.exp(-weights[:, -1:, None]) / batch_size)
    deltas = _backpropagate(layers, activations, output_gradient)
    gradient_layers = split_layers(gradient, feature_count)
    for (matrix, bias), activation, delta in zip(gradient_layers, activations, deltas, strict=False):
        matrix[:], bias[:] = activation.mT @ delta, delta.sum(axis=1, keepdims=True)
    gradient[:, -1] = (1 - (residuals * output_gradient).sum(axis=(1, 2))) / 2
    return gradient


def _scale_features(features: np.ndarray) -> np.ndarray:
    return (features - 0.5) * INPUT_SCALE


def _build_prior(feature_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the prior mean and variance of each weight."""
    weight_count = (feature_count + 1) * HIDDEN_UNITS + (HIDDEN_UNITS + 1) * (HIDDEN_UNITS + 1) + 1
    variance = np.ones((1, weight_count), np.float32)
    for matrix, _ in split_layers(variance, feature_count):
        matrix /= matrix.shape[1]
    mean = np.zeros_like(variance)
    mean[:, -1] = PRIOR_LOG_NOISE_MEAN
    return mean, variance


class BayesianNeuralNetwork:
    """The `bnn` surrogate, with two tanh hidden layers."""

    is_differentiable: ClassVar[bool] = True
    max_training_rows: ClassVar[int] = 500

    def fit(
        self, data: SurrogateTrainingData, rng: np.random.Generator, memo: Any = None
    ) -> "BayesianNeuralNetworkPosterior":
        inputs, targets = _scale_features(data.features).astype(np.float32), data.targets.astype(np.float32)
        n, feature_count = inputs.shape
        mean, variance = _build_prior(feature_count)
        weights = mean + np.sqrt(variance) * rng.standard_normal((CHAIN_COUNT, mean.size), np.float32)
        velocity, samples = np.zeros_like(weights), []
        window, mean_gradient, mean_squared_gradient = np.ones((3, *weights.shape), np.float32)
        for step, rows in enumerate(rng.integers(n, size=(STEP_COUNT, CHAIN_COUNT, BATCH_SIZE)), 1):
            gradient = n * compute_likelihood_gradient(weights, inputs[rows], targets[rows])
            gradient += (weights - mean) / variance
            if step <= BURN_IN_STEPS:
                # Scale adaptation: estimate each weight's gradient moments over an adaptive window.
                rate = 1 / (window + 1)
                window = window * (1 - mean_gradient**2 / mean_squared_gradient) + 1
                mean_gradient += rate * (gradient - mean_gradient)
                mean_squared_gradient += rate * (gradient**2 + 1e-8 - mean_squared_gradient)
                learning_rate = STEP_SIZE**2 / np.sqrt(mean_squared_gradient)
                noise_std = np.sqrt(np.maximum(2 * FRICTION * learning_rate - STEP_SIZE**4, 0))
            velocity *= 1 - FRICTION
            velocity += noise_std * rng.standard_normal(weights.shape, np.float32) - learning_rate * gradient
            weights = weights + velocity
            if step > BURN_IN_STEPS and (STEP_COUNT - step) % THINNING_INTERVAL == 0:
                samples.append(weights)
        return BayesianNeuralNetworkPosterior(np.vstack(samples).astype(float), feature_count)


class BayesianNeuralNetworkPosterior:
    """An ensemble of sampled networks, one per row of `weights`."""

    memo = None

    def __init__(self, weights: np.ndarray, feature_count: int) -> None:
        self._layers = split_layers(weights, feature_count)
        self._noise_variances = np.exp(weights[:, -1])

    def _compute_outputs(self, features: np.ndarray) -> np.ndarray:
        return _compute_activations(self._layers, _scale_features(features))[-1][..., 0]

    def predict(self, features: np.ndarray) -> SurrogatePrediction:
        outputs = self._compute_outputs(features)
        return SurrogatePrediction(
            outputs.mean(axis=0), outputs.var(axis=0), np.full(len(features), self._noise_variances.mean())
        )

    def compute_gradients(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        activations = _compute_activations(self._layers, _scale_features(features))
        outputs = activations[-1]
        first_layer_deltas = _backpropagate(self._layers, activations, np.ones_like(outputs))[0]
        input_gradients = first_layer_deltas @ self._layers[0][0].mT * INPUT_SCALE
        variance_gradients = 2 * ((outputs - outputs.mean(axis=0)) * input_gradients).mean(axis=0)
        return input_gradients.mean(axis=0), variance_gradients

    def draw_sample_path(self, rng: np.random.Generator) -> SamplePath:
        mixture_weights = sample_mixture_weights(rng, len(self._noise_variances))
        return lambda features: mixture_weights @ self._compute_outputs(features)
