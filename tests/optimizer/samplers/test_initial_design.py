"""Tests of the space-filling initial designs."""

import pytest

from optimizer import Optimizer, Space

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}


@pytest.mark.parametrize("design", ["latin", "sobol"])
def test_initial_design_is_stratified_in_each_parameter(design):
    options = {"initial_trials": 8, "initial_design": design}
    search = Optimizer(Space({"x": UNIT_SPEC, "y": UNIT_SPEC}), "gp", seed=0, options=options)
    trials = [search.tell(search.ask(), number) for number in range(8)]
    for name in "xy":
        assert sorted(int(8 * trial.params[name]) for trial in trials) == list(range(8))
