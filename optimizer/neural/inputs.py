"""The encoding of features as network inputs, and the decoding of network outputs.

model.joblib pickles the encoders, so their import paths and attribute names must not change.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from optimizer.neural.blueprint import TEXT_COLUMNS, TEXT_COMPONENTS, count_embedding_rows
from optimizer.tables.images import pixels
from optimizer.tables.schema import Reading
from optimizer.workflows.calibration import softmax
from optimizer.workflows.columns import Columns, FeatureMatrix, take_rows
from optimizer.workflows.task import Task
from optimizer.workflows.transformers import Categories, DateParts, Standardize, Topics

MAX_FIT_ROWS = 100_000  # the first training rows are a representative sample
MIN_STANDARD_DEVIATION = 1e-3  # in standard deviations of the target


@dataclass(frozen=True)
class ImageColumns(Columns):
    """A feature encoder whose feature matrix is a stack of images."""

    def encode_features(self, frame: pd.DataFrame, rows: np.ndarray | slice = slice(None)) -> FeatureMatrix:
        return pixels.stack_images(frame[self._find_feature_labels(frame)[0]].iloc[rows], self.reading)


def build_columns(frame: pd.DataFrame, task: Task, rows: np.ndarray, reading: Reading) -> Columns:
    """Build the feature encoder of `task` from the training `rows` of `frame`, read with `reading`."""
    if not task.shape.image:
        return Columns.from_frame(frame, task, rows, reading)
    table = Columns.from_frame(frame, task, rows).table
    table = [replace(column, kind="image") if column.name in task.features else column for column in table]
    return ImageColumns(table, task.features, replace(reading, image_shape=list(task.shape.image)))


@dataclass(frozen=True)
class NetworkInputs:
    """Encoded rows. Images stay bytes until a batch is taken, and are then shifted and scaled."""

    values: np.ndarray
    codes: np.ndarray  # embedding indices, with shape (rows, categorical features)
    shift: float = 0.0
    scale: float = 1.0


class ImageEncoder:
    """An encoder that standardizes pixels by the mean and standard deviation of the training images."""

    def __init__(self, images: np.ndarray) -> None:
        sample = images[:2_000]
        self.shift, self.scale = -float(sample.mean()), 1 / (float(sample.std(dtype=np.float32)) or 1.0)

    def __call__(self, images: np.ndarray) -> NetworkInputs:
        return NetworkInputs(images, np.empty((len(images), 0), np.int64), self.shift, self.scale)


def _select_columns(features: FeatureMatrix, indices: list[int]) -> np.ndarray:
    return features[:, indices] if isinstance(features, np.ndarray) else features[indices].to_numpy(float)


class TableEncoder:
    """An encoder to standardized numbers, dates and text features, and to embedding indices."""

    def __init__(self, task: Task, features: FeatureMatrix, y_true: np.ndarray) -> None:
        self.task = task
        numeric = _select_columns(features, task.get_feature_indices("number", "date"))
        self.medians = np.nan_to_num(np.nanmedian(numeric, axis=0))
        self.standardize = Standardize().fit(self._encode_numeric(features))
        self.topics = {
            index: Topics(TEXT_COMPONENTS, task.is_classification, task.seed).fit(features[index], y_true)
            for index in task.get_feature_indices("text")
        }
        self.categories = {
            index: Categories(row_count - 1, unknown=row_count - 1).fit(_select_columns(features, [index]))
            for index, row_count in zip(
                task.get_feature_indices("category"), count_embedding_rows(task), strict=True
            )
        }

    def _encode_numeric(self, features: FeatureMatrix) -> np.ndarray:
        indices = self.task.get_feature_indices("number", "date")
        values = _select_columns(features, indices)
        imputed = np.where(np.isnan(values), self.medians, values)
        is_date = np.array([self.task.kinds[index] == "date" for index in indices], bool)
        missing_indicators = [np.isnan(values)] if self.task.shape.missing else []
        return np.hstack(
            [imputed[:, ~is_date], DateParts("cycles").transform(imputed[:, is_date]), *missing_indicators]
        )

    def __call__(self, features: FeatureMatrix) -> NetworkInputs:
        blocks = [self.standardize.transform(self._encode_numeric(features))]
        for index, topics in self.topics.items():  # a small vocabulary gives fewer columns
            columns = topics.transform(features[index])
            blocks.append(np.pad(columns, ((0, 0), (0, TEXT_COLUMNS - columns.shape[1]))))
        codes = np.empty((len(features), len(self.categories)), np.int64)
        offsets = np.cumsum([0, *count_embedding_rows(self.task)])
        for column, (index, categories) in enumerate(self.categories.items()):
            codes[:, column] = (
                offsets[column] + categories.transform(_select_columns(features, [index]))[:, 0]
            )
        return NetworkInputs(np.hstack(blocks, dtype=np.float32), codes)


@dataclass(frozen=True)
class Encoding:
    """The input encoder and the target scale that are fitted on one fold's training rows.

    Attributes:
        inputs: An `ImageEncoder` or a `TableEncoder`.
        classes: The number of classes, or zero for regression.
        centre: The mean of the target.
        spread: The standard deviation of the target.
    """

    inputs: Any
    classes: int
    centre: float
    spread: float

    @classmethod
    def fit(cls, task: Task, features: FeatureMatrix, y_true: np.ndarray, training: np.ndarray) -> "Encoding":
        """Fit the encoding of `task` on the rows of `features` and `y_true` at the indices `training`."""
        rows = training[:MAX_FIT_ROWS]
        features, y_true = take_rows(features, rows), y_true[rows]
        encoder = ImageEncoder(features) if task.shape.image else TableEncoder(task, features, y_true)
        return cls(encoder, len(task.classes), float(y_true.mean()), float(y_true.std()) or 1.0)

    def encode_targets(self, y_true: np.ndarray) -> np.ndarray:
        """Return `y_true` as class indices or as standardized values."""
        if self.classes:
            return y_true.astype(np.int64)
        return ((y_true - self.centre) / self.spread).astype(np.float32)

    def decode_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """Convert network `outputs` to probabilities, or to columns of means and standard deviations."""
        outputs = outputs.astype(float)
        if self.classes:
            return softmax(outputs[:, 1] - outputs[:, 0] if self.classes == 2 else outputs)
        stds = np.logaddexp(0, outputs[:, 1]) + MIN_STANDARD_DEVIATION
        return np.column_stack([self.centre + self.spread * outputs[:, 0], self.spread * stds])
