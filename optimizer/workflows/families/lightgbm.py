"""Gradient boosting with LightGBM."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from optimizer.workflows.families.base import FitContext, Settings, TrainingSet, compute_stage_iterations
from optimizer.workflows.families.boosting import GradientBoosting, compute_patience
from optimizer.workflows.hyperparameters import HyperparameterSpecs, define_categorical, define_fraction
from optimizer.workflows.task import Task


class LightGBM(GradientBoosting):
    """LightGBM's leaf-wise gradient boosting. `cuts="random"` selects extremely randomized splits."""

    seconds_per_leaf = 4e-6

    def get_hyperparameters(self, task: Task) -> HyperparameterSpecs:
        return super().get_hyperparameters(task) | {
            "row_share": define_fraction(1.0, 0.4),
            "cuts": define_categorical("best", "random"),
        }

    def get_portfolio(self, task: Task) -> list[Settings]:
        overrides = {"learning_rate": 0.05, "row_share": 0.8, "iterations": 2_000}
        inherited = [settings | overrides for settings in super().get_portfolio(task)]
        return [*inherited, inherited[0] | {"cuts": "random", "leaves": 12, "feature_share": 0.7}]

    def build_estimator(self, settings: Settings, context: FitContext) -> Any:
        from lightgbm import LGBMClassifier, LGBMRegressor

        return (LGBMClassifier if context.class_count else LGBMRegressor)(
            objective=None if context.class_count else {"squared": "l2", "absolute": "l1"}[settings["loss"]],
            num_leaves=settings["leaves"],
            min_child_samples=settings["min_leaf_rows"],
            feature_fraction_bynode=settings["feature_share"],
            subsample=settings["row_share"],
            subsample_freq=1,
            extra_trees=settings["cuts"] == "random",
            learning_rate=settings["learning_rate"],
            reg_lambda=settings["l2"],
            n_estimators=settings["iterations"],
            categorical_column=list(range(context.categorical_count)),
            force_col_wise=True,  # otherwise LightGBM picks a layout by timing, and results vary
            random_state=context.seed,
            n_jobs=context.threads,
            verbose=-1,
        )

    def fit_staged(
        self, model: Any, train: TrainingSet, validation: TrainingSet | None, fractions: Sequence[float]
    ) -> Iterator[None]:
        from lightgbm import early_stopping

        categorical_indices = model.get_params()["categorical_column"]
        model.set_params(categorical_column=None)
        options = {"sample_weight": train.weights, "categorical_feature": categorical_indices}
        if validation:
            callback = early_stopping(compute_patience(model.learning_rate), verbose=False)
            options |= {"eval_X": (validation.x,), "eval_y": (validation.y,), "callbacks": [callback]}
            options |= {"eval_sample_weight": [validation.weights]}
        loss_history: list[float] = []
        completed_count, has_stopped = 0, False
        for end_iteration in compute_stage_iterations(model.n_estimators, fractions):
            if end_iteration > completed_count and not has_stopped:
                booster = model.booster_ if completed_count else None
                model.set_params(n_estimators=end_iteration - completed_count).fit(
                    train.x, train.y, init_model=booster, **options
                )
                if validation:
                    [losses] = model.evals_result_["valid_0"].values()
                    model.validation_losses_ = loss_history = loss_history[:completed_count] + losses
                has_stopped = len(loss_history) < end_iteration
                completed_count = model.booster_.current_iteration()
            yield

    def get_validation_losses(self, model: Any) -> np.ndarray | None:
        return np.array(model.validation_losses_) if hasattr(model, "validation_losses_") else None

    def predict(self, model: Any, x: np.ndarray, iterations: int | None) -> np.ndarray:
        predictions = model.booster_.predict(x, num_iteration=iterations, num_threads=model.n_jobs)
        is_binary = predictions.ndim == 1 and hasattr(model, "classes_")
        return np.column_stack([1 - predictions, predictions]) if is_binary else predictions
