"""The multilayer perceptron family."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from optimizer.workflows.families.base import (
    FitContext,
    ModelFamily,
    Settings,
    TrainingSet,
    compute_stage_iterations,
)
from optimizer.workflows.hyperparameters import (
    HyperparameterSpecs,
    define_categorical,
    define_float,
    define_integer,
)
from optimizer.workflows.task import Task

MAX_LAYERS = 4
# Maps the fraction of the epochs at which a phase ends to the factor on its learning rate.
LEARNING_RATE_SCHEDULE = {0.6: 1.0, 0.85: 0.25, 1.0: 0.04}


def _get_layer_sizes(settings: Settings) -> tuple[int, ...]:
    return tuple(settings[f"units{layer}"] for layer in range(1, settings["layers"] + 1))


class MLP(ModelFamily):
    """scikit-learn's multilayer perceptron, trained with a step learning rate schedule."""

    needs_scaling = True
    iteration_parameter = "epochs"

    def get_hyperparameters(self, task: Task) -> HyperparameterSpecs:
        units = define_integer(100, 16, 256, max_value=8_192)
        return {
            "layers": define_integer(1, 1, MAX_LAYERS, log=False, max_value=MAX_LAYERS),
            "units1": units,
            **{
                f"units{layer}": units.with_condition(layers={"min": layer})
                for layer in range(2, MAX_LAYERS + 1)
            },
            "activation": define_categorical("relu", "tanh"),
            "solver": define_categorical("adam", "sgd"),
            "learning_rate": define_float(1e-3, 3e-4, 3e-2),
            "batch_size": define_integer(200, 32, 512),
            "l2": define_float(1e-4, 1e-5, 3.0, min_value=0),
            "epochs": define_integer(
                int(np.clip(2e6 / task.trial_row_count, 10, 200)), 5, min(200, 5e6 / task.trial_row_count)
            ),
        }

    def get_portfolio(self, task: Task) -> list[Settings]:
        batch_size = int(np.clip(2 * math.sqrt(task.trial_row_count), 32, 512))
        common = {"layers": 2, "batch_size": batch_size, "learning_rate": 0.006}
        large = common | {"units1": 192, "units2": 128, "l2": 0.003, "epochs": 60}
        small = common | {"units1": 64, "units2": 32, "l2": 0.1, "epochs": 25}
        regularized = common | {"layers": 1, "units1": 64, "l2": 1.0, "epochs": 15, "scaling": "piecewise"}
        if task.trial_row_count < 5_000 and task.output_count == 1:
            return [small, regularized, large]
        return [
            large,
            large | {"units1": 128, "units2": 64, "l2": 0.05, "epochs": 30, "scaling": "piecewise"},
            regularized,
        ]

    def estimate_fit_seconds(
        self, settings: Settings, row_count: int, feature_count: int, task: Task
    ) -> float:
        sizes = (feature_count, *_get_layer_sizes(settings), task.output_count)
        weight_count = sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
        step_count = math.ceil(row_count / settings["batch_size"])
        step_seconds = 6e-5 * len(sizes) + 5e-9 * weight_count
        return settings["epochs"] * (
            step_count * step_seconds + row_count * (1e-10 * weight_count + 3e-9 * sum(sizes))
        )

    def build_estimator(self, settings: Settings, context: FitContext) -> Any:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        return (MLPClassifier if context.class_count else MLPRegressor)(
            hidden_layer_sizes=_get_layer_sizes(settings),
            activation=settings["activation"],
            solver=settings["solver"],
            learning_rate_init=settings["learning_rate"],
            batch_size=min(settings["batch_size"], context.row_count),
            alpha=settings["l2"],
            max_iter=settings["epochs"],
            n_iter_no_change=settings["epochs"] + 1,
            random_state=context.seed,
        )

    def fit_staged(
        self, model: Any, train: TrainingSet, validation: TrainingSet | None, fractions: Sequence[float]
    ) -> Iterator[None]:
        epochs, learning_rate, completed_epochs = model.max_iter, model.learning_rate_init, 0
        x = train.x.astype(np.float32)
        y = train.y.astype(np.float32) if train.y.dtype.kind == "f" else train.y
        model.set_params(warm_start=True, random_state=np.random.RandomState(model.random_state))
        boundaries = sorted({*fractions, *LEARNING_RATE_SCHEDULE})
        for boundary, end_epoch in zip(boundaries, compute_stage_iterations(epochs, boundaries), strict=True):
            if end_epoch > completed_epochs:
                decay = next(factor for end, factor in LEARNING_RATE_SCHEDULE.items() if boundary <= end)
                model.set_params(
                    max_iter=end_epoch - completed_epochs, learning_rate_init=learning_rate * decay
                )
                model.fit(x, y, sample_weight=train.weights)
                completed_epochs = end_epoch
            if boundary in fractions:
                yield

    def predict(self, model: Any, x: np.ndarray, iterations: int | None) -> np.ndarray:
        return super().predict(model, x.astype(np.float32), iterations).astype(float)
