"""The k-nearest neighbors family."""

from collections.abc import Iterator, Sequence
from typing import Any

from optimizer.workflows.families.base import FitContext, ModelFamily, Settings, TrainingSet
from optimizer.workflows.hyperparameters import HyperparameterSpecs, define_categorical, define_integer
from optimizer.workflows.task import Task


class Neighbors(ModelFamily):
    """Brute-force k-nearest neighbors, with smoothed class probabilities."""

    needs_scaling = True
    supports_sample_weights = False
    max_row_count = 100_000

    def get_hyperparameters(self, task: Task) -> HyperparameterSpecs:
        return {
            "neighbors": define_integer(5, 1, min(100, task.trial_row_count / 4)),
            "votes": define_categorical("uniform", "distance"),
            "distance": define_categorical("euclidean", "manhattan"),
        }

    def get_portfolio(self, task: Task) -> list[Settings]:
        return [{"neighbors": 15, "votes": "distance"}]

    def estimate_fit_seconds(
        self, settings: Settings, row_count: int, feature_count: int, task: Task
    ) -> float:
        seconds_per_feature = 1e-10 if settings["distance"] == "euclidean" else 1e-9
        return 0.02 + row_count * (row_count / 2 + 1_000) * (3e-9 + seconds_per_feature * feature_count)

    def build_estimator(self, settings: Settings, context: FitContext) -> Any:
        from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

        return (KNeighborsClassifier if context.class_count else KNeighborsRegressor)(
            min(settings["neighbors"], context.row_count),
            weights=settings["votes"],
            metric=settings["distance"],
            algorithm="brute",
        )

    def fit_staged(
        self, model: Any, train: TrainingSet, validation: TrainingSet | None, fractions: Sequence[float]
    ) -> Iterator[None]:
        model.fit(train.x, train.y)
        yield

    def predict(self, model: Any, x: Any, iterations: int | None) -> Any:
        predictions = super().predict(model, x, iterations)
        if predictions.ndim == 1:
            return predictions
        smoothing = 0.1 / model.n_neighbors  # avoids probabilities of zero
        return (1 - smoothing) * predictions + smoothing / predictions.shape[1]
