"""Acquisition maximization with a genetic algorithm."""

import numpy as np

from optimizer.bayesian.maximizers.base import AcquisitionMaximizer, CandidatePool
from optimizer.bayesian.maximizers.local_search import mutate_points
from optimizer.bayesian.maximizers.random_search import evaluate_initial_candidates

POPULATION_SIZE = 40
OFFSPRING_COUNT = 80  # per generation
MUTATION_STEP_SIZES = np.geomspace(0.2, 0.02, 10)  # one per generation


class GeneticMaximizer(AcquisitionMaximizer):
    """The `genetic` maximizer: binary tournament selection, uniform crossover, mutation and elitism."""

    def maximize(self, pool: CandidatePool, rng: np.random.Generator) -> None:
        evaluate_initial_candidates(pool, rng)
        for step_size in MUTATION_STEP_SIZES:
            population = pool.get_best_points(POPULATION_SIZE)
            # The population is sorted, so the lowest row wins a tournament.
            winner_rows = rng.integers(len(population), size=(2, OFFSPRING_COUNT, 2)).min(axis=2)
            first_parents, second_parents = population[winner_rows]
            is_from_second = (rng.random(first_parents.shape) < 0.5) & ~np.isnan(second_parents)
            offspring = np.where(np.isnan(first_parents) | is_from_second, second_parents, first_parents)
            pool.evaluate_points(mutate_points(pool, offspring, OFFSPRING_COUNT, step_size, rng))
