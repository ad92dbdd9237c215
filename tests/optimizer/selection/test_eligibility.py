"""Tests of which trials are eligible to be the best, and of their mean costs."""

import pytest

from optimizer import Optimizer, Space
from optimizer.selection.eligibility import rank_trials

INTEGER_SPACE = Space({"x": {"type": "int", "low": 0, "high": 99}})


def create_search(results, **settings):
    search = Optimizer(INTEGER_SPACE, "random", **settings)
    for x, value, *violations in results:
        search.add({"x": x}, value, constraints=violations or None)
    return search


@pytest.mark.parametrize(
    ("results", "expected_numbers", "expected_costs"),
    [
        pytest.param([], [], [], id="no trials"),
        pytest.param([(0, 1), (1, 3), (0, 7)], [0, 1], [4, 3], id="mean over reruns"),
        pytest.param([(0, 1), (1, 3), (0, None)], [1], [3], id="failed rerun"),
        pytest.param([(0, None), (0, 1), (1, 3)], [1, 2], [1, 3], id="retry"),
        pytest.param([(0, 1), (0, None), (0, 3)], [0], [2], id="one of two reruns failed"),
        pytest.param([(0, 1), (1, 2), (0, None), (1, None)], [0, 1], [1, 2], id="every rerun failed"),
        pytest.param([(0, 1, 0), (1, 3, 0), (0, 1, 1)], [1], [3], id="infeasible rerun"),
        pytest.param([(0, 1), (1, 2), (2, 3), (3, 9), (0, 7), (1, 8)], [0, 1, 3], [4, 5, 9], id="runner-up"),
        pytest.param(
            [(0, 0.1), (1, 0.1), (2, 0.1), *[(0, 0.1), (1, 0.1)] * 2], [0, 1, 2], [0.1] * 3, id="tie"
        ),
    ],
)
def test_selects_eligible_trials_with_their_mean_costs(results, expected_numbers, expected_costs):
    search = create_search(results)
    eligible = search.history.get_eligible_trials()
    assert eligible.numbers.tolist() == expected_numbers
    assert eligible.costs[:, 0].tolist() == expected_costs
    expected_ranking = [number for _, number in sorted(zip(expected_costs, expected_numbers, strict=True))]
    assert [trial.number for trial in rank_trials(search.trials, 1)] == expected_ranking


def test_pareto_front_and_hypervolume_use_means_over_reruns():
    results = [(0, [9, 1]), (1, [6, 3]), (2, [4, 1]), (0, [1, 7]), (2, [4, 2])]
    search = create_search(results, direction=["maximize", "minimize"])
    assert [(trial.number, trial.values) for trial in search.pareto_front] == [(1, (6, 3)), (2, (4, 1.5))]
    assert search.hypervolume([0, 5]) == 6 * 2 + 4 * 1.5
