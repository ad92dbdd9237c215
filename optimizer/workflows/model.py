"""The estimators that users download. They take the original columns and do not depend on Django.

model.joblib pickles these classes, so their import paths and attribute names must not change.
"""

from collections import ChainMap
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from optimizer.errors import InputError
from optimizer.versions import FORMAT_VERSIONS, check_format_version
from optimizer.workflows.calibration import Calibration, Intervals, apply_threshold
from optimizer.workflows.columns import Columns, FeatureMatrix
from optimizer.workflows.drift import Drift
from optimizer.workflows.feature_checks import FeatureMismatch, emit_warnings, find_mismatches, raise_errors
from optimizer.workflows.learning import Learned, Member
from optimizer.workflows.scoring.metrics import predict_classes
from optimizer.workflows.task import Task, are_boolean_labels


class Predictor(Protocol):
    """The fitted part of a `TunedModel`, which predicts from encoded features."""

    def predict(self, features: FeatureMatrix) -> np.ndarray:
        """Return one prediction per row of `features`, as `y_pred` in `scoring.metrics`."""

    def get_vocabulary(self, feature_index: int) -> Container[str]:
        """Return the words that the model knows in the text feature at `feature_index`."""


@dataclass(frozen=True)
class Blend:
    """A weighted mean of fitted pipelines. A single model is a blend with one member.

    Attributes:
        members: The weight, the fitted pipeline and the validation-fitted settings of each member.
        classifies: Whether the task is classification.
        calibration: Calibrates the mean probabilities of a classification ensemble.
    """

    members: list[tuple[float, Member, Learned]]
    classifies: bool
    calibration: Calibration | None = None

    def predict(self, features: FeatureMatrix) -> np.ndarray:
        weighted_predictions = (
            weight * learned.adjust_predictions(member.predict(features), self.classifies)
            for weight, member, learned in self.members
        )
        mean = np.asarray(sum(weighted_predictions))
        return self.calibration(mean) if self.calibration else mean

    def get_vocabulary(self, feature_index: int) -> Container[str]:
        encoders = (member.preparation["encode"][f"text{feature_index}"] for _, member, _ in self.members)
        return ChainMap(*(encoder.words_.vocabulary_ for encoder in encoders))


class TunedModel(BaseEstimator):
    """The base class of a study's final model, which is a fitted scikit-learn estimator.

    Attributes:
        task: The task that the model was trained for.
        columns: Encodes a table's columns as features.
        predictor: Predicts from the encoded features.
        versions: The version of each library that the model was trained with.
        format_version: The version of the model.joblib format.
        on_unrecognized: What to do when a whole feature is unknown or empty. Unknown values in only some rows
            cause a warning, unless this is "ignore".
    """

    format_version: int
    on_unrecognized: Literal["raise", "warn", "ignore"] = "raise"

    def __new__(cls, *args: Any, format_version: int = 1, **kwargs: Any) -> Self:
        """Check `format_version`, so that unpickling rejects a newer format before it loads any attribute.

        Files of format 1 pass no version.
        """
        check_format_version("model", format_version, "model")
        model = super().__new__(cls)
        model.format_version = format_version
        return model

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, int]]:
        return (), {"format_version": self.format_version}

    def __init__(self, task: Task, columns: Columns, predictor: Predictor, versions: dict[str, str]) -> None:
        self.task, self.columns, self.predictor, self.versions = task, columns, predictor, versions
        self.format_version = FORMAT_VERSIONS["model"]

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{type(self).__name__}(target={self.task.target!r}, features={len(self.task.features)})"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, *data: Any) -> None:
        """Raise `TypeError` for any `data`, because a final model cannot be fitted again."""
        raise TypeError("This model is already fitted. To train on other rows, start a study on them.")

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns that the model needs."""
        return np.array(self.task.features, dtype=object)

    def _predict_raw(self, table: pd.DataFrame) -> np.ndarray:
        if not isinstance(table, pd.DataFrame):
            raise InputError("file", "The model takes a pandas DataFrame with the original columns.")
        if not len(table):
            return np.empty((0, self.task.output_count) if self.task.output_count > 1 else 0)
        return self.predictor.predict(self._encode_table(table))

    def find_mismatches(self, table: pd.DataFrame) -> list[FeatureMismatch]:
        """Return the features of `table` that are empty or have values unknown to the model."""
        return find_mismatches(self.columns, self.task, table, self.predictor.get_vocabulary)

    def _encode_table(self, table: pd.DataFrame) -> FeatureMatrix:
        if self.on_unrecognized != "ignore":
            mismatches = self.find_mismatches(table)
            if self.on_unrecognized != "warn":
                raise_errors(mismatches, 'Correct the table, or set model.on_unrecognized = "warn".')
            emit_warnings(mismatches)
        return self.columns.encode_features(table)

    def predict_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a DataFrame with the prediction and its uncertainty for each row of `table`."""
        raise NotImplementedError


class TunedClassifier(ClassifierMixin, TunedModel):
    """The final model of a classification study, as loaded from `model.joblib`.

    Attributes:
        threshold_: In binary classification, the probability above which the positive class is predicted.
    """

    threshold_ = 0.5

    @property
    def classes_(self) -> np.ndarray:
        """The class labels, in the order of the columns of `predict_proba`."""
        if are_boolean_labels(self.task.classes):
            return np.array([False, True])
        return np.array(self.task.classes, dtype=object if isinstance(self.task.classes[0], str) else None)

    def predict_proba(self, table: pd.DataFrame) -> np.ndarray:
        """Predict calibrated class probabilities.

        Args:
            table: Rows with the original feature columns, which are matched by name.

        Returns:
            An array of shape (rows, classes), with its columns in the order of `classes_`.

        Raises:
            InputError: If `table` is not a DataFrame, lacks a feature, or has a feature that is entirely
                unknown or empty.
        """
        return self.to_class_probabilities(self._predict_raw(table))

    def to_class_probabilities(self, predictions: np.ndarray) -> np.ndarray:
        """Convert the predictor's `predictions` to one column per class, in the order of `classes_`."""
        if predictions.ndim > 1:
            return predictions / predictions.sum(axis=1, keepdims=True)
        return np.column_stack([1 - predictions, predictions])[:, :: 1 if self.task.positive else -1]

    def select_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the label for each row of `probabilities`, applying `threshold_` to two classes."""
        if self.task.output_count > 1:
            return self.classes_[predict_classes(probabilities)]
        positive = self.task.positive
        is_positive = predict_classes(apply_threshold(probabilities[:, positive], self.threshold_))
        return self.classes_[np.where(is_positive, positive, 1 - positive)]

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        """Predict class labels.

        Args:
            table: Rows with the original feature columns, which are matched by name.

        Returns:
            One label from `classes_` per row.

        Raises:
            InputError: In the same cases as `predict_proba`.
        """
        return self.select_labels(self.predict_proba(table))

    def predict_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Predict class labels together with their probabilities.

        Args:
            table: Rows with the original feature columns, which are matched by name.

        Returns:
            A DataFrame with the index of `table`, the column `prediction`, and a column `probability_LABEL`
                for each class.

        Raises:
            InputError: In the same cases as `predict_proba`.
        """
        return self.build_prediction_frame(self.predict_proba(table)).set_index(table.index)

    def build_prediction_frame(self, probabilities: np.ndarray) -> pd.DataFrame:
        """Return the result of `predict_table` for class `probabilities`, with a default index."""
        probability_columns = {
            f"probability_{label}": column
            for label, column in zip(self.classes_, probabilities.T, strict=True)
        }
        return pd.DataFrame({"prediction": self.select_labels(probabilities)} | probability_columns)


class TunedRegressor(RegressorMixin, TunedModel):
    """The final model of a regression study, as loaded from `model.joblib`.

    Attributes:
        intervals_: The quantiles of the validation errors, which give the prediction intervals.
        drift_: How errors grow with the time since the last training row. It is None unless the split is by
            time and the validation errors grow.
    """

    intervals_: Intervals
    drift_: Drift | None = None

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        """Predict the target.

        Args:
            table: Rows with the original feature columns, which are matched by name.

        Returns:
            One value per row, in the target's units.

        Raises:
            InputError: If `table` is not a DataFrame, lacks a feature, or has a feature that is entirely
                unknown or empty.
        """
        return self._predict_raw(table)

    def predict_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Predict the target with a 90% prediction interval.

        Args:
            table: Rows with the original feature columns, which are matched by name.

        Returns:
            A DataFrame with the index of `table` and the columns `prediction`, `lower` and `upper`.

        Raises:
            InputError: In the same cases as `predict`.
        """
        predictions = self.predict(table)
        lower, upper = self.intervals_(predictions).T
        result = pd.DataFrame({"prediction": predictions, "lower": lower, "upper": upper}, index=table.index)
        return self.drift_.widen_bounds(result, table) if self.drift_ else result
