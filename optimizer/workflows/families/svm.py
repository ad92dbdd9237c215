"""The support vector machine family."""

from typing import Any

import numpy as np

from optimizer.workflows.families.base import FitContext, ModelFamily, Settings
from optimizer.workflows.hyperparameters import HyperparameterSpecs, define_float
from optimizer.workflows.task import Task

MARGIN_LOGIT_SCALE = 4.0  # from margins to log odds; calibration refines it
_MAX_KERNEL_CELLS = 2_000_000


class SVM(ModelFamily):
    """A support vector machine with an RBF kernel. Probabilities are derived from its margins."""

    needs_scaling = True
    max_row_count = 30_000

    def get_hyperparameters(self, task: Task) -> HyperparameterSpecs:
        return {
            "C": define_float(1.0, 0.05, 100.0),
            "gamma": define_float(1.0, 0.03, 10.0),  # in units of 1 / feature count
            "epsilon": define_float(0.1, 0.02, 0.6, min_value=0).tune_if(not task.is_classification),
        }

    def get_portfolio(self, task: Task) -> list[Settings]:
        if task.output_count > 1:
            return [{"C": 10.0, "gamma": 2.0}, {"C": 5.0, "gamma": 0.4}]
        return [{"C": 2.0, "gamma": 0.7, "epsilon": 0.3}, {"C": 20.0, "gamma": 0.15, "epsilon": 0.15}]

    def estimate_fit_seconds(
        self, settings: Settings, row_count: int, feature_count: int, task: Task
    ) -> float:
        cost_factor = (
            max(1, settings["C"] / 3) ** 0.5 if task.output_count == 1 else 2.5 / task.output_count**0.5
        )
        return 0.01 + row_count**2 * (1.5e-8 + 3e-10 * feature_count) * cost_factor

    def build_estimator(self, settings: Settings, context: FitContext) -> Any:
        from sklearn.svm import SVC, SVR

        arguments = {
            "C": settings["C"],
            "gamma": settings["gamma"] / context.feature_count,
            "max_iter": 10_000 + 10 * context.row_count,
        }
        return SVC(**arguments) if context.class_count else SVR(epsilon=settings["epsilon"], **arguments)

    def predict(self, model: Any, x: np.ndarray, iterations: int | None) -> np.ndarray:
        batch_size = max(1, _MAX_KERNEL_CELLS // max(len(model.support_), len(model.intercept_)))
        return np.concatenate(
            [_predict_batch(model, x[start : start + batch_size]) for start in range(0, len(x), batch_size)]
        )


def _predict_batch(model: Any, x: np.ndarray) -> np.ndarray:
    """Predict with matrix products, which is many times faster than libsvm's loop over rows."""
    vectors = model.support_vectors_
    kernel = 2 * x @ vectors.T
    kernel -= (x**2).sum(axis=1)[:, None]
    kernel -= (vectors**2).sum(axis=1)
    np.exp(np.clip(model.gamma * kernel, -50, 0), out=kernel)
    if not hasattr(model, "classes_"):
        return kernel @ model.dual_coef_[0] + model.intercept_[0]
    class_count, ends = len(model.classes_), np.cumsum(model.n_support_)
    blocks = [slice(end - size, end) for end, size in zip(ends, model.n_support_, strict=True)]
    sums = np.stack([kernel[:, block] @ model.dual_coef_[:, block].T for block in blocks], axis=1)
    i, j = np.triu_indices(class_count, 1)
    pair_margins = sums[:, i, j - 1] + sums[:, j, i] + model.intercept_
    margins = np.zeros((len(x), class_count, class_count))
    # scikit-learn negates the coefficients of a binary classifier.
    margins[:, i, j] = -pair_margins if class_count == 2 else pair_margins
    margins -= margins.transpose(0, 2, 1)
    # The pairwise coupling of Price, Knerr, Personnaz and Dreyfus.
    probabilities = 1 / np.exp(np.clip(-MARGIN_LOGIT_SCALE * margins, -50, 50)).sum(axis=2)
    return probabilities / probabilities.sum(axis=1, keepdims=True)
