"""Problems on which tuners are compared. Lower is better, and none needs a download.

`TUNING` may guide changes to a method. `HELD_OUT` has one problem of each of the same kinds, and is only
for checking that a change generalizes.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import datasets, ensemble, model_selection, neural_network, preprocessing, svm

Spec = dict[str, dict[str, Any]]
Params = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    """A search space with its true loss."""

    space: Spec  # parents come before their children
    loss: Callable[[Params], float]  # NaN where the trial fails
    best: float | None = 0.0  # the minimum loss, or None if it is unknown
    noise: float = 0.0  # the standard deviation of the noise on reported scores


def _make_range(kind: str, low: float, high: float, log: bool = False, **when: list[Any]) -> dict[str, Any]:
    return {"type": kind, "low": low, "high": high, "log": log, "when": when}


def _make_choice(*choices: str) -> dict[str, Any]:
    return {"type": "categorical", "choices": list(choices)}


def _make_shifted_problem(
    function: Callable[[np.ndarray], float],
    dimension_count: int,
    effective_count: int,
    offsets: tuple[float, float] = (0.1, 0.35),
    noise: float = 0.0,
) -> Problem:
    """Build a problem from a `function` with its minimum at zero, of `effective_count` of the dimensions.

    The optimum is moved from the centre of the cube by a distance within `offsets` on each axis.
    """
    rng = np.random.default_rng([dimension_count, effective_count])
    names = [f"x{axis}" for axis in rng.permutation(dimension_count)[:effective_count]]
    optimum = 0.5 + rng.choice([-1, 1], effective_count) * rng.uniform(*offsets, effective_count)
    return Problem(
        {f"x{axis}": _make_range("float", 0, 1) for axis in range(dimension_count)},
        lambda params: float(function(np.array([params[name] for name in names]) - optimum)),
        noise=noise,
    )


def _compute_quadratic(x: np.ndarray) -> float:
    return np.geomspace(4, 0.4, len(x)) @ x**2


def _compute_ridge(x: np.ndarray) -> float:
    return np.mean(np.cumsum(x) ** 2) + np.mean(x**2)


def _compute_ripples(x: np.ndarray) -> float:
    return np.mean(8 * x**2 + 0.2 * (1 - np.cos(8 * np.pi * x)))


def _compute_ackley(x: np.ndarray) -> float:
    x = 12 * x
    return 20 * (1 - np.exp(-0.2 * np.sqrt(np.mean(x**2)))) + np.e - np.exp(np.mean(np.cos(2 * np.pi * x)))


def _compute_rosenbrock(x: np.ndarray) -> float:
    x = 1 + 3 * x
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def _compute_cliff(x: np.ndarray) -> float:
    return math.nan if x[0] > 0.02 else _compute_quadratic(x)


def _compute_slanted_cliff(x: np.ndarray) -> float:
    return math.nan if x[0] + x[1] > 0.03 else _compute_ridge(x)


def _make_family_problem(family_count: int, dimension_count: int) -> Problem:
    """Build a problem of model families with their own parameters and different minimum losses."""
    rng = np.random.default_rng([family_count, dimension_count])
    floors, optima = (
        rng.permutation(family_count) * 0.1,
        rng.uniform(0.1, 0.9, (family_count, dimension_count)),
    )
    families = [f"family{index}" for index in range(family_count)]
    space = {"family": _make_choice(*families)}
    for family in families:
        space |= {
            f"{family}_{axis}": _make_range("float", 0, 1, family=[family]) for axis in range(dimension_count)
        }

    def compute_loss(params: Params) -> float:
        index = families.index(params["family"])
        x = np.array([params[f"family{index}_{axis}"] for axis in range(dimension_count)])
        return float(floors[index] + _compute_quadratic(x - optima[index]) / 2)

    return Problem(space, compute_loss)


@cache
def _load_split(table: str) -> list[np.ndarray]:
    features, target = getattr(datasets, f"load_{table}")(return_X_y=True)
    if table == "diabetes":
        target = preprocessing.scale(target)
    size = min(400, len(target) // 2)
    return model_selection.train_test_split(
        preprocessing.scale(features), target, train_size=size, test_size=size, random_state=0
    )


def _train_and_score(model: Callable[..., Any], table: str, params: Params) -> float:
    train_x, test_x, train_y, test_y = _load_split(table)
    with warnings.catch_warnings(action="ignore"):
        try:
            return 1 - model(**params).fit(train_x, train_y).score(test_x, test_y)
        except ValueError as error:
            if any(word in str(error) for word in ("finite", "NaN", "infinity")):
                return math.nan
            raise


def _create_network(model_class: Callable[..., Any], layers: int, units: int, **params: Any) -> Any:
    return model_class(hidden_layer_sizes=(units,) * layers, max_iter=15, random_state=0, **params)


def _make_training_problem(space: Spec, table: str, *model: Any, **fixed_options: Any) -> Problem:
    return Problem(space, partial(_train_and_score, partial(*model, **fixed_options), table), best=None)


_SVM_SPACE = {
    "kernel": _make_choice("rbf", "poly", "sigmoid"),
    "C": _make_range("float", 1e-3, 1e4, log=True),
    "gamma": _make_range("float", 1e-6, 10, log=True),
    "degree": _make_range("int", 1, 5, kernel=["poly"]),
    "coef0": _make_range("float", -2, 2, kernel=["poly", "sigmoid"]),
}
_NETWORK_SPACE = {
    "solver": _make_choice("adam", "sgd"),
    "activation": _make_choice("relu", "tanh", "logistic"),
    "layers": _make_range("int", 1, 4),
    "units": _make_range("int", 4, 96, log=True),
    "learning_rate_init": _make_range("float", 1e-5, 1, log=True),
    "alpha": _make_range("float", 1e-7, 10, log=True),
    "batch_size": _make_range("int", 32, 200, log=True),
    "momentum": _make_range("float", 0, 0.99, solver=["sgd"]),
}
_BOOSTING_SPACE = {
    "learning_rate": _make_range("float", 0.002, 1, log=True),
    "max_depth": _make_range("int", 1, 8),
    "min_samples_leaf": _make_range("int", 1, 80, log=True),
    "subsample": _make_range("float", 0.2, 1),
    "max_features": _make_range("float", 0.05, 1),
}

TUNING = {
    "noisy-bowl": _make_shifted_problem(_compute_quadratic, 6, 6, noise=0.05),
    "sparse-30": _make_shifted_problem(_compute_ridge, 30, 5),
    "far-ripples": _make_shifted_problem(_compute_ripples, 8, 8, offsets=(0.38, 0.48)),
    "cliff": _make_shifted_problem(_compute_cliff, 4, 4),
    "families-4": _make_family_problem(4, 4),
    "svm-diabetes": _make_training_problem(_SVM_SPACE, "diabetes", svm.SVR, max_iter=5_000),
    "network-digits": _make_training_problem(
        _NETWORK_SPACE, "digits", _create_network, neural_network.MLPClassifier
    ),
}
HELD_OUT = {
    "noisy-ackley": _make_shifted_problem(_compute_ackley, 5, 5, noise=0.7),
    "sparse-50": _make_shifted_problem(_compute_quadratic, 50, 10),
    "far-rosenbrock": _make_shifted_problem(_compute_rosenbrock, 6, 6, offsets=(0.38, 0.48)),
    "slanted-cliff": _make_shifted_problem(_compute_slanted_cliff, 5, 5),
    "families-8": _make_family_problem(8, 7),
    "boosting-diabetes": _make_training_problem(
        _BOOSTING_SPACE, "diabetes", ensemble.GradientBoostingRegressor, n_estimators=30, random_state=0
    ),
    "network-diabetes": _make_training_problem(
        _NETWORK_SPACE, "diabetes", _create_network, neural_network.MLPRegressor
    ),
}
PROBLEMS = TUNING | HELD_OUT
