"""Forests of regression trees, which differ in their source of randomness.

The predictive variance is decomposed by the law of total variance: the mean of the leaf variances is
aleatoric, and the variance of the tree means is epistemic.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from optimizer.bayesian.surrogates.base import SamplePath, SurrogatePrediction, SurrogateTrainingData
from optimizer.bayesian.surrogates.ensemble import compute_min_samples_split, sample_mixture_weights

TREE_COUNT = 16


@dataclass(frozen=True)
class SubspaceTree:
    """A regression tree that was fitted on a subset of the features."""

    structure: Any  # the `tree_` attribute of a fitted scikit-learn regressor
    feature_indices: np.ndarray | slice

    def find_leaves(self, features: np.ndarray) -> np.ndarray:
        """Return the index of the leaf node that each row of the float32 `features` reaches."""
        return self.structure.apply(features[:, self.feature_indices])


class ForestPosterior:
    """A fitted forest. The trees' node statistics are concatenated, so one lookup serves all trees."""

    memo = None

    def __init__(self, trees: list[SubspaceTree]) -> None:
        self._trees = trees
        self._offsets = np.cumsum([0] + [tree.structure.node_count for tree in trees[:-1]])[:, None]
        self._means = np.concatenate([tree.structure.value[:, 0, 0] for tree in trees])
        self._variances = np.concatenate([tree.structure.impurity for tree in trees]).clip(0)

    def _find_leaves(self, features: np.ndarray) -> np.ndarray:
        features = features.astype(np.float32)
        return np.array([tree.find_leaves(features) for tree in self._trees]) + self._offsets

    def predict(self, features: np.ndarray) -> SurrogatePrediction:
        leaves = self._find_leaves(features)
        means = self._means[leaves]
        return SurrogatePrediction(
            means.mean(axis=0), means.var(axis=0), self._variances[leaves].mean(axis=0)
        )

    def draw_sample_path(self, rng: np.random.Generator) -> SamplePath:
        mixture_weights = sample_mixture_weights(rng, len(self._trees))
        return lambda features: mixture_weights @ self._means[self._find_leaves(features)]


class ForestSurrogate:
    """The base class of the forest surrogates, which override its class attributes."""

    is_differentiable: ClassVar[bool] = False
    max_training_rows: ClassVar[int] = 1_000

    splitter = "best"
    bootstrap = False
    tree_feature_fraction = 1.0  # the fraction of the features that each tree uses
    split_feature_fraction = 1.0  # the fraction that each split considers

    def fit(self, data: SurrogateTrainingData, rng: np.random.Generator, memo: Any = None) -> ForestPosterior:
        features, (n, feature_count) = np.asfortranarray(data.features, np.float32), data.features.shape
        regressor = DecisionTreeRegressor(
            splitter=self.splitter,
            max_features=max(1, round(self.split_feature_fraction * feature_count)),
            min_samples_split=compute_min_samples_split(n),
            # Without a minimum leaf size, greedy splits would isolate outliers and fit the noise.
            min_samples_leaf=compute_min_samples_split(n) // 2 if self.splitter == "best" else 1,
            random_state=np.random.RandomState(rng.bit_generator),
        )
        trees = []
        with config_context(skip_parameter_validation=True):  # validation is slower than a small fit
            for _ in range(TREE_COUNT):
                feature_indices: np.ndarray | slice = slice(None)
                if self.tree_feature_fraction < 1:
                    subset_size = max(1, round(self.tree_feature_fraction * feature_count))
                    feature_indices = rng.permutation(feature_count)[:subset_size]
                weights = np.bincount(rng.integers(n, size=n), minlength=n) if self.bootstrap else None
                regressor.fit(features[:, feature_indices], data.targets, weights, check_input=False)
                trees.append(SubspaceTree(regressor.tree_, feature_indices))
        return ForestPosterior(trees)


class TreeBaggingSurrogate(ForestSurrogate):
    """Trees that are fitted on bootstrap samples, with all features."""

    bootstrap = True


class RandomSubspaceSurrogate(ForestSurrogate):
    """Trees that are fitted on all rows, each with a random subset of the features."""

    tree_feature_fraction = 0.6


class RandomForestSurrogate(ForestSurrogate):
    """Trees that are fitted on bootstrap samples, with a random subset of the features at each split."""

    bootstrap = True
    split_feature_fraction = 0.5


class ExtraTreesSurrogate(ForestSurrogate):
    """Extremely randomized trees, which are fitted on all rows with random split thresholds."""

    splitter = "random"
