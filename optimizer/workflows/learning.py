"""The fitted parts of a pipeline. model.joblib stores these classes by their import path."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from optimizer.workflows.calibration import Calibration
from optimizer.workflows.columns import FeatureMatrix, take_rows
from optimizer.workflows.families.base import ModelFamily, TrainingSet

BATCH_ROW_COUNT = 150_000
_TRANSFORMS: dict[str, tuple[Callable, Callable]] = {
    "none": (lambda y: y, lambda z: z),
    "root": (lambda y: np.sign(y) * np.sqrt(np.abs(y)), lambda z: z * np.abs(z)),
    "log": (np.arcsinh, np.sinh),  # logarithmic, but linear around zero
}


@dataclass(frozen=True)
class ValueScale:
    """The transformation and standardization of a regression target.

    Attributes:
        transform: A key of `_TRANSFORMS`.
        unit: Divides the target before the transformation.
        centre: The mean of the transformed target.
        spread: Its standard deviation.
        bounds: The range to which predictions are clipped before the inverse transformation.
    """

    transform: str
    unit: float
    centre: float
    spread: float
    bounds: tuple[float, float]

    @classmethod
    def fit(cls, y_true: np.ndarray, transform: str) -> "ValueScale":
        """Fit the scale to the training targets `y_true`, for the transformation named `transform`."""
        unit = 0.1 * np.abs(y_true).mean() or 1.0
        values = _TRANSFORMS[transform][0](y_true / unit)
        # The inverse transformation would amplify an outlying prediction, so predictions are clipped.
        margin = np.inf if transform == "none" else values.std()
        bounds = values.min() - margin, values.max() + margin
        return cls(transform, unit, values.mean(), values.std() or 1.0, bounds)

    def encode_rows(self, x: np.ndarray, y_true: np.ndarray, weights: np.ndarray | None) -> TrainingSet:
        """Return the training set of `x` and `weights`, with `y_true` transformed and standardized."""
        transformed = _TRANSFORMS[self.transform][0](y_true / self.unit)
        return TrainingSet(x, (transformed - self.centre) / self.spread, weights)

    def inverse_transform(self, outputs: np.ndarray) -> np.ndarray:
        """Convert an estimator's `outputs` to the target's units."""
        values = np.clip(outputs.astype(float) * self.spread + self.centre, *self.bounds)
        return _TRANSFORMS[self.transform][1](values) * self.unit


@dataclass(frozen=True)
class ClassScale:
    """The mapping between a task's classes and those that occur in one fit's training rows.

    Attributes:
        seen: The sorted indices of the classes in the training rows.
        count: The number of classes in the task.
    """

    seen: np.ndarray
    count: int

    def encode_rows(self, x: np.ndarray, y_true: np.ndarray, weights: np.ndarray | None) -> TrainingSet:
        """Return the training set of `x`, `y_true` and `weights`, with the classes renumbered.

        Rows of unseen classes are dropped.
        """
        is_seen = np.isin(y_true, self.seen)
        if not is_seen.all():
            x, y_true, weights = x[is_seen], y_true[is_seen], None if weights is None else weights[is_seen]
        return TrainingSet(x, np.searchsorted(self.seen, y_true), weights)

    def inverse_transform(self, outputs: np.ndarray) -> np.ndarray:
        """Convert `outputs`, the seen classes' probabilities, to those of all or the positive class."""
        probabilities = np.zeros((len(outputs), self.count))
        probabilities[:, self.seen] = outputs
        return probabilities[:, 1] if self.count == 2 else probabilities


@dataclass(frozen=True)
class Learned:
    """The settings that a trial fits on its validation rows, and that its refit reuses.

    Attributes:
        iterations: The iteration count with the lowest validation loss, for boosting.
        calibration: Calibrates a classifier's probabilities.
        factor: Corrects the retransformation bias of a transformed regression target.
        threshold: A binary classifier's decision threshold.
    """

    iterations: int | None = None
    calibration: Calibration = field(default_factory=Calibration)
    factor: float = 1.0
    threshold: float = 0.5

    def adjust_predictions(self, predictions: np.ndarray, is_classification: bool) -> np.ndarray:
        """Return `predictions` calibrated if `is_classification`, or else multiplied by `factor`."""
        return self.calibration(predictions) if is_classification else self.factor * predictions

    def to_array(self) -> np.ndarray:
        """Return the settings as the array that is stored with a trial."""
        calibration = self.calibration
        return np.array(
            [self.iterations or 0, calibration.slope, calibration.shift, self.factor, self.threshold]
        )

    @classmethod
    def from_array(cls, array: np.ndarray) -> "Learned":
        """Build the settings from `array`, the result of `to_array`."""
        iterations, slope, shift, factor, threshold = array.tolist()
        return cls(int(iterations) or None, Calibration(slope, shift), factor, threshold)


@dataclass(frozen=True)
class Member:
    """A fitted pipeline: its preprocessor (`preparation`), its estimator and its target scale."""

    family: ModelFamily
    preparation: Pipeline
    estimator: Any
    scale: ValueScale | ClassScale

    def predict_preprocessed(self, x: np.ndarray, iterations: int | None = None) -> np.ndarray:
        """Predict from preprocessed rows `x`, with the first `iterations` boosting iterations or with all."""
        return self.scale.inverse_transform(self.family.predict(self.estimator, x, iterations))

    def predict(self, features: FeatureMatrix) -> np.ndarray:
        """Preprocess `features` and predict from them, in batches."""
        batches = (
            take_rows(features, slice(start, start + BATCH_ROW_COUNT))
            for start in range(0, len(features), BATCH_ROW_COUNT)
        )
        return np.concatenate(
            [self.predict_preprocessed(self.preparation.transform(batch)) for batch in batches]
        )
