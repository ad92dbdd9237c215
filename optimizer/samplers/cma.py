"""Asynchronous CMA-ES with restarts at increasing population sizes (IPOP-CMA-ES).

The first trial of a generation stores the distribution in its memo. The next generation starts as soon as
one population of results has arrived, including late results of earlier generations. A run that has
converged or stalled restarts at a random point with twice the population size.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from optimizer.bayesian.cma_distribution import CmaDistribution, sample_offspring
from optimizer.bayesian.surrogates.encoding import PointEncoder, get_point_encoder
from optimizer.samplers.base import Suggestion, SuggestionRequest, select_untried_params
from optimizer.samplers.initial_design import suggest_initial_params
from optimizer.samplers.observations import Observations, collect_observations
from optimizer.trials import State

MIN_STANDARD_DEVIATION = 1e-8  # a run has converged when all standard deviations are below this
MAX_POPULATION_DOUBLINGS = 4  # later restarts keep the population size


@dataclass(frozen=True)
class CmaGeneration:
    """The state of one generation. The field names are the keys of the stored memo.

    Attributes:
        strategy: The search distribution, from `CmaDistribution.to_json`.
        names: The parameters that the distribution covers, to detect a changed space.
        first: The number of the generation's first trial.
        waiting: The numbers of the trials that were running when it started.
        run_start: The number of the first trial since the last restart.
        restarts: The number of restarts so far.
    """

    strategy: list[Any]
    names: list[str]
    first: int
    waiting: list[int]
    run_start: int = 0
    restarts: int = 0


class CmaSampler:
    """The `cmaes` method. `sigma` is the initial standard deviation, as a fraction of each range."""

    def __init__(self, population: int | None = None, sigma: float = 0.25) -> None:
        self.population, self.sigma = population, sigma

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        history, rng = request.history, request.rng
        observations, encoder = collect_observations(request), get_point_encoder(request.space)
        population_size = self.population or 4 + int(3 * np.log(len(request.space)))
        if len(history) < population_size or observations.is_failed.all():
            return Suggestion(suggest_initial_params(request, "centre", population_size))

        memo, _ = history.find_memo("cma")
        stored_generation = CmaGeneration(**memo) if memo else None
        generation = self._advance_generation(
            request, observations, encoder, stored_generation, population_size
        )
        run_indices = np.flatnonzero(history.numbers[observations.rows] >= generation.run_start)
        ranking = np.argsort(observations.penalized_costs[run_indices], kind="stable")
        elite_indices = run_indices[ranking[: population_size // 2]]
        elite_points = (
            observations.points[elite_indices] if len(elite_indices) else rng.random((1, len(request.space)))
        )
        distribution = CmaDistribution.from_json(generation.strategy)
        points = sample_offspring(distribution, encoder, elite_points, 100, rng)
        new_memo = None if generation is stored_generation else {"cma": asdict(generation)}
        return Suggestion(select_untried_params(request, points), new_memo)

    def _advance_generation(
        self,
        request: SuggestionRequest,
        observations: Observations,
        encoder: PointEncoder,
        previous: CmaGeneration | None,
        population_size: int,
    ) -> CmaGeneration:
        """Return `previous` if it still needs results, or else the next generation or a restart."""
        history, rng, ordered_columns = request.history, request.rng, encoder.ordered_columns
        names = [request.space.names[column] for column in ordered_columns]

        def start_generation(
            distribution: CmaDistribution, run_start: int = 0, restarts: int = 0
        ) -> CmaGeneration:
            running_numbers = history.numbers[history.get_rows(State.RUNNING)].tolist()
            return CmaGeneration(
                distribution.to_json(), names, history.next_number, running_numbers, run_start, restarts
            )

        if previous is None or previous.names != names:
            best_point = observations.points[observations.penalized_costs.argmin(), ordered_columns]
            return start_generation(CmaDistribution.from_mean(best_point, self.sigma))
        numbers = history.numbers[observations.rows]
        new_indices = np.flatnonzero((numbers >= previous.first) | np.isin(numbers, previous.waiting))
        population_size *= 2 ** min(previous.restarts, MAX_POPULATION_DOUBLINGS)
        if len(new_indices) < population_size:
            return previous

        distribution = CmaDistribution.from_json(previous.strategy)
        ranking = np.argsort(observations.penalized_costs[new_indices], kind="stable")
        ranked_points = observations.points[new_indices[ranking]][:, ordered_columns]
        # Inactive values are sampled from the distribution, so that they neither shift nor shrink it.
        samples = distribution.sample_points(rng, len(ranked_points))
        ranked_points = np.where(np.isnan(ranked_points), samples, ranked_points)
        distribution = distribution.compute_next_generation(ranked_points)
        run_costs = observations.penalized_costs[numbers >= previous.run_start]
        stall_limit = 10 * population_size + 30 * len(ordered_columns)  # in trials since the run's best
        is_stalled = len(run_costs) > 0 and len(run_costs) - run_costs.argmin() > stall_limit
        stds = distribution.standard_deviations
        if is_stalled or (len(stds) and stds.max() < MIN_STANDARD_DEVIATION):
            restarted = CmaDistribution.from_mean(rng.random(len(ordered_columns)), self.sigma)
            return start_generation(restarted, history.next_number, previous.restarts + 1)
        return start_generation(distribution, previous.run_start, previous.restarts)
