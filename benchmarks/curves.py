"""Problems whose trials report a learning curve. Lower is better, and none needs a download."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from sklearn import datasets, model_selection, neural_network

from benchmarks.problems import Params, Spec


@dataclass(frozen=True)
class CurveProblem:
    """A search space and a function that trains a configuration for `steps` steps."""

    space: Spec
    steps: int
    train: Callable[[Params, np.random.Generator], Iterator[float]]  # yields the loss after each step


def _make_cube(dimension_count: int) -> Spec:
    return {
        f"x{axis}": {"type": "float", "low": 0, "high": 1, "log": False} for axis in range(dimension_count)
    }


def _compute_distance(params: Params) -> float:
    x = np.array([params[f"x{axis}"] for axis in range(6)])
    offsets = x - [0.25, 0.7, 0.2, 0.8, 0.35, 0.75]
    return float(
        1 - math.exp(-3 * np.abs(offsets + 0.4 * np.roll(offsets, 1)) ** 1.5 @ np.geomspace(1, 0.2, 6))
    )


def _simulate_curve(
    final_loss: float, time_constant: float, steps: int, rng: np.random.Generator
) -> Iterator[float]:
    """Return a noisy curve that falls from 1 to exactly `final_loss`."""
    remaining = 1 / (1 + (np.arange(1, steps + 1) / (time_constant * steps)) ** 1.3)
    remaining = (remaining - remaining[-1]) / (1 - remaining[-1])
    return iter(final_loss + (1 - final_loss) * remaining + np.r_[rng.normal(0, 0.004, steps - 1), 0])


def _simulate_parallel(params: Params, rng: np.random.Generator) -> Iterator[float]:
    return _simulate_curve(0.1 + 0.5 * _compute_distance(params), 0.04, 40, rng)


def _simulate_crossing(params: Params, rng: np.random.Generator) -> Iterator[float]:
    """Simulate crossing curves: like a learning rate, a high `x0` is better early and worse in the end."""
    return _simulate_curve(0.1 + 0.5 * _compute_distance(params), 0.15 * 0.05 ** params["x0"], 40, rng)


def _simulate_families(params: Params, rng: np.random.Generator) -> Iterator[float]:
    """Simulate model families, of which the one with the worst early loss has the best final loss."""
    floor, time_constant = {"flat": (0.2, 0.001), "quick": (0.16, 0.02), "slow": (0.1, 0.2)}[params["family"]]
    return _simulate_curve(floor + 0.3 * _compute_distance(params), time_constant, 16, rng)


def _simulate_folds(params: Params, rng: np.random.Generator) -> Iterator[float]:
    """Simulate running means over five folds, of which the first is the easiest."""
    fold_noise = rng.normal(0, 0.02, 5)
    scores = (
        0.1
        + 0.5 * _compute_distance(params)
        + np.array([-0.05, 0.03, 0.01, -0.01, 0.02])
        + fold_noise
        - fold_noise.mean()
    )
    return iter(np.cumsum(scores) / np.arange(1, 6))


@cache
def _load_digits() -> list[np.ndarray]:
    images, labels = datasets.load_digits(return_X_y=True)
    return model_selection.train_test_split(images / 16, labels, train_size=500, random_state=0)


def _train_network(params: Params, rng: np.random.Generator) -> Iterator[float]:
    train, validation, train_labels, labels = _load_digits()
    settings = {name: value for name, value in params.items() if name != "width"}
    model = neural_network.MLPClassifier(params["width"], solver="sgd", random_state=0, **settings)
    while True:
        model.partial_fit(train, train_labels, classes=range(10))
        yield float(1 - model.predict_proba(validation)[np.arange(len(labels)), labels].mean())


_NETWORK_SPACE: Spec = {
    "width": {"type": "int", "low": 4, "high": 128, "log": True},
    "batch_size": {"type": "int", "low": 32, "high": 500, "log": True},
    "learning_rate_init": {"type": "float", "low": 1e-4, "high": 1, "log": True},
    "momentum": {"type": "float", "low": 0.1, "high": 0.99, "log": False},
    "alpha": {"type": "float", "low": 1e-5, "high": 10, "log": True},
}
_FAMILY_SPACE: Spec = {"family": {"type": "categorical", "choices": ["flat", "quick", "slow"]}}

CURVE_PROBLEMS = {
    "parallel": CurveProblem(_make_cube(6), 40, _simulate_parallel),
    "crossing": CurveProblem(_make_cube(6), 40, _simulate_crossing),
    "families": CurveProblem(_FAMILY_SPACE | _make_cube(6), 16, _simulate_families),
    "folds": CurveProblem(_make_cube(6), 5, _simulate_folds),
    "digits-network": CurveProblem(_NETWORK_SPACE, 24, _train_network),
}
