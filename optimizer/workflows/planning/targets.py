"""Encoding of a target column for the metrics."""

import numpy as np
import pandas as pd

from optimizer.workflows.task import Task


def encode_y_true(target: pd.Series, task: Task) -> np.ndarray:
    """Return `target` as floats for regression, or as indexes into `task.classes` for classification.

    With two classes, the positive one is 1. A label that is not in `task.classes` is -1.
    """
    if not task.is_classification:
        return target.to_numpy(float)
    classes = task.classes[:: -1 if task.positive == 0 else 1]
    codes, labels = pd.factorize(target, use_na_sentinel=False)
    return pd.Index(classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))[codes]
