"""Gradient boosting with XGBoost."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from optimizer.workflows.families.base import FitContext, Settings, TrainingSet, compute_stage_iterations
from optimizer.workflows.families.boosting import GradientBoosting, compute_patience
from optimizer.workflows.hyperparameters import (
    HyperparameterSpecs,
    define_float,
    define_fraction,
    define_integer,
)
from optimizer.workflows.task import Task


class XGBoost(GradientBoosting):
    """XGBoost's depth-wise gradient boosting."""

    seconds_per_leaf = 2e-5

    def get_hyperparameters(self, task: Task) -> HyperparameterSpecs:
        inherited = super().get_hyperparameters(task)
        return {
            "depth": define_integer(6, 1, 10, log=False, max_value=30),
            "min_leaf_weight": define_float(1.0, 0.1, 50.0, min_value=0),
            "row_share": define_fraction(1.0, 0.4),
            "learning_rate": define_float(0.3, 0.02, 0.4),
            "l2": define_float(1.0, 1e-2, 100.0, min_value=0),
        } | {name: inherited[name] for name in ("feature_share", "iterations", "loss")}

    def get_portfolio(self, task: Task) -> list[Settings]:
        depth = 3 if task.trial_row_count < 5_000 else 7
        subsampling = {"row_share": 0.8, "feature_share": 0.6}
        return [{"depth": depth, "learning_rate": 0.06, **subsampling, "iterations": 1_000}]

    def estimate_fit_seconds(
        self, settings: Settings, row_count: int, feature_count: int, task: Task
    ) -> float:
        return super().estimate_fit_seconds(
            settings | {"leaves": 2 ** settings["depth"], "min_leaf_rows": 10}, row_count, feature_count, task
        )

    def build_estimator(self, settings: Settings, context: FitContext) -> Any:
        from xgboost import XGBClassifier, XGBRegressor

        objective = {} if context.class_count else {"objective": f"reg:{settings['loss']}error"}
        return (XGBClassifier if context.class_count else XGBRegressor)(
            **objective,
            max_depth=settings["depth"],
            min_child_weight=settings["min_leaf_weight"],
            colsample_bynode=settings["feature_share"],
            subsample=settings["row_share"],
            learning_rate=settings["learning_rate"],
            reg_lambda=settings["l2"],
            n_estimators=settings["iterations"],
            feature_types=["c"] * context.categorical_count
            + ["q"] * (context.feature_count - context.categorical_count),
            enable_categorical=True,
            random_state=context.seed,
            n_jobs=context.threads,
        )

    def fit_staged(
        self, model: Any, train: TrainingSet, validation: TrainingSet | None, fractions: Sequence[float]
    ) -> Iterator[None]:
        options: Settings = {"sample_weight": train.weights, "verbose": False}
        if validation:
            model.set_params(early_stopping_rounds=compute_patience(model.learning_rate))
            options |= {
                "eval_set": [(validation.x, validation.y)],
                "sample_weight_eval_set": [validation.weights],
            }
        loss_history: list[float] = []
        completed_count, has_stopped = 0, False
        for end_iteration in compute_stage_iterations(model.n_estimators, fractions):
            if end_iteration > completed_count and not has_stopped:
                booster = model.get_booster() if completed_count else None
                model.set_params(n_estimators=end_iteration - completed_count).fit(
                    train.x, train.y, xgb_model=booster, **options
                )
                if validation:
                    [losses] = model.evals_result_["validation_0"].values()
                    model.validation_losses_ = loss_history = loss_history + losses
                completed_count = model.get_booster().num_boosted_rounds()
                has_stopped = completed_count < end_iteration
            yield

    def get_validation_losses(self, model: Any) -> np.ndarray | None:
        return np.array(model.validation_losses_) if hasattr(model, "validation_losses_") else None

    def predict(self, model: Any, x: np.ndarray, iterations: int | None) -> np.ndarray:
        round_count = model.get_booster().num_boosted_rounds()
        predict = model.predict_proba if hasattr(model, "predict_proba") else model.predict
        return predict(x, iteration_range=(0, min(iterations or round_count, round_count)))
