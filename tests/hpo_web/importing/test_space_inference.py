"""Inference of a search space from the trials of a random conditional space."""

import math

import numpy as np
import pandas as pd
import pytest

from hpo_web.importing.conversion import convert_file
from hpo_web.importing.schemas import ImportRequest
from optimizer import Space

PARAMETER_SPECS = (
    {"type": "float", "low": -3, "high": 1e-3},
    {"type": "float", "low": 1e-9, "high": 10, "log": True},
    {"type": "float", "low": 0.999, "high": 0.9999},
    {"type": "int", "low": 1, "high": 5000, "log": True},
    {"type": "int", "low": -40, "high": 800, "step": 8},
    {"type": "ordinal", "choices": [32, 64, 512]},
    {"type": "categorical", "choices": ["auto", 0.5, 3, True]},
)
CONDITIONS = (
    None,
    {"kind": ["a"]},
    {"kind": ["a", "c"]},
    {"depth": {"min": 3}},
    {"kind": ["b", "c"], "depth": {"max": 2}},
)


@pytest.mark.parametrize("seed", range(12))
def test_inferred_space_contains_all_trials_and_recovers_conditions_and_scales(seed, tmp_path):
    rng = np.random.default_rng(seed)
    spec = {
        "kind": {"type": "categorical", "choices": ["a", "b", "c"]},
        "depth": {"type": "int", "low": 1, "high": 4},
    }
    for index, parameter_spec in enumerate(PARAMETER_SPECS):
        when = CONDITIONS[rng.integers(len(CONDITIONS))]
        spec[f"p{index}"] = parameter_spec | ({"when": when} if when else {})
    space = Space(spec)
    configurations = [space.decode(point) for point in space.sample(rng, 200)]
    frame = pd.DataFrame(configurations).add_prefix("params_").assign(value=rng.random(200))
    frame.to_csv(tmp_path / "trials.csv")

    request = ImportRequest(direction="minimize", accept_space=True)
    converted = convert_file(tmp_path / "trials.csv", request, {}, preview=False)
    proposed_spec = converted.proposal.space
    assert [row["params"] for row in converted.rows] == configurations
    assert [Space(proposed_spec).check(params) for params in configurations] == configurations
    for name, parameter_spec in spec.items():
        assert proposed_spec[name].get("log") == parameter_spec.get("log")
        assert proposed_spec[name].get("when", {}).keys() == parameter_spec.get("when", {}).keys()
    assert math.isclose(proposed_spec["p2"]["high"], 0.9999, abs_tol=1e-4)
