"""A Mondrian forest, whose splits ignore the targets and whose uncertainty grows away from the data.

A node's box is the bounding box of its rows. The node splits after an exponentially distributed delay,
whose rate is the sum of the box's side lengths, on a feature that is drawn in proportion to its side
length. A query at L1 distance e outside the box branches off at that node with probability 1 - exp(-delay *
e), and takes the node's mean.

A tree stops splitting at the end of its lifetime. With an infinite lifetime it would have no length scale,
and the search would take ever smaller steps around the incumbent.

All trees are grown and traversed together, one level at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from optimizer.bayesian.surrogates.base import SamplePath, SurrogatePrediction, SurrogateTrainingData
from optimizer.bayesian.surrogates.ensemble import compute_min_samples_split, sample_mixture_weights

TREE_COUNT = 12
LIFETIME = 2.0  # multiplied by sqrt(row count) / feature count


@dataclass(frozen=True)
class MondrianLevel:
    """The nodes of all trees at one depth, one per row. The k-th split node has children 2k and 2k + 1."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    split_delay: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    left_child: np.ndarray  # the left child's row in the next level; -1 for a leaf


class MondrianForest:
    """The `mondrian` surrogate."""

    is_differentiable: ClassVar[bool] = False
    max_training_rows: ClassVar[int] = 500

    def fit(
        self, data: SurrogateTrainingData, rng: np.random.Generator, memo: Any = None
    ) -> "MondrianForestPosterior":
        return MondrianForestPosterior(
            list(_grow_levels(data.features.astype(np.float32), data.targets, rng))
        )


def _grow_levels(
    features: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> Iterator[MondrianLevel]:
    n = len(targets)
    nodes, rows = np.divmod(np.arange(TREE_COUNT * n), n)  # (node, training row) pairs, sorted by node
    remaining_lifetime = np.full(TREE_COUNT, LIFETIME * n**0.5 / features.shape[1])
    while len(rows):
        sizes = np.bincount(nodes)
        starts, node_features = sizes.cumsum() - sizes, features[rows]
        low, high = np.minimum.reduceat(node_features, starts), np.maximum.reduceat(node_features, starts)
        mean = np.bincount(nodes, targets[rows]) / sizes
        variance = np.bincount(nodes, (targets[rows] - mean[nodes]) ** 2) / sizes

        cumulative_sides = (high - low).cumsum(axis=1)
        rate = np.maximum(cumulative_sides[:, -1], 1e-12)
        split_delay = rng.exponential(1 / rate)
        is_split = (
            (split_delay < remaining_lifetime)
            & (sizes >= compute_min_samples_split(n))
            & (cumulative_sides[:, -1] > 0)
        )
        feature = (cumulative_sides / rate[:, None] > rng.random((len(sizes), 1))).argmax(axis=1)
        split_index = np.arange(len(sizes)), feature
        threshold = rng.uniform(low[split_index], high[split_index])
        left_child = np.where(is_split, 2 * is_split.cumsum() - 2, -1)
        yield MondrianLevel(low, high, mean, variance, split_delay, feature, threshold, left_child)

        remaining_lifetime = np.repeat((remaining_lifetime - split_delay)[is_split], 2)
        nodes, rows = nodes[is_split[nodes]], rows[is_split[nodes]]
        nodes = left_child[nodes] + (features[rows, feature[nodes]] > threshold[nodes])
        order = nodes.argsort(kind="stable")
        nodes, rows = nodes[order], rows[order]


class MondrianForestPosterior:
    """A fitted Mondrian forest."""

    memo = None

    def __init__(self, levels: list[MondrianLevel]) -> None:
        self._levels = levels

    def _compute_tree_moments(self, features: np.ndarray) -> np.ndarray:
        """Return the mean, second moment and leaf variance, as an array of shape (3, trees, queries)."""
        features, query_count = features.astype(np.float32), len(features)
        moments = np.zeros((3, TREE_COUNT * query_count))
        paths: np.ndarray = np.arange(TREE_COUNT * query_count)  # the (tree, query) pairs not yet at a leaf
        survival: np.ndarray = np.ones(TREE_COUNT * query_count)  # P(not branched off yet)
        nodes, rows = np.divmod(paths, query_count)
        for level in self._levels:
            queries, is_leaf = features[rows], level.left_child[nodes] < 0
            box_offsets = np.maximum(np.maximum(level.low[nodes] - queries, queries - level.high[nodes]), 0)
            box_distance = box_offsets @ np.ones(features.shape[1], np.float32)
            weight = survival * np.where(is_leaf, 1.0, -np.expm1(-level.split_delay[nodes] * box_distance))
            mean, variance = level.mean[nodes], level.variance[nodes]
            moments[0, paths] += weight * mean
            moments[1, paths] += weight * (mean**2 + variance * ~is_leaf)
            moments[2, paths[is_leaf]] = variance[is_leaf]
            paths, survival = paths[~is_leaf], (survival - weight)[~is_leaf]
            nodes, rows = nodes[~is_leaf], rows[~is_leaf]
            nodes = level.left_child[nodes] + (features[rows, level.feature[nodes]] > level.threshold[nodes])
        return moments.reshape(3, TREE_COUNT, query_count)

    def predict(self, features: np.ndarray) -> SurrogatePrediction:
        """Predict at `features`. The variance from branching off is epistemic: nearby trials remove it."""
        mean, second_moment, aleatoric_variance = self._compute_tree_moments(features).mean(axis=1)
        return SurrogatePrediction(mean, np.maximum(second_moment - mean**2, 0), aleatoric_variance)

    def draw_sample_path(self, rng: np.random.Generator) -> SamplePath:
        mixture_weights = sample_mixture_weights(rng, TREE_COUNT)
        return lambda features: mixture_weights @ self._compute_tree_moments(features)[0]
