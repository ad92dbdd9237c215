"""The random forest and extra trees families."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from optimizer.workflows.families.base import (
    FitContext,
    ModelFamily,
    Settings,
    TrainingSet,
    compute_stage_iterations,
)
from optimizer.workflows.hyperparameters import HyperparameterSpecs, define_fraction, define_integer
from optimizer.workflows.task import Task

MAX_FOREST_BYTES = 300e6  # fully grown trees on a large table would fill the memory


class RandomForest(ModelFamily):
    """A random forest whose minimum leaf size keeps it under `MAX_FOREST_BYTES`."""

    iteration_parameter = "trees"
    estimator_prefix = "RandomForest"
    seconds_per_cell = 9e-9

    def get_hyperparameters(self, task: Task) -> HyperparameterSpecs:
        tree_bytes = task.shape.rows * (64 + 8 * task.output_count) / (2 if task.is_classification else 0.5)
        min_leaf_size = math.ceil(100 * tree_bytes / MAX_FOREST_BYTES)
        sqrt_fraction = round(max(0.1, len(task.features) ** -0.5), 2)
        return {
            "trees": define_integer(100, 30, min(500, min_leaf_size * MAX_FOREST_BYTES / tree_bytes)),
            "feature_share": define_fraction(sqrt_fraction if task.is_classification else 1.0, 0.1),
            "min_leaf_rows": define_integer(
                min_leaf_size, min_leaf_size, min_leaf_size * min(30, task.trial_row_count / 10)
            ),
        }

    def get_portfolio(self, task: Task) -> list[Settings]:
        return [{"trees": 120, "feature_share": 0.33, "min_leaf_rows": 4}]

    def estimate_fit_seconds(
        self, settings: Settings, row_count: int, feature_count: int, task: Task
    ) -> float:
        depth = math.log2(max(2, row_count / settings["min_leaf_rows"]))
        row_seconds = self.seconds_per_cell * (2 + feature_count * settings["feature_share"]) * depth
        return settings["trees"] * (9e-4 + row_count * (row_seconds + 1e-8 * task.output_count))

    def build_estimator(self, settings: Settings, context: FitContext) -> Any:
        from sklearn import ensemble

        suffix = "Classifier" if context.class_count else "Regressor"
        return getattr(ensemble, self.estimator_prefix + suffix)(
            n_estimators=settings["trees"],
            max_features=float(settings["feature_share"]),
            min_samples_leaf=settings["min_leaf_rows"],
            random_state=context.seed,
            n_jobs=context.threads,
        )

    def fit_staged(
        self, model: Any, train: TrainingSet, validation: TrainingSet | None, fractions: Sequence[float]
    ) -> Iterator[None]:
        for tree_count in compute_stage_iterations(model.n_estimators, fractions):
            model.set_params(n_estimators=tree_count, warm_start=True).fit(train.x, train.y, train.weights)
            yield


class ExtraTrees(RandomForest):
    """Extremely randomized trees."""

    estimator_prefix = "ExtraTrees"
    seconds_per_cell = 6e-9

    def get_portfolio(self, task: Task) -> list[Settings]:
        return [{"trees": 150, "feature_share": 0.5}]
