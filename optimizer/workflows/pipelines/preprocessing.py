"""The preprocessing stage as a scikit-learn pipeline. It is fitted on training rows only."""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline

from optimizer.workflows.columns import FeatureMatrix, take_rows
from optimizer.workflows.learning import BATCH_ROW_COUNT
from optimizer.workflows.pipelines.config import PipelineConfig
from optimizer.workflows.transformers import Categories, DateParts, Piecewise, Ranks, Standardize, Topics


def build_preprocessor(config: PipelineConfig) -> Pipeline:
    """Return the unfitted preprocessing pipeline of `config`."""
    task, settings = config.task, config.settings
    # Categories come first, because boosting identifies them by column index.
    blocks = [
        ("categories", _build_category_steps(config), task.get_feature_indices("category")),
        ("numbers", _build_number_steps(config), task.get_feature_indices("number")),
        (
            "dates",
            [DateParts(settings["dates"]), *_build_number_steps(config)],
            task.get_feature_indices("date"),
        ),
    ]
    transformers: list[tuple[str, Any, Any]] = [
        (name, make_pipeline(*steps) if len(steps) > 1 else steps[0] if steps else "passthrough", columns)
        for name, steps, columns in blocks
        if columns
    ]
    transformers += [
        (f"text{index}", Topics(settings["text_components"], task.is_classification, task.seed), index)
        for index in task.get_feature_indices("text")
    ]
    return Pipeline([("encode", ColumnTransformer(transformers)), *_build_reduction_steps(config)])


def fit_preprocessor(
    config: PipelineConfig, features: FeatureMatrix, rows: np.ndarray, y_true: np.ndarray
) -> tuple[Pipeline, np.ndarray]:
    """Fit the preprocessor of `config`, and return it with the transformed training `rows` of `features`.

    `y_true` has one target per row of `features`. The preprocessor is fitted on the first batch only, which
    is a representative sample, so no step copies a large table.
    """
    preprocessor, first_rows = build_preprocessor(config), rows[:BATCH_ROW_COUNT]
    first_batch = preprocessor.fit_transform(take_rows(features, first_rows), y_true[first_rows])
    x = np.empty((len(rows), first_batch.shape[1]))
    x[:BATCH_ROW_COUNT] = first_batch
    for offset in range(BATCH_ROW_COUNT, len(rows), BATCH_ROW_COUNT):
        batch = slice(offset, offset + BATCH_ROW_COUNT)
        x[batch] = preprocessor.transform(take_rows(features, rows[batch]))
    return preprocessor, x


def count_categorical_columns(config: PipelineConfig) -> int:
    """Return how many leading preprocessed columns the estimator of `config` treats as categorical."""
    uses_codes = config.family.handles_raw_features and config.settings["encoding"] == "codes"
    return config.task.kinds.count("category") if uses_codes else 0


def _build_number_steps(config: PipelineConfig) -> list[Any]:
    if config.family.handles_raw_features:
        return []
    imputation = config.settings["imputation"]
    strategy = "mean" if imputation == "mean" else "median"
    steps = [
        SimpleImputer(strategy=strategy, add_indicator=imputation == "flagged", keep_empty_features=True)
    ]
    if config.family.needs_scaling:
        scalings = {
            "standard": [Standardize],
            "quantile": [Ranks],
            "piecewise": [Standardize, Piecewise],
        }
        steps += [step() for step in scalings[config.settings["scaling"]]]
    return steps


def _build_category_steps(config: PipelineConfig) -> list[Any]:
    task, encoding = config.task, config.settings["encoding"]
    if encoding == "one_hot":
        return [Categories(task.max_one_hot_levels, one_hot=True)]
    if encoding == "codes":
        encoder = Categories() if config.family.handles_raw_features else Categories(unknown=-1)
    else:
        from sklearn.model_selection import KFold
        from sklearn.preprocessing import TargetEncoder

        folds = KFold(5 if task.trial_row_count >= 100 else 2, shuffle=True, random_state=task.seed)
        encoder = TargetEncoder(target_type="auto" if task.is_classification else "continuous", cv=folds)
    return [encoder, Standardize()] if config.family.needs_scaling else [encoder]


def _build_reduction_steps(config: PipelineConfig) -> list[tuple[str, Any]]:
    method, fraction = config.settings["reduction"], config.settings["kept_share"]
    if method == "none" or fraction == 1 or config.family.handles_raw_features:
        return []
    if method == "pca":
        from sklearn.decomposition import PCA

        # Most of the variance lies in a few directions, so the fraction is mapped close to 1.
        scaling = [] if config.family.needs_scaling else [("scale", Standardize())]
        return [*scaling, ("reduce", PCA(1 - (1 - fraction) ** 2 / 2))]
    from sklearn.feature_selection import SelectKBest, f_classif, f_regression

    score_function = f_classif if config.task.is_classification else f_regression
    return [("reduce", SelectKBest(score_function, k=max(1, round(fraction * config.feature_count))))]
