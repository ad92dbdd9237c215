"""Past studies mapped to the new space, and the interface of the transfer strategies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from optimizer.directions import get_direction_sign
from optimizer.samplers.base import SuggestionRequest
from optimizer.samplers.observations import Observations
from optimizer.space import Space
from optimizer.transfer.matching import map_configurations
from optimizer.transfer.past_study import DatasetFeatures, PastStudy

MAX_SOURCES = 100
MIN_SOURCE_TRIALS = 3
EMBEDDING_DIMENSIONS = 3


@dataclass(frozen=True)
class SourceTask:
    """A past study, mapped to the new space.

    Attributes:
        name: The key of its weight in a trial's memo.
        points: Its trials, best first. Coordinates lie outside [0, 1] where its range was wider.
        costs: The trials' costs. A failed trial has the worst cost.
        has_parameter: A mask of the new space's parameters that it has.
        features: Its dataset features.
    """

    name: str
    points: np.ndarray
    costs: np.ndarray
    has_parameter: np.ndarray
    features: DatasetFeatures

    def select_training_rows(self, max_rows: int) -> np.ndarray:
        """Return at most `max_rows` rows: a third for the best trials, and the others evenly spaced."""
        if len(self.costs) <= max_rows:
            return np.arange(len(self.costs))
        best_count = max_rows // 3
        spaced_rows = np.linspace(best_count, len(self.costs) - 1, max_rows - best_count).astype(int)
        return np.r_[np.arange(best_count), spaced_rows]


@dataclass(frozen=True)
class TransferProposal:
    """A transfer strategy's candidates for one trial.

    Attributes:
        points: The candidates, best first, or None to leave the trial to the base sampler.
        source_weights: The weight of each source. One minus their sum is the weight of the new results.
        memo: JSON to store with the trial.
    """

    points: np.ndarray | None
    source_weights: np.ndarray
    memo: dict[str, Any] = field(default_factory=dict)


class TransferStrategy(Protocol):
    """A transfer learning method. Its constructor takes `(space, sources, features)`."""

    def propose_candidates(self, request: SuggestionRequest, observations: Observations) -> TransferProposal:
        """Propose candidates for the next trial.

        Args:
            request: The new study's space, history and random generator.
            observations: The new study's results and pending points.

        Returns:
            The ranked candidates, and the weight that each source had in them.
        """
        ...


def build_source_tasks(
    space: Space, past_studies: Sequence[PastStudy], features: DatasetFeatures
) -> list[SourceTask]:
    """Map past studies to a new space.

    Args:
        space: The new study's search space.
        past_studies: Validated studies. One is skipped if it has no parameter of `space`, fewer than
            `MIN_SOURCE_TRIALS` usable scores, or only equal scores.
        features: The new study's dataset features.

    Returns:
        At most `MAX_SOURCES` sources, those with the most similar features first.
    """
    sources = [source for study in past_studies if (source := _build_source_task(space, study))]
    distances = np.linalg.norm(embed_dataset_features(sources, features)[:-1] - 0.5, axis=1)
    return [sources[index] for index in np.argsort(distances, kind="stable")[:MAX_SOURCES]]


def _build_source_task(space: Space, study: PastStudy) -> SourceTask | None:
    points, is_usable, has_parameter = map_configurations(space, study.params)
    costs = np.array(study.values, dtype=float)[is_usable] * get_direction_sign(str(study.direction))
    is_scored = np.isfinite(costs)
    scored_costs = costs[is_scored]
    if (
        not has_parameter.any()
        or len(scored_costs) < MIN_SOURCE_TRIALS
        or scored_costs.min() == scored_costs.max()
    ):
        return None
    costs[~is_scored] = scored_costs.max()
    order = np.argsort(costs, kind="stable")
    return SourceTask(
        str(study.name), points[is_usable][order], costs[order], has_parameter, study.features or {}
    )


def embed_dataset_features(sources: Sequence[SourceTask], features: DatasetFeatures) -> np.ndarray:
    """Embed dataset features by PCA: a row for each of `sources`, and a last row of 0.5 for `features`.

    Features are replaced by their ranks, so that units and outliers do not matter. A missing value gets the
    average rank.
    """
    all_features = [*(source.features for source in sources), features]
    table = np.array([[row.get(name, np.nan) for name in features] for row in all_features])
    ranks = np.zeros((len(table), len(features) + EMBEDDING_DIMENSIONS))
    for column, values in enumerate(table.T):
        is_known = ~np.isnan(values)
        known_values = values[is_known]
        sorted_values = np.sort(known_values)
        rank_sums = sorted_values.searchsorted(known_values) + sorted_values.searchsorted(
            known_values, "right"
        )
        ranks[is_known, column] = rank_sums / (2 * len(known_values)) - 0.5
    components = np.linalg.eigh(ranks.T @ ranks)[1][:, -EMBEDDING_DIMENSIONS:]
    embeddings = ranks @ components / np.sqrt(max(1, len(features)))
    return embeddings - embeddings[-1] + 0.5
