"""Tests of matching search spaces and mapping configurations between them."""

import numpy as np
import pytest

from optimizer import Space
from optimizer.transfer.matching import GOOD_MATCH, map_configurations, match

SPEC = {
    "kind": {"type": "categorical", "choices": ["a", "b"]},
    "rate": {"type": "float", "low": 0.01, "high": 1, "log": True},
    "depth": {"type": "int", "low": 1, "high": 10, "default": 3, "when": {"kind": ["b"]}},
}
SPACE = Space(SPEC)


def test_match_increases_with_overlap():
    wider = Space(SPEC | {"rate": {"type": "float", "low": 0, "high": 5}})
    narrower = Space(SPEC | {"rate": {"type": "float", "low": 0.1, "high": 1}})
    disjoint = Space(SPEC | {"rate": {"type": "float", "low": 5, "high": 9}})
    assert match(SPACE, SPACE) == match(SPACE, wider) == 1
    assert 1 > match(SPACE, narrower) > match(SPACE, disjoint) > GOOD_MATCH
    assert 1 > match(SPACE, Space(SPEC | {"extra": SPEC["rate"]})) > GOOD_MATCH
    assert match(SPACE, Space({"rate": SPEC["rate"]})) < GOOD_MATCH
    assert match(SPACE, Space({"other": SPEC["rate"], "kind": SPEC["rate"]})) == 0


def test_configurations_are_mapped_in_real_units():
    configurations = [
        {"kind": "b", "rate": 0.1, "gone": 7},
        {"kind": "a", "rate": 0.01 / 10**0.5},
        {"kind": "a", "rate": 1e-9},
        {"kind": "c", "rate": 0.1},
    ]
    points, is_usable, has_parameter = map_configurations(SPACE, configurations)
    assert points[:2] == pytest.approx(np.array([[0.75, 0.5, 0.25], [0.25, -0.25, np.nan]]), nan_ok=True)
    assert (is_usable.tolist(), has_parameter.tolist()) == ([True, True, False, False], [True, True, False])
