"""Tests of the editor's drafts, their validation, and round trips through JSON and YAML."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hpo_web.spaces import text_formats
from hpo_web.spaces.drafts import create_draft, format_token, parse_token

AMBIGUOUS_STRINGS = [
    *("1", "1.0", "1e-5", "true", "True", "null", "None", "no", "on", "~", "NaN", "", " a", "007", "a, b"),
    *('"q"', "[1]", "a: b", "#", "=", "<<", "1_000", "0x10", "2024-01-01"),
]
texts = st.sampled_from(AMBIGUOUS_STRINGS) | st.text(
    st.characters(codec="utf-8", exclude_characters="\0"), max_size=6
)
values = texts | st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(-1e200, 1e200)
names = st.sampled_from(["2", "1", "space", "constraints", "type", "null", "lr", "a b", "é", "<<", "1e3"])


@st.composite
def spaces(draw):
    spec, constraints = {}, []
    for name in draw(st.lists(names, min_size=1, max_size=5, unique=True)):
        if draw(st.booleans()):
            choices = draw(st.lists(values, min_size=1, max_size=4, unique=True))
            parameter = {"type": draw(st.sampled_from(["categorical", "ordinal"])), "choices": choices}
            parameter |= draw(st.fixed_dictionaries({}, optional={"default": st.sampled_from(choices)}))
        else:
            parameter = {
                "type": "float",
                "low": draw(st.floats(1e-30, 1)),
                "high": draw(st.integers(2, 10**20)),
            }
            parameter |= draw(
                st.fixed_dictionaries({}, optional={"log": st.just(True), "default": st.just(1.0)})
            )
            constraints += draw(st.lists(st.just({"product": {name: -0.5}, "min": 0}), max_size=1))
        if spec and draw(st.booleans()):
            parent = draw(st.sampled_from(list(spec)))
            parameter["when"] = {parent: spec[parent].get("choices", [])[:2] or {"min": 0, "max": 1.5}}
            constraints += draw(st.lists(st.just({"forbid": parameter["when"]}), max_size=1))
        spec[name] = parameter
    return spec, constraints


def serialize_strictly(spec, constraints):
    """Serialize a space so that, unlike with ==, 1 differs from 1.0 and true, and order matters."""
    return json.dumps([list(spec.items()), constraints], sort_keys=True)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(spaces())
def test_space_round_trips_through_draft_json_and_yaml(space):
    draft = create_draft(*space)
    edited = (
        {parameter.name: parameter.to_spec() for parameter in draft.parameters},
        [constraint.to_spec() for constraint in draft.constraints],
    )
    assert serialize_strictly(*edited) == serialize_strictly(*space)
    for format_space in (text_formats.format_json, text_formats.format_yaml):
        assert serialize_strictly(*text_formats.parse_space(format_space(*space))) == serialize_strictly(
            *space
        )


def test_formatted_yaml_is_read_identically_by_yaml_1_1():
    spec = {"x": {"type": "categorical", "choices": [*AMBIGUOUS_STRINGS, 1e-5, 1.0, None]}}
    assert serialize_strictly(yaml.safe_load(text_formats.format_yaml(spec, [])), []) == serialize_strictly(
        spec, []
    )
    assert serialize_strictly(
        *text_formats.parse_space(text_formats.format_yaml(spec, []))
    ) == serialize_strictly(spec, [])


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        (" 3 ", 3),
        ("+3", 3),
        (".5", 0.5),
        ("1.", 1.0),
        ("1E-5", 1e-5),
        ("True", True),
        ("007", "007"),
        ("0,5", "0,5"),
    ],
)
def test_parse_token_accepts_common_spellings(token, expected):
    assert repr(parse_token(token)) == repr(expected) == repr(parse_token(format_token(expected)))


def validate_space(client, **body):
    return client.post("/spaces/editor/review/", body, content_type="application/json").json()


def test_validation_reports_every_error_at_its_location(owner_client):
    valid = {"type": "float", "low": "0", "high": "1"}
    parameters = [
        valid | {"name": "a"},
        valid | {"name": "b", "log": True},
        valid | {"name": "a"},
        valid | {"name": "c", "default": "2"},
        valid | {"name": "d", "when": [{"parameter": "a", "values": ["7"]}]},
        valid | {"name": "e", "when": [{"parameter": "b", "min": "0"}]},
        valid | {"name": "f", "high": ""},
    ]
    result = validate_space(
        owner_client,
        draft={"parameters": parameters, "constraints": [{"kind": "sum", "terms": [{"parameter": "a"}]}]},
    )
    messages = {
        (error.get("parameter"), error.get("constraint")): error["message"] for error in result["errors"]
    }
    expected_fragments = {
        (1, None): "log scale",
        (2, None): "this name",
        (3, None): "default 2",
        (4, None): "condition on a",
        (6, None): "upper bound",
        (None, 0): "min, max",
    }
    assert messages.keys() == expected_fragments.keys()
    assert all(fragment in messages[location] for location, fragment in expected_fragments.items())
    assert "json" not in result


def test_preview_respects_conditions_and_constraints(owner_client):
    text = """
    space:
      kind: {type: categorical, choices: [a, b]}
      rate: {type: float, low: 1e-4, high: 1, log: true, when: {kind: [b]}}
      size: {type: int, low: 1, high: 4}
    constraints: [{forbid: {size: [4]}}]
    """
    result = validate_space(owner_client, text=text)
    assert result["allowed"] == pytest.approx(0.75, abs=0.04)
    _, rate, size = result["spreads"]
    assert rate["active"] == pytest.approx(0.5, abs=0.05)
    assert (rate["bars"][0], size["bars"][3], min(size["bars"][:3]) > 0.8) == (1, 0, True)
    assert all(("rate" in sample) == (sample["kind"] == "b") for sample in map(dict, result["samples"]))


@pytest.mark.parametrize(
    "text", ["{", "[1]", "a: 1", "a: {type: float, low: 2, high: 1}", "[" * 5000, "a: {type: [1]}"]
)
def test_invalid_text_returns_one_error(owner_client, text):
    result = validate_space(owner_client, text=text, task="forged")
    assert (list(result), len(result["errors"])) == (["errors"], 1)
