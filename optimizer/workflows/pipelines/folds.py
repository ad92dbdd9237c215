"""The preprocessed folds of a split, cached across trials."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from optimizer.lru_cache import LruCache
from optimizer.workflows.columns import Columns, take_rows
from optimizer.workflows.pipelines.config import PipelineConfig
from optimizer.workflows.pipelines.fitting import PreprocessedRows
from optimizer.workflows.pipelines.preprocessing import fit_preprocessor
from optimizer.workflows.planning.splits import DataSplit
from optimizer.workflows.scoring.scorer import RowScorer
from optimizer.workflows.task import Task

MAX_CACHE_BYTES = 200e6
_PREPROCESSING_KEYS = (
    "imputation",
    "scaling",
    "encoding",
    "dates",
    "text_components",
    "reduction",
    "kept_share",
)


@dataclass(frozen=True)
class PreprocessedFold:
    """One fold's rows, transformed by a preprocessor that was fitted on its training rows."""

    preprocessor: Pipeline
    train: PreprocessedRows
    validation: PreprocessedRows
    test: np.ndarray  # the features of the test rows that this fold's model predicts
    fit_seconds: float
    seconds_per_row: float  # to preprocess one row

    @property
    def byte_count(self) -> int:
        """The memory that the fold's feature matrices use."""
        return self.train.x.nbytes + self.validation.x.nbytes + self.test.nbytes


class FoldCache:
    """An LRU cache of preprocessed folds. It holds the test rows' features, but never their targets."""

    def __init__(self, frame: pd.DataFrame, task: Task, split: DataSplit) -> None:
        self._task = task
        self._features = Columns.from_frame(frame, task, split.rows).encode_features_lazily(
            frame, np.concatenate([split.rows, split.test])
        )
        self._development_scorer = RowScorer.from_rows(frame, task, split, split.rows)
        self.fold_indices = list(split.iter_folds(task.row_limit))
        self.test_indices = split.assign_test_rows()
        self._cache = LruCache[PreprocessedFold](
            max_bytes=MAX_CACHE_BYTES, count_bytes=lambda fold: fold.byte_count
        )

    def get_fold(self, config: PipelineConfig, fold: int, fraction: float = 1.0) -> PreprocessedFold:
        """Return the `fold`-th fold, preprocessed for `config`, with `fraction` of its training rows."""
        family = config.family
        key = (
            fold,
            fraction,
            family.handles_raw_features,
            family.needs_scaling,
            *(config.settings[name] for name in _PREPROCESSING_KEYS),
        )
        return self._cache.get_or_create(key, lambda: self._preprocess_fold(config, fold, fraction))

    def _preprocess_fold(self, config: PipelineConfig, fold: int, fraction: float) -> PreprocessedFold:
        training, validation = self.fold_indices[fold]
        training = training[: round(fraction * len(training))]
        started_at = time.perf_counter()
        preprocessor, x = fit_preprocessor(config, self._features, training, self._development_scorer.y_true)
        fitted_at = time.perf_counter()
        held_out_rows = np.concatenate(
            [validation, len(self._development_scorer.y_true) + self.test_indices[fold]]
        )
        held_out = preprocessor.transform(take_rows(self._features, held_out_rows))
        return PreprocessedFold(
            preprocessor,
            self._attach_targets(x, training),
            self._attach_targets(held_out[: len(validation)], validation),
            held_out[len(validation) :],
            fitted_at - started_at,
            (time.perf_counter() - fitted_at) / len(held_out_rows),
        )

    def _attach_targets(self, x: np.ndarray, rows: np.ndarray) -> PreprocessedRows:
        return PreprocessedRows(
            x,
            self._development_scorer.y_true[rows],
            self._development_scorer.weights[rows] if self._task.weight else None,
        )
