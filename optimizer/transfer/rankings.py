"""All studies as one ranking problem: pairwise comparisons of points in a joint space.

The joint space extends the parameters with an embedding of a study's dataset features, and with the study's
index, which lets studies with equal features differ. A latent cost f on that space minimizes

    sum over pairs of loss(f[loser] - f[winner])  +  f K⁻¹ f / 2

This is a ranking SVM with the squared hinge loss, and a preference Gaussian process with the probit loss.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optimizer.bayesian.acquisition.base import AcquisitionFunction
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.samplers.base import SuggestionRequest
from optimizer.samplers.observations import Observations
from optimizer.space import Space
from optimizer.transfer.candidates import LocalPenalization, TransferCandidates
from optimizer.transfer.past_study import DatasetFeatures
from optimizer.transfer.sources import (
    EMBEDDING_DIMENSIONS,
    SourceTask,
    TransferProposal,
    embed_dataset_features,
)

MAX_STUDIES = 12  # the sources with the most similar dataset features
MAX_PAST_ROWS = 216
NEWTON_TOLERANCE = 0.01  # on the squared Newton decrement, which is twice the predicted decrease
REFIT_INTERVAL = 8  # trials between fits of a kernel's parameters
# Maps margins to the losses and their first and second derivatives.
PairwiseLoss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class PairwiseComparisons:
    """Trials in the joint space, and pairs of them in which the winner has the lower cost.

    Attributes:
        features: The encoded trials of all studies, one per row.
        winners: The row of each pair's better trial.
        losers: The row of each pair's worse trial.
        target_row_count: The number of rows, at the end, that belong to the new study.
    """

    features: np.ndarray
    winners: np.ndarray
    losers: np.ndarray
    target_row_count: int

    def compute_margins(self, latent_costs: np.ndarray) -> np.ndarray:
        """Return, for each pair, the loser's value in `latent_costs` minus the winner's."""
        return latent_costs[self.losers] - latent_costs[self.winners]

    def sum_by_row(self, pair_values: np.ndarray) -> np.ndarray:
        """Apply the transpose of the linear map `compute_margins` to `pair_values`."""
        row_count = len(self.features)
        return np.bincount(self.losers, pair_values, row_count) - np.bincount(
            self.winners, pair_values, row_count
        )

    def compute_hessian(self, curvatures: np.ndarray) -> np.ndarray:
        """Return the total loss's Hessian in the latent costs, from the pairs' second derivatives.

        `curvatures` holds those derivatives, with shape (pairs,).
        """
        adjacency = np.zeros((len(self.features),) * 2)
        adjacency[self.winners, self.losers] = adjacency[self.losers, self.winners] = curvatures
        return np.diag(adjacency.sum(axis=1)) - adjacency


def build_comparison_pairs(costs: np.ndarray) -> np.ndarray:
    """Pair each row with those 1, 2, 4, ... ranks worse in `costs`; return untied winners and losers."""
    order = np.argsort(costs, kind="stable")
    strides = 2 ** np.arange(len(costs).bit_length())
    pairs = np.hstack(
        [np.empty((2, 0), dtype=int), *([order[:-stride], order[stride:]] for stride in strides)]
    )
    return pairs[:, costs[pairs[0]] < costs[pairs[1]]]


def fit_latent_weights(
    kernel: np.ndarray,
    comparisons: PairwiseComparisons,
    loss: PairwiseLoss,
    initial_weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return the weights K⁻¹ f that minimize the regularized `loss` of `comparisons`.

    It takes damped Newton steps from `initial_weights`, or from zero. `kernel` is K, and is never inverted.
    """

    def compute_objective(weights: np.ndarray) -> float:
        latent_costs = kernel @ weights
        return loss(comparisons.compute_margins(latent_costs))[0].sum() + weights @ latent_costs / 2

    weights = np.zeros(len(kernel)) if initial_weights is None else initial_weights
    for _ in range(30):
        _, derivatives, curvatures = loss(comparisons.compute_margins(kernel @ weights))
        gradient = weights + comparisons.sum_by_row(derivatives)
        hessian = comparisons.compute_hessian(curvatures)
        step = np.linalg.solve(np.eye(len(kernel)) + hessian @ kernel, gradient)
        current_value, step_size = compute_objective(weights), 1.0
        while step_size > 1e-3 and compute_objective(weights - step_size * step) > current_value:
            step_size /= 2
        weights = weights - step_size * step
        if gradient @ kernel @ step < NEWTON_TOLERANCE:
            break
    return weights


class JointSpace:
    """The new study's parameters, extended by the dataset embedding and the study index."""

    def __init__(self, space: Space, sources: Sequence[SourceTask], features: DatasetFeatures) -> None:
        self._target_encoder = PointEncoder(space)
        self._candidates = TransferCandidates(self._target_encoder, sources)
        self._unused_source_count = max(0, len(sources) - MAX_STUDIES)
        embeddings, sources = embed_dataset_features(sources, features), sources[:MAX_STUDIES]
        # One row per source and a last one for the new study: the embedding, then the normalized index.
        self._study_coordinates = np.c_[
            np.vstack([embeddings[: len(sources)], embeddings[-1]]),
            (np.arange(len(sources) + 1) + 0.5) / (len(sources) + 1),
        ]
        spec: dict[str, Any] = {
            f"parameter {column}": {"type": "float", "low": 0, "high": 1}
            for column in range(len(space) + EMBEDDING_DIMENSIONS)
        }
        for column, count in zip(
            self._target_encoder.categorical_columns, self._target_encoder.category_counts, strict=True
        ):
            spec[f"parameter {column}"] = {"type": "categorical", "choices": list(range(count))}
        spec["study"] = {"type": "categorical", "choices": list(range(len(sources) + 1))}
        self.encoder = PointEncoder(Space(spec))
        self._is_parameter_feature = self.encoder.feature_columns < len(space)
        self._template = self._encode_points(np.full((1, len(space)), 0.5), -1)
        self._source_blocks = []
        for index, source in enumerate(sources):
            rows = source.select_training_rows(MAX_PAST_ROWS // len(sources))
            self._source_blocks.append((self._encode_points(source.points[rows], index), source.costs[rows]))

    def _encode_points(self, points: np.ndarray, study_index: int) -> np.ndarray:
        return self.encoder.encode_points(
            np.c_[points, np.tile(self._study_coordinates[study_index], (len(points), 1))]
        )

    def get_initial_lengthscales(self) -> np.ndarray:
        """Return an initial lengthscale for each parameter of the joint space."""
        parameter_count = len(self._target_encoder.space)
        return np.r_[
            np.full(parameter_count, 0.25 * np.sqrt(parameter_count)), np.full(EMBEDDING_DIMENSIONS, 1.0), 2.0
        ]

    def build_comparisons(self, observations: Observations) -> PairwiseComparisons:
        """Build the comparisons within each source and within the new study's `observations`."""
        blocks = [
            *self._source_blocks,
            (self._encode_points(observations.points, -1), observations.penalized_costs),
        ]
        offsets = np.cumsum([0, *(len(costs) for _, costs in blocks[:-1])])
        winners, losers = np.hstack(
            [
                build_comparison_pairs(costs) + offset
                for (_, costs), offset in zip(blocks, offsets, strict=True)
            ]
        )
        return PairwiseComparisons(
            np.vstack([features for features, _ in blocks]), winners, losers, len(observations)
        )

    def build_proposal(
        self,
        request: SuggestionRequest,
        observations: Observations,
        acquisition: AcquisitionFunction,
        lengthscales: np.ndarray,
        memo: Any,
    ) -> TransferProposal:
        """Maximize an acquisition function for the new study.

        Args:
            request: Provides the random generator.
            observations: The new study's results and pending points.
            acquisition: A function of features of the joint space.
            lengthscales: The kernel's lengthscale for each parameter of the joint space.
            memo: Kernel parameters to store with the trial, or None.

        Returns:
            The ranked candidates. A source's weight is proportional to its number of rows and to its kernel
            similarity to the new study.
        """
        penalization = LocalPenalization(self._target_encoder.encode_points(observations.pending_points))
        restricted_acquisition = _JointSpaceAcquisition(
            acquisition, self._template, self._is_parameter_feature, penalization
        )
        ranked_points = self._candidates.maximize(restricted_acquisition, 8, request.rng)
        offsets = np.c_[self._study_coordinates[:-1, :-1] - 0.5, np.ones(len(self._source_blocks))]
        scaled_offsets = offsets / lengthscales[-EMBEDDING_DIMENSIONS - 1 :]
        similarities = np.exp(-(scaled_offsets**2).sum(axis=1) / 2)
        weights = similarities * [len(costs) for _, costs in self._source_blocks]
        weights *= similarities.max() / (weights.sum() + len(observations) + 1e-300)
        return TransferProposal(
            ranked_points,
            np.r_[weights, np.zeros(self._unused_source_count)],
            {"joint kernel": memo} if memo else {},
        )


@dataclass(frozen=True)
class _JointSpaceAcquisition:
    """An acquisition function on the joint space, restricted to the new study's parameters."""

    acquisition: AcquisitionFunction
    template: np.ndarray
    is_parameter_feature: np.ndarray
    penalization: LocalPenalization

    def evaluate(self, features: np.ndarray) -> np.ndarray:
        joint_features = np.repeat(self.template, len(features), axis=0)
        joint_features[:, self.is_parameter_feature] = features
        return self.acquisition.evaluate(joint_features) + self.penalization.evaluate(features)


def load_kernel_parameters(request: SuggestionRequest) -> tuple[Any, bool]:
    """Return the last kernel parameters in the history of `request`, and whether to refit them."""
    memo, age = request.history.find_memo("joint kernel")
    return memo, memo is None or age >= REFIT_INTERVAL
