"""scikit-learn's histogram gradient boosting, which is also the base of the other boosting families."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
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
    define_fraction,
    define_integer,
)
from optimizer.workflows.task import Task

ABSOLUTE_METRICS = ("mae", "median_ae", "mape")


def compute_patience(learning_rate: float) -> int:
    """Return how many iterations without improvement trigger early stopping at `learning_rate`."""
    return int(np.clip(1.2 / learning_rate, 10, 100))


class GradientBoosting(ModelFamily):
    """Histogram gradient boosting with early stopping on the validation rows."""

    handles_raw_features = True
    iteration_parameter = "iterations"
    seconds_per_leaf = 4e-5  # the library's overhead for each leaf that it grows

    def get_hyperparameters(self, task: Task) -> HyperparameterSpecs:
        row_count = task.trial_row_count
        return {
            "leaves": define_integer(31, 2, min(row_count / 20, 256), min_value=2, max_value=100_000),
            "min_leaf_rows": define_integer(20, 2, min(row_count / 10, 200)),
            "feature_share": define_fraction(1.0, 0.1),
            "learning_rate": define_float(0.1, 0.02, 0.4),
            "l2": define_float(1e-3, 1e-3, 100.0, min_value=0),
            "iterations": define_integer(100, 100, 2_000),
            "loss": define_categorical("squared", "absolute").tune_if(task.metric in ABSOLUTE_METRICS),
        }

    def get_portfolio(self, task: Task) -> list[Settings]:
        row_count = task.trial_row_count
        common: Settings = {"iterations": 1_000, "l2": 1.0}
        if task.metric in ABSOLUTE_METRICS:
            common["loss"] = "absolute"
        shallow = common | {"leaves": 4, "feature_share": 0.3, "min_leaf_rows": 10, "l2": 5.0}
        deep = common | {"leaves": int(np.clip(math.sqrt(row_count) / 3, 10, 128)), "feature_share": 0.6}
        deep |= {"min_leaf_rows": 10, "target_transform": "root" if task.shape.skewed else "none"}
        return [shallow, deep] if row_count < 5_000 else [deep, shallow]

    def compensate_for_fewer_iterations(self, settings: Settings) -> Settings:
        return {
            "learning_rate": max(settings["learning_rate"], min(0.15, round(20 / settings["iterations"], 2)))
        }

    def estimate_fit_seconds(
        self, settings: Settings, row_count: int, feature_count: int, task: Task
    ) -> float:
        leaf_count = min(settings["leaves"], max(2, 0.7 * row_count / settings["min_leaf_rows"]))
        leaf_seconds = self.seconds_per_leaf + 1e-6 * feature_count
        tree_seconds = (leaf_count + 3) * leaf_seconds + row_count * (
            4e-8 + (4e-10 * feature_count + 4e-9) * math.log2(2 * leaf_count)
        )
        return settings["iterations"] * task.output_count * tree_seconds + 5e-8 * row_count * feature_count

    def build_estimator(self, settings: Settings, context: FitContext) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        model_class = HistGradientBoostingClassifier if context.class_count else HistGradientBoostingRegressor
        return model_class(
            loss="log_loss" if context.class_count else f"{settings['loss']}_error",
            max_leaf_nodes=settings["leaves"],
            min_samples_leaf=settings["min_leaf_rows"],
            max_features=float(settings["feature_share"]),
            learning_rate=settings["learning_rate"],
            l2_regularization=settings["l2"],
            max_iter=settings["iterations"],
            categorical_features=list(range(context.categorical_count)) or None,
            early_stopping=False,
            n_iter_no_change=compute_patience(settings["learning_rate"]),
            random_state=context.seed,
        )

    def fit_staged(
        self, model: Any, train: TrainingSet, validation: TrainingSet | None, fractions: Sequence[float]
    ) -> Iterator[None]:
        validation_arguments = (
            {"X_val": validation.x, "y_val": validation.y, "sample_weight_val": validation.weights}
            if validation
            else {}
        )
        model.set_params(early_stopping=bool(validation), warm_start=True)
        # scikit-learn fails on a column that has only missing values in the subsample that it bins.
        is_empty = (~np.isnan(train.x)).sum(axis=0) <= len(train.x) // 10_000
        x = np.where(is_empty, 0.0, train.x) if is_empty.any() else train.x
        has_stopped = False
        for end_iteration in compute_stage_iterations(model.max_iter, fractions):
            if not has_stopped:
                model.set_params(max_iter=end_iteration).fit(
                    x, train.y, sample_weight=train.weights, **validation_arguments
                )
                has_stopped = model.n_iter_ < end_iteration
            yield

    def get_validation_losses(self, model: Any) -> np.ndarray | None:
        return -model.validation_score_[1:] if model.early_stopping else None

    def predict(self, model: Any, x: np.ndarray, iterations: int | None) -> np.ndarray:
        from scipy.special import softmax

        if iterations is None or iterations >= model.n_iter_:
            return super().predict(model, x, None)
        if not hasattr(model, "classes_"):
            return next(islice(model.staged_predict(x), iterations - 1, None))
        logits = next(islice(model.staged_decision_function(x), iterations - 1, None))
        logits = logits.reshape(len(x), -1)
        return softmax(
            np.column_stack([np.zeros(len(x)), logits]) if logits.shape[1] == 1 else logits, axis=1
        )
