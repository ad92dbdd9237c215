"""Factories of studies and spaces for the analysis tests."""

import numpy as np
import pytest

from optimizer import Space
from optimizer.analysis.findings import Findings
from optimizer.history import History
from optimizer.trials import State, Trial


@pytest.fixture
def make_findings():
    """Build `Findings` from `trials` and `trial_count` random ones scored by `objective` (NaN fails)."""

    def build(
        spec,
        objective=None,
        trial_count=0,
        *,
        trials=(),
        direction="minimize",
        test_values=None,
        seed=0,
        **options,
    ):
        space = spec if isinstance(spec, Space) else Space(spec)
        history = History(space, [direction] if isinstance(direction, str) else direction)
        trials = list(trials)
        for point in space.sample(np.random.default_rng(seed), trial_count):
            params = space.decode(point)
            values = tuple(np.atleast_1d(objective(params)).astype(float).tolist())
            state, values = (State.FAILED, ()) if np.isnan(values).any() else (State.COMPLETE, values)
            trials.append(Trial(len(trials), params, state, values))
        history.upsert_trials(trials)
        missing = np.full(len(history), np.nan)
        test_values = missing if test_values is None else np.array(test_values, float)
        return Findings(history, test_values, missing.copy(), **options)

    return build


@pytest.fixture
def make_cube():
    """Build the spec of a space with a float in [0, 1] for each of `names`."""
    return lambda names: {name: {"type": "float", "low": 0, "high": 1} for name in names}
