"""Dataset meta-features, by which transfer learning weights the past studies on similar datasets."""

import math

import numpy as np
import pandas as pd

from optimizer.workflows.planning.splits import DataSplit
from optimizer.workflows.task import Task

SAMPLE_ROWS = 1_000
SAMPLE_COLUMNS = 64
EXPLAINED_VARIANCE_FRACTION = 0.95


def compute_meta_features(frame: pd.DataFrame, task: Task, split: DataSplit) -> dict[str, float]:
    """Compute the meta-features of a dataset from a fixed-size sample, without reading any test row.

    Args:
        frame: The table.
        task: The planned task, with its classes and shape.
        split: The split of `frame`.

    Returns:
        Size, class balance, missing value and PCA statistics by name. Those that are not finite are omitted.
    """
    row_count, feature_count = len(split.rows), len(task.features)
    meta_features = {
        "log_rows": math.log(row_count),
        "log_columns": math.log(feature_count),
        "log_rows_per_column": math.log(row_count / feature_count),
        "classes": len(task.classes),
        "log_imbalance": math.log(task.shape.imbalance),
        "category_share": task.kinds.count("category") / feature_count,
    }
    feature_indexes = np.unique(np.linspace(0, feature_count - 1, SAMPLE_COLUMNS).round().astype(int))
    sample = frame[[task.features[index] for index in feature_indexes]].iloc[split.rows[:SAMPLE_ROWS]]
    meta_features["missing_share"] = sample.isna().to_numpy().mean()
    meta_features |= _compute_pca_features(sample.select_dtypes("number").to_numpy(float))
    return {name: round(float(value), 4) for name, value in meta_features.items() if math.isfinite(value)}


def _compute_pca_features(numbers: np.ndarray) -> dict[str, float]:
    """Return statistics of the principal components of the standardized columns of `numbers`."""
    with np.errstate(all="ignore"):
        table = pd.DataFrame(numbers).where(np.isfinite(numbers))
        scaled = np.nan_to_num(((table - table.mean()) / table.std()).to_numpy(), posinf=0, neginf=0)
    scaled = scaled[:, scaled.any(axis=0)]
    if not scaled.size:
        return {}
    variances, eigenvectors = np.linalg.eigh(scaled.T @ scaled)
    variance_ratios = variances[::-1] / variances.sum()
    first_component = scaled @ eigenvectors[:, -1]
    first_component /= first_component.std()
    return {
        "components_share": (np.searchsorted(variance_ratios.cumsum(), EXPLAINED_VARIANCE_FRACTION) + 1)
        / len(variance_ratios),
        "first_component_variance": variance_ratios[0],
        "first_component_skew": abs((first_component**3).mean()),  # a component's sign is arbitrary
        "first_component_kurtosis": (first_component**4).mean() - 3,
    }
