"""Tests of regularized evolution."""

from optimizer import Optimizer, Space


def test_evolution_mutates_the_best_recent_trial_and_ignores_older_ones():
    space = Space({f"x{n}": {"type": "categorical", "choices": [0, 1, 2, 3]} for n in range(20)})
    search = Optimizer(
        space, "evolution", seed=0, options={"population": 2, "tournament": 2, "initial_trials": 2}
    )
    for choice, value in enumerate([-100, 1, 2]):
        search.add(dict.fromkeys(space.names, choice), value)
    for _ in range(10):
        assert 1 <= sum(value != 1 for value in search.ask().params.values()) <= 5
