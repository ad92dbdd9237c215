"""A sampler that adds transfer learning to another sampler."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from optimizer.catalog.transfer import TRANSFER_STRATEGIES
from optimizer.samplers.base import Sampler, Suggestion, SuggestionRequest, find_untried_params
from optimizer.samplers.observations import collect_observations
from optimizer.space import Params, Space
from optimizer.transfer.past_study import DatasetFeatures, PastStudy
from optimizer.transfer.sources import SourceTask, TransferStrategy, build_source_tasks


@dataclass
class TransferSampler:
    """A sampler that asks a transfer strategy first, and otherwise `base_sampler`.

    The memo of each suggestion has the key "transfer", with the weight of each source in use by name.

    Attributes:
        base_sampler: The sampler of the search method.
        space: The new study's search space.
        past_studies: The validated past studies.
        features: The new study's dataset features.
        strategy_name: A key of `TRANSFER_STRATEGIES`.
        transfer_trial_count: The number of first trials that use transfer learning.
        queued_params: The configurations in `first`. They alternate with the strategy's suggestions, and
            replace them while the sources are ignored.
    """

    base_sampler: Sampler
    space: Space
    past_studies: Sequence[PastStudy]
    features: DatasetFeatures
    strategy_name: str
    transfer_trial_count: int
    queued_params: Sequence[Params]

    @cached_property
    def sources(self) -> list[SourceTask]:
        """The past studies that are usable in `space`."""
        return build_source_tasks(self.space, self.past_studies, self.features)

    @cached_property
    def _strategy(self) -> TransferStrategy:
        strategy_class = TRANSFER_STRATEGIES[self.strategy_name].load_implementation()
        return strategy_class(self.space, self.sources, self.features)

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        if len(request.history) >= self.transfer_trial_count or not self.sources:
            return self._suggest_with_base_sampler(request, {"transfer": {}})
        proposal = self._strategy.propose_candidates(request, collect_observations(request))
        source_weights = zip(self.sources, proposal.source_weights.round(4).tolist(), strict=True)
        memo = proposal.memo | {
            "transfer": {source.name: weight for source, weight in source_weights if weight}
        }
        untried_params = [params for params in self.queued_params if not request.history.count_runs(params)]
        if untried_params and not proposal.source_weights.any():
            return Suggestion(untried_params[0], memo)
        if proposal.points is not None and (params := find_untried_params(request, proposal.points)):
            return Suggestion(params, memo)
        return self._suggest_with_base_sampler(request, memo)

    def _suggest_with_base_sampler(self, request: SuggestionRequest, memo: dict[str, object]) -> Suggestion:
        suggestion = self.base_sampler.suggest(request)
        return Suggestion(suggestion.params, (suggestion.memo or {}) | memo)
