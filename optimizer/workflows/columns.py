"""The first step of every model: the encoding of a table's named columns as a feature matrix."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from optimizer.errors import InputError
from optimizer.tables.inference.booleans import map_booleans
from optimizer.tables.inference.cells import MISSING_MARKERS, quote_text
from optimizer.tables.names import find_column, fold_text, format_names
from optimizer.tables.reader import convert_series
from optimizer.tables.schema import Column, Kind, Reading
from optimizer.workflows.number_scales import NumberScale, measure_scale
from optimizer.workflows.task import Task

MISSING_CODE, UNSEEN_CODE = -1.0, -2.0  # category codes
MAX_MAGNITUDE = 1e30  # squares of larger numbers overflow
MAX_CACHED_CELLS = 1e7
MISSING_RATE_SAMPLE_SIZE = 20_000
ID_EXCLUSION_REASON = "an id"
_INTEGER_PATTERN = re.compile(r"^(-?)0*(\d+)(?:\.0+)?$")
PANDAS_NA_LABELS = {"None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan"}  # missing to `read_csv`

FeatureMatrix = Any  # a float array, or a DataFrame with integer column names if any feature is text


def take_rows(
    features: FeatureMatrix | Callable[[Any], FeatureMatrix], rows: np.ndarray | slice
) -> FeatureMatrix:
    """Return `rows` of `features`, a matrix or a lazy one from `Columns.encode_features_lazily`."""
    if callable(features):
        return features(rows)
    return features[rows] if isinstance(features, np.ndarray) else features.iloc[rows]


def _normalize_label(label: Any) -> str:
    """Return a key that is equal for variants of a category: "Yes " and "yes", or "01" and 1.0."""
    return _INTEGER_PATTERN.sub(r"\1\2", fold_text(str(label)).removesuffix("."))


def _get_column_kind(column: pd.Series) -> Kind:
    if column.dtype == "category":
        return "category"
    return "date" if column.dtype.kind == "M" else "number" if column.dtype.kind in "iuf" else "text"


def _compute_missing_rate(values: pd.Series) -> float:
    """Return the fraction of `values` that are missing, or that `pandas.read_csv` would read as missing."""
    is_missing = values.isna()
    if values.dtype == "category":
        is_missing |= values.isin(PANDAS_NA_LABELS)
    return float(is_missing.mean())


def _is_id_column(column: pd.Series) -> bool:
    sample = column.iloc[:1000]
    return sample.dtype.kind not in "fM" and sample.nunique() > len(sample) / 2


@dataclass(frozen=True)
class Columns:
    """A feature encoder: numbers are kept, dates become days, and categories become codes.

    The codes only identify the categories. Each model learns from its training rows which of them it knows.

    Attributes:
        table: All columns of the training table, because a file without a header is read by position.
        features: The names of the feature columns, in the order of the feature matrix.
        reading: The training table's reading options.
        missing_rates: The fraction of missing training values per feature. Version 0.1 saved none.
        number_scales: The scale of each numeric feature in the training rows. Version 0.1 saved none.
    """

    table: list[Column]
    features: tuple[str, ...]
    reading: Reading
    missing_rates: dict[str, float] | None = None
    number_scales: dict[str, NumberScale] | None = None

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, task: Task, rows: np.ndarray, reading: Reading | None = None
    ) -> "Columns":
        """Build the encoder for the features of `task` from the training `rows` of `frame`.

        `reading` holds the options with which the table was read, which apply to new rows too.
        """
        table, features, missing_rates = [], set(task.features), {}
        number_scales: dict[str, NumberScale] = {}
        sample_rows = rows[:: len(rows) // MISSING_RATE_SAMPLE_SIZE + 1]
        for name, column in frame.items():
            kind, is_feature = _get_column_kind(column), name in features
            values = column.iloc[rows if is_feature and kind == "category" else slice(0)]
            missing_count, levels = int(values.isna().sum()), sorted(map(str, values.dropna().unique()))
            drop_reason = None
            if not is_feature:
                drop_reason = (
                    ID_EXCLUSION_REASON if name != task.target and _is_id_column(column) else "unused"
                )
            table.append(
                Column(name, kind, missing=missing_count, distinct=0, left_out=drop_reason, levels=levels)
            )
            if is_feature:
                missing_rates[name] = _compute_missing_rate(column.iloc[rows[:MISSING_RATE_SAMPLE_SIZE]])
            if is_feature and kind == "number":
                numbers = column.iloc[sample_rows].to_numpy(float, na_value=np.nan)
                number_scales |= {name: scale} if (scale := measure_scale(numbers)) else {}
        return cls(table, task.features, reading or Reading(), missing_rates, number_scales)

    def select_features(self, frame: pd.DataFrame) -> Iterator[tuple[Column, pd.Series]]:
        """Yield each feature's training column with its values in `frame`.

        Raises:
            InputError: If `frame` lacks a feature.
        """
        columns_by_name = {column.name: column for column in self.table}
        for name, frame_name in zip(self.features, self._find_feature_labels(frame), strict=True):
            yield columns_by_name[name], frame[frame_name]

    def encode_features(self, frame: pd.DataFrame, rows: np.ndarray | slice = slice(None)) -> FeatureMatrix:
        """Return the feature matrix for `rows` of `frame`.

        Raises:
            InputError: If `frame` lacks a feature, or has values of another type in one.
        """
        matrix, texts = np.zeros((len(frame.index[rows]), len(self.features))), {}
        for index, (column, all_values) in enumerate(self.select_features(frame)):
            values = all_values.iloc[rows]
            if column.kind == "text":
                texts[index] = values.astype("str").fillna("").to_numpy(object)
            elif column.kind == "category":
                matrix[:, index] = self.encode_categories(column, values)
            else:
                matrix[:, index] = self.encode_numbers(column, values)
        return pd.DataFrame(dict(enumerate(matrix.T)) | texts) if texts else matrix

    def encode_features_lazily(
        self, frame: pd.DataFrame, rows: np.ndarray
    ) -> FeatureMatrix | Callable[[Any], FeatureMatrix]:
        """Return the features of `rows` of `frame` for `take_rows`, lazily if large, to save memory."""
        if len(rows) * len(self.features) <= MAX_CACHED_CELLS:
            return self.encode_features(frame, rows)
        return lambda indices: self.encode_features(frame, rows[indices])

    def _find_feature_labels(self, frame: pd.DataFrame) -> list[Any]:
        """Return the label of each feature's column in `frame`."""
        labels = self._map_generated_labels(frame) | {str(name): name for name in frame.columns}
        feature_labels, missing_names = [], []
        for name in self.features:
            try:
                feature_labels.append(labels[name if name in labels else find_column(labels, name)])
            except InputError:
                missing_names.append(name)
        if missing_names:
            raise InputError(
                "file", f"The table lacks columns that the model needs: {format_names(missing_names)}."
            )
        return feature_labels

    def _map_generated_labels(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Map training column names to the labels that pandas generates: 3, `Unnamed: 3` and `size.1`."""
        column_count = len(frame.columns)
        # If the columns were renumbered after one was dropped, their numbers no longer identify them.
        is_renumbered = column_count < len(self.table) and list(frame.columns) == list(range(column_count))
        is_ambiguous = is_renumbered and any(column.left_out for column in self.table[:column_count])
        labels = {}
        for label in frame.columns:
            if unnamed := re.fullmatch(r"Unnamed: (\d+)", str(label)):
                labels[f"column_{int(unnamed[1]) + 1}"] = label
            elif isinstance(label, int) and self.reading.header is False and not is_ambiguous:
                labels[f"column_{label + 1}"] = label
            elif (duplicate := re.fullmatch(r"(.+)\.(\d+)", str(label))) and duplicate[1] in frame.columns:
                labels[f"{duplicate[1]}_{int(duplicate[2]) + 1}"] = label
        return labels

    def encode_categories(self, column: Column, values: pd.Series) -> np.ndarray:
        """Return the index in `column.levels` of each of `values`, or `MISSING_CODE` or `UNSEEN_CODE`."""
        exact_codes = {label: float(code) for code, label in enumerate(column.levels)}
        label_indices, labels = pd.factorize(values)
        codes = [exact_codes.get(str(label), UNSEEN_CODE) for label in labels]
        if UNSEEN_CODE in codes:
            markers = (*MISSING_MARKERS, *self.reading.missing.get(column.name, ()))
            normalized_codes = {_normalize_label(marker): MISSING_CODE for marker in markers}
            normalized_codes |= {_normalize_label(label): code for label, code in exact_codes.items()}
            codes = [
                exact_codes.get(str(label), normalized_codes.get(_normalize_label(label), UNSEEN_CODE))
                for label in labels
            ]
            unknown_labels = {
                index: str(labels[index]) for index, code in enumerate(codes) if code == UNSEEN_CODE
            }
            if boolean_levels := map_booleans(unknown_labels.values(), column.levels):
                for index, label in unknown_labels.items():
                    codes[index] = exact_codes[boolean_levels[label]]
        # If training had no missing values, one here is probably a category, such as "None", that pandas read
        # as missing.
        na_codes = (
            [] if column.missing else [exact_codes[label] for label in PANDAS_NA_LABELS & exact_codes.keys()]
        )
        return np.array([*codes, na_codes[0] if len(na_codes) == 1 else MISSING_CODE])[label_indices]

    def encode_numbers(self, column: Column, values: pd.Series) -> np.ndarray:
        """Return numbers as floats and dates as days since 1970, with NaN for missing values.

        Raises:
            InputError: If `values` are not of the kind of `column`.
        """
        if values.dtype.kind == "M" and column.kind == "number" and values.notna().any():
            raise InputError(column.name, f"Column {quote_text(column.name)} holds dates, not numbers.")
        if values.dtype.kind == "M":
            values = values.dt.tz_convert(None) if values.dt.tz else values
        elif values.dtype.kind not in "biuf" or column.kind == "date" or column.name in self.reading.missing:
            values = convert_series(values.rename(column.name), column.kind, self.reading)
        if values.dtype.kind == "M":
            elapsed = values.to_numpy().astype("datetime64[ms]") - np.datetime64(0, "ms")
            return elapsed / np.timedelta64(1, "D")
        numbers = values.to_numpy(float, na_value=np.nan)
        return np.where(np.isinf(numbers), np.nan, numbers.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE))
