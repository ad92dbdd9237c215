"""Tests of the search quality of the `auto` method, as medians over seeds."""

import json
import math
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

from optimizer import Optimizer, Space, State
from optimizer.selection.pareto import compute_hypervolume
from tests.support.seeds import median_over_seeds

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}


def create_cube_space(dimension_count):
    return Space({f"x{axis}": UNIT_SPEC for axis in range(dimension_count)})


def to_vector(trial):
    return np.array(list(trial.params.values()))


def run_trials(search, objective, trial_count, **tell_functions):
    """Run trials. `tell_functions` compute further arguments of `tell` from each trial's vector."""
    for _ in range(trial_count):
        trial = search.ask()
        search.tell(
            trial,
            objective(to_vector(trial)),
            **{name: function(to_vector(trial)) for name, function in tell_functions.items()},
        )
    return search


def sphere(x, center=0.72):
    """Evaluate the sphere benchmark function, whose minimum is 0 at `center`."""
    return float(((x - center) ** 2).sum())


def count_failures(trials):
    return sum(trial.state == State.FAILED for trial in trials)


def test_avoids_a_failing_region_next_to_the_optimum():
    def measure(seed):
        search = run_trials(
            Optimizer(create_cube_space(3), seed=seed),
            lambda x: math.nan if x[0] > 0.7 else sphere(x, 0.69),
            100,
        )
        return count_failures(search.trials), search.best.value

    failure_count, best_value = median_over_seeds(measure, 3)
    assert failure_count < 18  # 26 without the model of failures
    assert best_value < 0.003


def test_random_failures_do_not_prevent_convergence():
    def measure(seed):
        rng = np.random.default_rng(seed)
        search = run_trials(
            Optimizer(create_cube_space(4), seed=seed),
            lambda x: None if rng.random() < 0.25 else sphere(x),
            70,
        )
        return search.best.value

    assert median_over_seeds(measure, 9) < 0.004


def test_outlier_scores_do_not_prevent_convergence():
    def measure(seed):
        return run_trials(
            Optimizer(create_cube_space(4), seed=seed), lambda x: 1e30 if x[1] < 0.3 else sphere(x), 50
        ).best.value

    assert median_over_seeds(measure, 3) < 0.005  # 0.04 without output warping


def test_converges_to_the_true_optimum_under_noise():
    def measure(seed):
        rng = np.random.default_rng(seed)
        search = run_trials(
            Optimizer(create_cube_space(3), seed=seed), lambda x: sphere(x) + rng.normal(0, 0.05), 60
        )
        return sphere(np.median([to_vector(trial) for trial in search.trials[30:]], axis=0))

    # The later trials center on the optimum (0.004). A noiseless model follows an outlier instead (0.016).
    assert median_over_seeds(measure, 25) < 0.01


def test_parallel_suggestions_are_diverse():
    def measure(seed):
        search = run_trials(Optimizer(create_cube_space(4), seed=seed), sphere, 12)
        return np.sort(pdist([to_vector(search.ask()) for _ in range(8)]))[3]

    # If running trials were ignored, the two trials of each schedule entry would nearly coincide.
    assert median_over_seeds(measure, 9) > 0.1


def test_finds_three_relevant_parameters_among_many():
    def measure(seed):
        search = run_trials(
            Optimizer(create_cube_space(25), seed=seed), lambda x: sphere(x[[3, 11, 20]], 0.9), 60
        )
        return search.best.value

    assert median_over_seeds(measure, 7) < 0.014  # 0.018 with equal lengthscales


def test_optimizes_the_best_of_many_branches():
    spec = {"model": {"type": "categorical", "choices": list(range(6))}}
    spec |= {
        f"{model}.{axis}": UNIT_SPEC | {"when": {"model": [model]}} for model in range(6) for axis in range(4)
    }

    def measure(seed):
        search = run_trials(
            Optimizer(Space(spec), seed=seed), lambda x: 0.3 * abs(x[0] - 1) + sphere(x[1:]), 60
        )
        return search.best.value

    assert median_over_seeds(measure, 3) < 0.02  # every other branch costs at least 0.3


def create_branching_space():
    spec = {"deep": {"type": "categorical", "choices": [0, 1]}, "a": UNIT_SPEC, "b": UNIT_SPEC}
    return Space(spec | {name: UNIT_SPEC | {"when": {"deep": [1]}} for name in "cd"})


def test_explores_a_branch_with_worse_initial_scores():
    def compute_cost(x):
        return 1 - 1.5 * math.exp(-2 * sphere(x[1:], 0.9)) if x[0] else 0.2 * sphere(x[1:], 0.2)

    def measure(seed):
        search = run_trials(Optimizer(create_branching_space(), seed=seed), compute_cost, 50)
        return search.best.value, sum(trial.params["deep"] for trial in search.trials)

    best_value, deep_count = median_over_seeds(measure, 7)
    assert best_value < -0.3
    assert deep_count > 26  # about 12 if no suggestions are reserved for the other branch


def test_reserves_no_trials_for_a_branch_that_always_fails():
    def measure(seed):
        search = run_trials(
            Optimizer(create_branching_space(), seed=seed), lambda x: None if x[0] else sphere(x[1:]), 45
        )
        return count_failures(search.trials[5:])

    assert median_over_seeds(measure, 3) < 5


def test_initial_design_starts_at_the_defaults_and_covers_the_categories():
    space = Space(
        {"x": UNIT_SPEC | {"default": 0.125}, "kind": {"type": "categorical", "choices": list("abcde")}}
    )
    search = Optimizer(space, seed=0)
    trials = [search.ask() for _ in range(5)]
    assert trials[0].params["x"] == 0.125
    assert {trial.params["kind"] for trial in trials} == set("abcde")


def test_configurations_in_first_replace_the_initial_design():
    first = [{"x0": x, "x1": y} for x in (0.1, 0.6, 0.9) for y in (0.1, 0.6, 0.9)]

    def measure(seed):
        return run_trials(Optimizer(create_cube_space(2), seed=seed, first=first), sphere, 12).best.value

    assert median_over_seeds(measure, 9) < 0.005


def test_durations_affect_suggestions_only_if_cost_aware():
    def get_mean_x0(seed, seconds, **options):
        search = Optimizer(create_cube_space(3), seed=seed, options=options)
        run_trials(search, lambda x: sphere(x[1:]), 30, seconds=seconds)
        return np.mean([trial.params["x0"] for trial in search.trials[5:]])

    assert get_mean_x0(0, lambda x: 100 ** x[0]) == get_mean_x0(0, lambda x: 1.0)

    def measure_shift(seed):
        mean_x0 = get_mean_x0(seed, lambda x: 100 ** x[0], cost_aware=True)
        return get_mean_x0(seed, lambda x: 100 ** -x[0], cost_aware=True) - mean_x0

    assert median_over_seeds(measure_shift, 3) > 0.3


def test_finds_an_optimum_on_the_constraint_boundary():
    def measure(seed):
        search = run_trials(
            Optimizer(create_cube_space(3), seed=seed),
            sphere,
            50,
            constraints=lambda x: [1000 * (x.sum() - 1.2)],
        )
        return search.best.value - 3 * 0.32**2

    assert median_over_seeds(measure, 5) < 0.01


def test_finds_a_small_feasible_region():
    def measure(seed):
        search = run_trials(
            Optimizer(create_cube_space(4), seed=seed),
            sphere,
            35,
            constraints=lambda x: [sphere(x, 0.15) - 0.02],
        )
        return sum(trial.is_feasible for trial in search.trials)

    assert median_over_seeds(measure, 3) >= 4  # 0.2% of the space is feasible


def test_covers_a_concave_pareto_front():
    def compute_costs(x):
        return (1 + sphere(x[1:])) * np.array([np.cos(x[0] * np.pi / 2), 1000 * np.sin(x[0] * np.pi / 2)])

    def measure_hypervolume(method, seed):
        search = run_trials(
            Optimizer(create_cube_space(4), method, ["minimize", "minimize"], seed=seed), compute_costs, 70
        )
        points = np.array([trial.values for trial in search.trials]) / [1, 1000]
        true_hypervolume = 1.21 - np.pi / 4
        return compute_hypervolume(points, np.array([1.1, 1.1])) / true_hypervolume

    auto_fraction = median_over_seeds(partial(measure_hypervolume, "auto"), 7)
    assert auto_fraction > 0.76
    assert auto_fraction > median_over_seeds(partial(measure_hypervolume, "random"), 15) + 0.12


def test_improves_on_a_long_history_with_small_memos():
    def measure(seed):
        search = Optimizer(create_cube_space(5), seed=seed)
        for point in np.random.default_rng(seed).random((1_500, 5)):
            search.add(search.space.decode(point), sphere(point))
        initial_value = search.best.value
        run_trials(search, sphere, 20)
        assert len(json.dumps([trial.memo for trial in search.trials if trial.memo])) < 200
        return search.best.value / initial_value

    assert median_over_seeds(measure, 3) < 0.1


def test_failures_before_the_first_score_are_ignored():
    space = Space({"x": {"type": "float", "low": 0, "high": 1}, "n": {"type": "int", "low": 1, "high": 4}})

    def measure(seed):
        search = Optimizer(space, budget=22, seed=seed)
        for x in (0.3, 0.45, 0.55, 0.7):
            search.add({"x": x, "n": 4}, None)
            search.add({"x": x, "n": 3}, None)
        best = search.optimize(lambda trial: (trial.params["x"] - 0.5) ** 2 + 0.05 * (4 - trial.params["n"]))
        return best.value

    assert median_over_seeds(measure, 7) < 1e-3  # any n below 4 costs at least 0.05
