"""Encoding of points, which contain NaN and categories, as the finite features of a surrogate."""

from functools import cached_property, lru_cache

import numpy as np

from optimizer.space import Categorical, Space

INACTIVE_VALUE = 0.5
ONE_HOT_VALUE = 0.5**0.5  # makes the distance between two categories 1, like the length of a range


class PointEncoder:
    """An encoder that outputs the ordered parameters in [0, 1], followed by one-hot categoricals.

    An inactive ordered parameter is encoded as the middle of its range, and an inactive categorical as all
    zeros. `len(encoder)` is the number of features.

    Attributes:
        ordered_columns: The columns of a point that are numeric or ordinal.
        categorical_columns: The columns that are categorical.
        is_categorical: A mask of `categorical_columns`.
        category_counts: The number of choices of each categorical column.
        feature_columns: For each feature, the column that it encodes.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        counts = np.array([p.cardinality if isinstance(p, Categorical) else 0 for p in space.parameters])
        self.ordered_columns = np.flatnonzero(counts == 0)
        self.categorical_columns = np.flatnonzero(counts)
        self.is_categorical = counts > 0
        self.category_counts = counts[self.categorical_columns]
        self._one_hot_columns = np.repeat(self.categorical_columns, self.category_counts)
        self._one_hot_cardinalities = np.repeat(self.category_counts, self.category_counts)
        offsets = np.repeat(self.category_counts.cumsum() - self.category_counts, self.category_counts)
        self._one_hot_levels = np.arange(self.category_counts.sum()) - offsets
        self.feature_columns = np.concatenate([self.ordered_columns, self._one_hot_columns])

    def __len__(self) -> int:
        return len(self.feature_columns)

    @cached_property
    def mean_active_count(self) -> float:
        """The mean number of active parameters in a random configuration."""
        points = self.space.project_points(np.random.default_rng(0).random((128, len(self.space))))
        return float(np.count_nonzero(~np.isnan(points)) / len(points))

    @cached_property
    def branch_column(self) -> int | None:
        """The categorical column that the most conditions depend on, if any. Its choices are the branches."""
        parent_columns = [clause.column for clauses in self.space.conditions for clause in clauses]
        child_counts = (
            np.bincount(np.array(parent_columns, dtype=int), minlength=len(self.space)) * self.is_categorical
        )
        return int(child_counts.argmax()) if child_counts.any() else None

    @property
    def disjoint_branch_count(self) -> int:
        """The number of branches if most parameters are inactive in a typical configuration, or else 0."""
        if self.branch_column is None or self.mean_active_count >= len(self.space) / 2:
            return 0
        return self.space.parameters[self.branch_column].cardinality or 0

    @cached_property
    def default_point(self) -> np.ndarray:
        """A point with every parameter, active or not, at its default or the middle of its range."""
        return np.nan_to_num(self.space.encode([self.space.defaults])[0], nan=0.5)

    def encode_points(self, points: np.ndarray) -> np.ndarray:
        """Encode `points`, with shape (rows, parameters), as features with shape (rows, `len(self)`)."""
        features = points[:, self.feature_columns]
        ordered_count = len(self.ordered_columns)
        numbers, one_hot = features[:, :ordered_count], features[:, ordered_count:]
        numbers[np.isnan(numbers)] = INACTIVE_VALUE
        if one_hot.size:
            levels = np.floor(one_hot * self._one_hot_cardinalities)
            one_hot[:] = ONE_HOT_VALUE * (levels == self._one_hot_levels)
        return features


@lru_cache(maxsize=8)
def get_point_encoder(space: Space) -> PointEncoder:
    """Return the cached encoder of `space`."""
    return PointEncoder(space)
