"""Smoke tests of the benchmark that compares search methods, and of its problems."""

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import race
from benchmarks.problems import PROBLEMS


@pytest.mark.parametrize("name", PROBLEMS)
def test_problem_runs_and_never_beats_its_stated_optimum(name):
    trial_count = 40 if "cliff" in name else 6  # most trials of the cliff problems fail
    best_value = race.run_search("random:2", PROBLEMS[name], trial_count=trial_count, seed=0)[-1]
    assert (PROBLEMS[name].best or 0) <= best_value < np.inf


def test_regret_table_shows_auto_matching_random_search_with_fewer_trials():
    result = CliRunner().invoke(race.main, ["regret", "auto:8", "--problems", "cliff", "--repeats", "4"])
    rows = {line[:34].strip(): line[34:].split() for line in result.output.splitlines()}
    assert rows["mean after 100 trials"][1] == "1.000"
    assert int(rows["trials to match random"][0]) < 70  # about 30; random search itself needs 100
