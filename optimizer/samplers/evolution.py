"""Regularized (aging) evolution: mutate the winner of a tournament among the latest trials.

The oldest trial leaves the population regardless of its score, so one noisy score cannot dominate.
"""

import numpy as np

from optimizer.samplers.base import Suggestion, SuggestionRequest, select_untried_params
from optimizer.samplers.initial_design import suggest_initial_params
from optimizer.samplers.observations import collect_observations
from optimizer.space import Categorical, Space

OFFSPRING_COUNT = 64  # all but the first are fallbacks, in case it is invalid or already tried


def generate_mutations(space: Space, parent: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `OFFSPRING_COUNT` points that each differ from `parent` in at least one active parameter.

    Mutations are drawn with `rng`, and the parameters of `space` that they activate are sampled uniformly.
    """
    shape, cell_widths = (OFFSPRING_COUNT, len(space)), space.cell_widths
    is_mutable = ~np.isnan(parent) & (cell_widths < 1)
    random_keys = rng.random(shape) + ~is_mutable
    is_mutated = random_keys <= np.maximum(random_keys.min(axis=1, keepdims=True), 1 / (is_mutable.sum() + 1))
    steps = rng.normal(0, 0.15, shape) * rng.lognormal(0, 0.7, shape)
    perturbed = parent + steps + np.sign(steps) * cell_widths / 2
    is_categorical = np.array([isinstance(parameter, Categorical) for parameter in space.parameters])
    other_category = (parent + cell_widths / 2 + (1 - cell_widths) * rng.random(shape)) % 1
    offspring = np.where(is_mutated, np.where(is_categorical, other_category, perturbed), parent)
    return np.where(np.isnan(parent), rng.random(shape), offspring)


class EvolutionSampler:
    """The `evolution` method. `population` and `tournament` are sizes; None derives them from the budget."""

    def __init__(
        self,
        population: int | None = None,
        tournament: int | None = None,
        initial_trials: int | None = None,
        initial_design: str = "centre",
    ) -> None:
        self.population, self.tournament = population, tournament
        self.initial_trials, self.initial_design = initial_trials or 10, initial_design

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        observations = collect_observations(request)
        population_size = self.population or min(max((request.budget or len(observations)) // 4, 20), 100)
        population_indices = np.arange(len(observations))[-population_size:]
        if len(request.history) < self.initial_trials or observations.is_failed[population_indices].all():
            return Suggestion(suggest_initial_params(request, self.initial_design, self.initial_trials))
        tournament_size = self.tournament or (population_size + 1) // 2
        tournament_indices = request.rng.permutation(population_indices)[:tournament_size]
        winner_index = tournament_indices[observations.penalized_costs[tournament_indices].argmin()]
        parent = observations.points[winner_index]
        offspring = generate_mutations(request.space, parent, request.rng)
        return Suggestion(select_untried_params(request, offspring))
