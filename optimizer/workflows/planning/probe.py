"""The probe: a fast model that is scored under different folds of the same rows.

It combines ridge regression, an offset per category, and extremely randomized trees on the residuals. It
therefore fits smooth effects, and memorizes rows as a tuned model can. Classes are regressed as indicators.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from optimizer.workflows.task import Task

MAX_FEATURES = 100
MAX_TREE_FEATURES = 14
MAX_CLASSES = 6  # rarer classes are merged
TREE_COUNT = 8

FoldIndices = Iterable[tuple[np.ndarray, np.ndarray]]


def encode_target(target: pd.Series, task: Task) -> np.ndarray:
    """Return `target` as a (rows, outputs) matrix for `task`: winsorized values, or class indicators."""
    if not task.is_classification:
        values = target.to_numpy(float)
        return values.clip(*np.quantile(values, [0.005, 0.995])).clip(-1e70, 1e70)[:, None]
    codes = pd.factorize(target)[0]
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes].clip(max=MAX_CLASSES - 1)
    return ranks[:, None].astype(float) if ranks.max() <= 1 else np.eye(ranks.max() + 1)[ranks]


def _standardize(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "M":
        column = (column - column.min()).dt.total_seconds()
    values = column.to_numpy(float)
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return np.zeros(len(values))
    values = np.where(is_finite, values, np.median(values[is_finite])).clip(-1e100, 1e100)
    return ((values - values.mean()) / (values.std() or 1)).clip(-6, 6)


@dataclass(frozen=True)
class ProbeModel:
    """The encoded inputs of the probe model for one sample of rows."""

    target: np.ndarray  # (rows, outputs)
    numbers: np.ndarray  # (rows, columns), standardized; the inputs of the ridge regression
    categories: list[np.ndarray]  # the integer codes of each category column
    tree_inputs: np.ndarray  # (rows, at most MAX_TREE_FEATURES)

    @classmethod
    def from_rows(
        cls, sample: pd.DataFrame, task: Task, groups: np.ndarray | None = None, times: Sequence[str] = ()
    ) -> "ProbeModel":
        """Encode a sample of the table.

        Args:
            sample: The rows.
            task: The task, which names the target and the features. Free text is not used.
            groups: Each row's group or period. In a wide table, the trees get the features that vary
                most between groups, and those that covary most with the target.
            times: Numeric features that hold times. Like dates, they are not extrapolated.

        Returns:
            The probe for these rows.
        """
        target = encode_target(sample[task.target], task)
        kinds = dict(list(zip(task.features, task.kinds, strict=True))[:MAX_FEATURES])
        codes = {
            name: pd.factorize(sample[name])[0] + 1 for name, kind in kinds.items() if kind == "category"
        }
        inputs = {
            name: _standardize(pd.Series(codes[name]) if name in codes else sample[name])
            for name, kind in kinds.items()
            if kind != "text"
        }
        matrix = np.column_stack([np.zeros(len(sample)), *inputs.values()])
        is_linear = [True, *(kinds[name] == "number" and name not in times for name in inputs)]
        tree_inputs = matrix[:, _select_tree_inputs(matrix, target, groups)].astype(np.float32)
        return cls(target, matrix[:, is_linear], list(codes.values()), tree_inputs)

    def compute_linear_residuals(self) -> np.ndarray:
        """Return the residuals of the ridge regression alone, fitted on all rows."""
        return self.target - self._predict_linear(self.target, np.arange(len(self.target)))

    def compute_losses(self, folds: FoldIndices, groups: np.ndarray | None = None) -> np.ndarray:
        """Fit the probe in each fold, and score its validation rows.

        Args:
            folds: Pairs of training and validation indices.
            groups: An additional category for each row, such as an id that is read as a number.

        Returns:
            Each row's squared error, or NaN for a row that no fold validates.
        """
        from sklearn.tree import ExtraTreeRegressor

        losses = np.full(len(self.target), np.nan)
        categories = self.categories if groups is None else [*self.categories, groups]
        for training, validation in folds:
            residuals = self.target - self._predict_linear(self.target, training)
            for codes in sorted(categories, key=np.max):
                residuals -= _predict_offsets(codes, residuals, training)
            residuals -= self._predict_linear(residuals, training)
            x, y = self.tree_inputs[training], residuals[training]
            x_validation = self.tree_inputs[validation]
            errors = residuals[validation]
            for seed in range(TREE_COUNT):
                tree = ExtraTreeRegressor(max_features=0.7, random_state=seed).fit(x, y, check_input=False)
                errors -= tree.predict(x_validation, check_input=False).reshape(errors.shape) / TREE_COUNT
            losses[validation] = (errors**2).sum(axis=1)
        return losses

    def _predict_linear(self, target: np.ndarray, training: np.ndarray) -> np.ndarray:
        centered, mean = self.numbers - self.numbers[training].mean(axis=0), target[training].mean(axis=0)
        x = centered[training]
        penalty = np.eye(x.shape[1]) * x.shape[1] / 2
        return mean + centered @ np.linalg.solve(x.T @ x + penalty, x.T @ (target[training] - mean))


def _sum_by_code(codes: np.ndarray, values: np.ndarray, code_count: int) -> np.ndarray:
    return np.column_stack([np.bincount(codes, column, code_count) for column in values.T])


def _predict_offsets(codes: np.ndarray, residuals: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Return each row's category mean, shrunk as in a random-effects model."""
    values, sizes = residuals[training], np.bincount(codes[training], minlength=codes.max() + 1)
    means = _sum_by_code(codes[training], values, len(sizes)) / sizes.clip(1)[:, None]
    degrees_of_freedom = len(training) - np.count_nonzero(sizes)
    if degrees_of_freedom < 10:
        return np.zeros_like(residuals)
    within_variance = ((values - means[codes[training]]) ** 2).sum() / degrees_of_freedom
    between_variance = max((values**2).sum() / len(training) - within_variance, 0)
    shrinkage = sizes * between_variance / (sizes * between_variance + within_variance + 1e-300)
    return (means * shrinkage[:, None])[codes]


def _select_tree_inputs(matrix: np.ndarray, target: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return the indexes of the columns of `matrix` that the trees use."""
    if matrix.shape[1] <= MAX_TREE_FEATURES or groups is None:
        return np.arange(min(matrix.shape[1], MAX_TREE_FEATURES))
    groups = pd.factorize(groups)[0]
    sizes = np.bincount(groups)
    between_group_variation = (_sum_by_code(groups, matrix, len(sizes)) ** 2 / sizes[:, None]).sum(axis=0)
    covariances = np.abs(matrix.T @ (target - target.mean(axis=0))).max(axis=1)
    ranks = [np.argsort(np.argsort(-relevance)) for relevance in (between_group_variation, covariances)]
    return np.argsort(np.minimum(*ranks), kind="stable")[:MAX_TREE_FEATURES]
