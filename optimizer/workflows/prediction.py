"""Predictions for a new file, which is read with the training table's reading options."""

from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from optimizer.errors import InputError
from optimizer.tables.reader import read_second_file
from optimizer.workflows.columns import ID_EXCLUSION_REASON
from optimizer.workflows.feature_checks import FeatureMismatch, raise_errors
from optimizer.workflows.model import Blend, TunedModel

CHUNK_ROW_COUNT = 10_000


@dataclass(frozen=True)
class FilePredictions:
    """The predictions for a file.

    Attributes:
        frame: One row per row of the file: its IDs, `prediction`, and class probabilities or an interval.
        mismatches: The features whose values the model could not use in some rows.
    """

    frame: pd.DataFrame
    mismatches: list[FeatureMismatch]

    def mark_unrecognized(self) -> pd.DataFrame:
        """Return `frame` with a last column that names each row's unrecognized features, if there are any."""
        if not self.mismatches:
            return self.frame
        names = np.full(len(self.frame), "", object)
        for mismatch in self.mismatches:
            names[mismatch.row_mask & (names != "")] += ", "
            names[mismatch.row_mask] += mismatch.name
        return self.frame.assign(unrecognized_features=names)


def _predict_in_chunks(model: TunedModel, frame: pd.DataFrame, threads: int) -> pd.DataFrame:
    """Predict chunks of `frame` in parallel, because most pipelines predict on one thread."""
    if len(frame) <= CHUNK_ROW_COUNT or not isinstance(model.predictor, Blend):
        return model.predict_table(frame)
    chunks = (frame.iloc[start : start + CHUNK_ROW_COUNT] for start in range(0, len(frame), CHUNK_ROW_COUNT))
    # The BLAS limit applies to the process, and the OpenMP limit to each thread.
    with threadpool_limits(1), ThreadPoolExecutor(threads, "chunk", threadpool_limits, (1, "openmp")) as pool:
        return pd.concat(pool.map(model.predict_table, chunks))


def compute_predictions(
    model: Any, path: Path, threads: int = 1, *, allow_unrecognized: bool = False, **limits: Any
) -> FilePredictions:
    """Predict each row of a file.

    Args:
        model: A loaded model.joblib.
        path: The file, which is read as the training table was.
        threads: The number of chunks of a long table that are predicted in parallel.
        allow_unrecognized: Whether to predict although a whole feature is unknown or empty.
        **limits: `max_bytes` and `max_columns` for the file.

    Returns:
        The predictions, and the mismatches that did not prevent them.

    Raises:
        UnrecognizedFeatureError: If a whole feature is unknown or empty, and that is not allowed.
        InputError: If `model` is not a study's model, or the file cannot be read like the training table.
    """
    if not isinstance(model, TunedModel):
        raise InputError("model", "This file holds no model that a study made.")
    columns = model.columns
    file = read_second_file(
        path,
        columns.table,
        columns.reading,
        optional=[column.name for column in columns.table if column.left_out],
        id_columns=[column.name for column in columns.table if column.left_out == ID_EXCLUSION_REASON],
        **limits,
    )
    mismatches = model.find_mismatches(file.frame)
    if not allow_unrecognized:
        raise_errors(mismatches)
    # The whole file has been checked. One chunk of a sorted file may be entirely unknown or empty.
    unchecked_model = copy(model)
    unchecked_model.on_unrecognized = "ignore"
    frame = _predict_in_chunks(unchecked_model, file.frame, threads)
    ids = file.ids.reset_index(drop=not file.ids.index.name, allow_duplicates=True)
    ids = ids.drop(columns=frame.columns, errors="ignore")
    if len(ids.columns):
        frame = pd.concat([ids, frame.reset_index(drop=True)], axis=1)
    return FilePredictions(frame, mismatches)
