"""Tests of widening a range within its natural limits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optimizer import Space
from optimizer.analysis.range_widening import widen_range


def widen_spec(spec, side):
    return widen_range(Space({"p": spec}).parameters[0], spec, side)


@pytest.mark.parametrize(
    ("kind", "low", "high", "options", "side", "expected"),
    [
        ("float", 1e-4, 0.01, {"log": True}, "low", 1e-5),
        ("float", 1e-4, 0.01, {"log": True}, "high", 0.1),
        ("float", 0.01, 0.3, {"log": True}, "high", 0.65),
        ("float", 0.01, 1000, {"log": True}, "high", 10_000),
        ("float", 0.5, 1, {}, "high", None),
        ("float", 0.5, 1, {}, "low", 0.25),
        ("float", 0.1, 1, {}, "low", 0.05),
        ("float", 0, 0.5, {}, "low", None),
        ("float", 0, 0.9, {"step": 0.1}, "high", None),
        ("float", 0.3, 0.7, {"step": 0.1}, "low", 0.1),
        ("float", -5, 5, {}, "low", -10),
        ("float", -5, 0, {}, "high", None),
        ("int", 1, 8, {}, "low", None),
        ("int", 2, 64, {"log": True}, "low", None),
        ("int", 5, 100, {}, "low", 2),
        ("int", 16, 512, {"step": 16}, "low", None),
        ("int", 16, 512, {"step": 16}, "high", 752),
    ],
)
def test_widening_stops_at_natural_limits(kind, low, high, options, side, expected):
    spec = {"type": kind, "low": low, "high": high, **options}
    assert widen_spec(spec, side) == (None if expected is None else spec | {side: expected})


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(["float", "int"]),
    st.integers(-50, 200),
    st.integers(3, 500),
    st.sampled_from([1, 10, 1000]),
    st.sampled_from([None, 1, 3]),
    st.booleans(),
    st.sampled_from(["low", "high"]),
)
def test_widened_range_is_valid_and_contains_old_values(kind, low, length, divisor, step, log, side):
    divisor = 1 if kind == "int" else divisor
    spec = {"type": kind, "low": low / divisor, "high": (low + length) / divisor, "log": log and low > 0}
    spec |= {"step": step / divisor} if step else {}
    if widened_spec := widen_spec(spec, side):
        old_space, new_space = Space({"p": spec}), Space({"p": widened_spec})
        assert widened_spec["low"] < spec["low"] or widened_spec["high"] > spec["high"]
        assert widened_spec["low"] > 0 or low <= 0
        for unit in (0, 0.4, 1):
            params = old_space.decode(np.array([unit]))
            assert new_space.check(params) == pytest.approx(params)
