"""The linear family: ridge, lasso and logistic regression."""

import math
from typing import Any

from optimizer.workflows.families.base import FitContext, ModelFamily, Settings
from optimizer.workflows.hyperparameters import HyperparameterSpecs, define_categorical, define_float
from optimizer.workflows.task import Task

LASSO_OPERATIONS = 100_000_000  # of all passes of coordinate descent, within the two limits below
MIN_LASSO_PASSES, MAX_LASSO_PASSES = 300, 20_000


def _build_lasso(strength: float, context: FitContext) -> Any:
    """Build a lasso that converges on correlated columns.

    They need thousands of passes, whose cost the Gram matrix makes independent of the row count. `tol` is
    relative to the target's variance, so it must lie below the noise of a nearly noiseless table.
    """
    from sklearn.linear_model import Lasso

    pass_count = LASSO_OPERATIONS // (context.feature_count * min(context.feature_count, context.row_count))
    return Lasso(
        strength / context.row_count,
        precompute=context.feature_count <= context.row_count,
        max_iter=min(MAX_LASSO_PASSES, max(MIN_LASSO_PASSES, pass_count)),
        tol=1e-7,
    )


def _build_logistic_regression(strength: float, is_l1: bool, context: FitContext) -> Any:
    """Build a logistic regression for the installed version of scikit-learn.

    Version 1.10 replaces `C` and liblinear, but Python 3.11 can only install 1.9.
    """
    from sklearn.linear_model import LogisticRegression

    has_alpha = "alpha" in LogisticRegression().get_params()
    penalty = {"alpha": strength} if has_alpha else {"C": 1 / strength}
    if not is_l1:
        return LogisticRegression(**penalty, max_iter=200)
    solver = "saga" if context.class_count > 2 else "newton-cd" if has_alpha else "liblinear"
    return LogisticRegression(
        **penalty, l1_ratio=1, solver=solver, tol=1e-3, max_iter=30, random_state=context.seed
    )


class Linear(ModelFamily):
    """A linear model with an L1 or L2 penalty."""

    needs_scaling = True

    def get_hyperparameters(self, task: Task) -> HyperparameterSpecs:
        return {
            "penalty": define_categorical("l2", "l1").tune_if(
                task.output_count == 1 and task.trial_row_count <= 50_000
            ),
            "regularization": define_float(1.0, 1e-3, 1e3),
        }

    def get_portfolio(self, task: Task) -> list[Settings]:
        return [
            {"scaling": "piecewise", "regularization": 10.0},
            {
                "penalty": "l1",
                "regularization": 5.0 if task.is_classification else math.sqrt(task.trial_row_count) / 2,
            },
            {"scaling": "quantile", "regularization": 100.0 if task.trial_row_count < 1_000 else 1.0},
        ]

    def estimate_fit_seconds(
        self, settings: Settings, row_count: int, feature_count: int, task: Task
    ) -> float:
        pass_count = (
            100 * (2 + task.output_count / 3)
            if task.is_classification
            else 20 + min(feature_count, row_count) / 10
        )
        return 0.02 + pass_count * row_count * (5e-10 * feature_count + 5e-9 * task.output_count)

    def build_estimator(self, settings: Settings, context: FitContext) -> Any:
        from sklearn.linear_model import Ridge

        strength, is_l1 = settings["regularization"], settings["penalty"] == "l1"
        if not context.class_count:
            return _build_lasso(strength, context) if is_l1 else Ridge(strength)
        return _build_logistic_regression(strength, is_l1, context)
