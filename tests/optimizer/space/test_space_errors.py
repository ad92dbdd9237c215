"""Tests that an invalid space or configuration raises an error with the field, the name and the cause."""

import math

import pytest

from optimizer import InputError, Space

UNIT_SPEC = {"type": "float", "low": 0, "high": 1}
CATEGORICAL_SPEC = {"type": "categorical", "choices": ["a", "b"]}
PARENT_SPECS = {"kind": CATEGORICAL_SPEC, "n": {"type": "int", "low": 2, "high": 8, "step": 2}}


def get_error_message(field, function, *arguments):
    with pytest.raises(InputError) as exc_info:
        function(*arguments)
    assert exc_info.value.field == field
    return str(exc_info.value)


@pytest.mark.parametrize(
    ("spec", "expected_text"),
    [
        ({}, "at least one hyperparameter"),
        ([UNIT_SPEC], "at least one hyperparameter"),
        ({f"x{n}": UNIT_SPEC for n in range(1_001)}, "at most 1,000 hyperparameters"),
        ({" ": UNIT_SPEC}, "name must be printable"),
        ({"a\nb": UNIT_SPEC}, "name must be printable"),
        ({3: UNIT_SPEC}, "name must be printable"),
        ({"x": UNIT_SPEC | {"default": 2}}, "The default of x: 2 is outside the range 0 to 1"),
        ({"x": CATEGORICAL_SPEC | {"default": "c"}}, "The default of x: 'c' is not one of its choices"),
        ({"x": CATEGORICAL_SPEC | {"when": {"x": ["a"]}}}, "cycle: x → x"),
        (
            {"x": CATEGORICAL_SPEC | {"when": {"y": ["a"]}}, "y": CATEGORICAL_SPEC | {"when": {"x": ["a"]}}},
            "cycle: x → y → x",
        ),
    ],
)
def test_rejects_invalid_space(spec, expected_text):
    assert expected_text in get_error_message("space", Space, spec)


@pytest.mark.parametrize(
    ("parameter_spec", "expected_text"),
    [
        ([0, 1], "expected a mapping such as"),
        ({"type": "uniform"}, "float, int, ordinal or categorical, not 'uniform'"),
        ({"type": ["float"]}, "float, int, ordinal or categorical"),
        (UNIT_SPEC | {"min": 0}, "'min' is not a valid key"),
        (CATEGORICAL_SPEC | {"log": True}, "'log' is not a valid key"),
        ({"type": "float", "low": 0}, "high must be a finite number, not None"),
        (UNIT_SPEC | {"low": "1e-5"}, "low must be a finite number, not '1e-5'"),
        (UNIT_SPEC | {"low": False}, "low must be a finite number"),
        (UNIT_SPEC | {"high": math.inf}, "high must be a finite number"),
        (UNIT_SPEC | {"high": math.nan}, "high must be a finite number"),
        (UNIT_SPEC | {"high": 10**400}, "high must be a finite number"),
        (UNIT_SPEC | {"type": "int", "high": 2.5}, "high must be an integer"),
        (UNIT_SPEC | {"type": "int", "high": 2**60}, "at most 2^53"),
        (UNIT_SPEC | {"log": "yes"}, "log must be true or false"),
        (UNIT_SPEC | {"low": 2}, "low (2) is above high (1)"),
        (UNIT_SPEC | {"log": True}, "log scale cannot reach zero"),
        (UNIT_SPEC | {"step": 0}, "step must be positive"),
        (UNIT_SPEC | {"step": 1e-30}, "at least 2^-54 of the range"),
        (CATEGORICAL_SPEC | {"choices": []}, "at least one value"),
        (CATEGORICAL_SPEC | {"choices": "ab"}, "must be a list"),
        (CATEGORICAL_SPEC | {"choices": list(range(10_001))}, "the limit is 10,000"),
        (CATEGORICAL_SPEC | {"choices": [[64, 64]]}, "a choice must be a string, finite number"),
        (CATEGORICAL_SPEC | {"choices": [math.nan]}, "a choice must be a string, finite number"),
        (CATEGORICAL_SPEC | {"choices": ["a\0"]}, "NUL"),
        (CATEGORICAL_SPEC | {"choices": [2, 2.0]}, "2.0 is listed twice"),
        (UNIT_SPEC | {"when": "kind == 'a'"}, "expected a condition such as"),
        (UNIT_SPEC | {"when": {"knid": ["a"]}}, "no hyperparameter named 'knid'"),
        (UNIT_SPEC | {"when": {"kind": "a"}}, "on kind, expected a list of values"),
        (UNIT_SPEC | {"when": {"kind": []}}, "on kind, expected a list of values"),
        (UNIT_SPEC | {"when": {"kind": ["c"]}}, "on kind, 'c' is not one of its choices"),
        (UNIT_SPEC | {"when": {"kind": {"min": 1}}}, "choices of kind are not all numbers"),
        (UNIT_SPEC | {"when": {"n": [3]}}, "3 is not 2 plus a multiple of the step 2"),
        (UNIT_SPEC | {"when": {"n": ["2"]}}, "'2' is not a number"),
        (UNIT_SPEC | {"when": {"n": {}}}, "expected min, max or both"),
        (UNIT_SPEC | {"when": {"n": {"above": 2}}}, "'above' is not a valid key"),
        (UNIT_SPEC | {"when": {"n": {"min": 4, "max": 2}}}, "min (4) is above max (2)"),
    ],
)
def test_rejects_invalid_parameter(parameter_spec, expected_text):
    message = get_error_message("space", Space, PARENT_SPECS | {"x": parameter_spec})
    assert message.startswith("x: ")
    assert expected_text in message


@pytest.mark.parametrize(
    ("constraint", "expected_text"),
    [
        ("n < 4", "expected a form such as"),
        ({"forbid": {}}, "expected a form such as"),
        ({"sum": ["n"], "max": 1}, "expected a form such as"),
        ({"forbid": ["kind"]}, "expected a condition such as"),
        ({"forbid": {"kind": ["a"]}, "max": 1}, "'max' is not a valid key"),
        ({"sum": {"n": 1}, "product": {"n": 1}, "max": 1}, "'product' is not a valid key"),
        ({"sum": {"n": 1}}, "expected min, max or both"),
        ({"sum": {"m": 1}, "max": 1}, "no hyperparameter named 'm'"),
        ({"sum": {"n": "1"}, "max": 1}, "must be a finite number"),
        ({"product": {"kind": 1}, "max": 1}, "choices of kind are not all numbers"),
    ],
)
def test_rejects_invalid_constraint(constraint, expected_text):
    message = get_error_message("constraints", Space, PARENT_SPECS, [{"forbid": {"n": [2]}}, constraint])
    assert message.startswith("Constraint 2: ")
    assert expected_text in message


@pytest.mark.parametrize("constraints", [{"forbid": {"n": [2]}}, [{"forbid": {"n": [2]}}] * 1_001])
def test_constraints_must_be_a_list_within_the_limit(constraints):
    assert "list of at most 1,000" in get_error_message("constraints", Space, PARENT_SPECS, constraints)


@pytest.mark.parametrize(
    ("params", "expected_text"),
    [
        (["a"], "must map hyperparameter names"),
        ({"kind": "b", "y": 1}, "no hyperparameter named 'y'"),
        ({"kind": "a"}, "x: it is active, so it needs a value"),
        ({"kind": "b", "x": 0.5}, "x: its condition does not hold"),
        ({"kind": "a", "x": 1.5}, "x: 1.5 is outside the range 0 to 1"),
        ({"kind": "a", "x": math.nan}, "x: nan is not a number"),
        ({"kind": "a", "x": True}, "x: True is not a number"),
        ({"kind": ["a"]}, "kind: ['a'] is not one of its choices"),
    ],
)
def test_check_rejects_invalid_configuration(params, expected_text):
    space = Space({"kind": CATEGORICAL_SPEC, "x": UNIT_SPEC | {"when": {"kind": ["a"]}}})
    assert expected_text in get_error_message("params", space.check, params)
