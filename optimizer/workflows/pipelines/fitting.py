"""The fit of one pipeline configuration to one set of training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.pipeline import Pipeline

from optimizer.workflows.families.base import FitContext, TrainingSet
from optimizer.workflows.learning import ClassScale, Member, ValueScale
from optimizer.workflows.pipelines.config import PipelineConfig
from optimizer.workflows.pipelines.preprocessing import build_preprocessor, count_categorical_columns


@dataclass(frozen=True)
class PreprocessedRows:
    """Preprocessed features, with their targets encoded as the metrics take them."""

    x: np.ndarray
    y_true: np.ndarray
    weights: np.ndarray | None


def derive_fit_seed(seed: int, replicate: int, fold: int) -> int:
    """Return the seed of the fit of `fold` in run `replicate` of a trial, from the study's `seed`."""
    return int(np.random.default_rng([seed, replicate, fold]).integers(2**31))


def fit_staged(
    config: PipelineConfig,
    preprocessor: Pipeline,
    train: PreprocessedRows,
    validation: PreprocessedRows | None,
    *,
    seed: int,
    threads: int,
    fractions: Sequence[float] = (1.0,),
) -> Iterator[Member]:
    """Fit the estimator of `config` on `train`, and yield it after each of `fractions` of its iterations.

    `preprocessor` is already fitted, and `validation` is used for early stopping only. The estimator uses the
    random `seed` and up to `threads` threads.
    """
    task, settings = config.task, config.settings
    scale: ValueScale | ClassScale
    if task.is_classification:
        scale = ClassScale(np.unique(train.y_true), len(task.classes))
    else:
        scale = ValueScale.fit(train.y_true, settings["target_transform"])

    def encode_rows(rows: PreprocessedRows) -> TrainingSet:
        weights = rows.weights
        if task.is_classification and settings["class_weights"] == "balanced":
            totals = np.bincount(train.y_true, train.weights, len(task.classes))
            class_totals = np.where(totals > 0, totals, np.inf)[rows.y_true]
            weights = (1 if weights is None else weights) / class_totals
        return scale.encode_rows(rows.x, rows.y_true, None if weights is None else weights / weights.mean())

    training_set = encode_rows(train)
    validation_set = encode_rows(validation) if validation else None
    categorical_count = count_categorical_columns(config)
    if settings["augmentation"] == "noise":
        training_set = _append_noisy_copy(training_set, settings["noise"], categorical_count, seed)
    class_count = len(scale.seen) if isinstance(scale, ClassScale) else 0
    context = FitContext(
        class_count, len(training_set.x), training_set.x.shape[1], categorical_count, seed, threads
    )
    member = Member(config.family, preprocessor, config.family.build_estimator(settings, context), scale)
    if validation_set and not len(validation_set.y):  # all of its classes are absent from training
        validation_set = None
    for _ in config.family.fit_staged(member.estimator, training_set, validation_set, fractions):
        yield member


def _append_noisy_copy(
    rows: TrainingSet, noise_level: float, categorical_count: int, seed: int
) -> TrainingSet:
    feature_stds = np.nan_to_num(np.nanstd(rows.x, axis=0))
    feature_stds[:categorical_count] = 0
    feature_stds[np.isin(rows.x, (0, 1)).all(axis=0)] = 0  # indicators stay as they are
    noisy = rows.x + noise_level * feature_stds * np.random.default_rng(seed).standard_normal(rows.x.shape)
    weights = None if rows.weights is None else np.tile(rows.weights, 2)
    return TrainingSet(np.vstack([rows.x, noisy]), np.tile(rows.y, 2), weights)


def build_unfitted_pipeline(config: PipelineConfig) -> Pipeline:
    """Return the preprocessing steps and the estimator of `config` as one pipeline, for display."""
    task = config.task
    context = FitContext(
        len(task.classes),
        task.trial_row_count,
        config.feature_count,
        count_categorical_columns(config),
        task.seed,
        threads=1,
    )
    return Pipeline(
        [
            *build_preprocessor(config).steps,
            ("model", config.family.build_estimator(config.settings, context)),
        ]
    )
