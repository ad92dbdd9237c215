"""Parsing of search spaces from JSON and YAML text."""

import pytest

from hpo_web.spaces import text_formats
from optimizer import InputError


def test_yaml_and_json_parse_to_same_space():
    spec = {
        "lr": {"type": "float", "low": 1e-5, "high": 1},
        "on": {"type": "ordinal", "choices": ["no", "010", True, None]},
    }
    yaml_text = (
        "lr: {type: float, low: 1e-5, high: 1}\non:\n  type: ordinal\n  choices: [no, 010, true, null]\n"
    )
    constraints = [{"forbid": {"on": ["no"]}}]
    assert text_formats.parse_space(yaml_text) == (spec, [])
    assert text_formats.parse_space(text_formats.format_json(spec, constraints)) == (spec, constraints)


@pytest.mark.parametrize("text", ["a: &x [*x]", "[" * 100_000, "!!python/name:os.system", "3"])
def test_parse_space_rejects_anything_but_plain_mapping(text):
    with pytest.raises(InputError):
        text_formats.parse_space(text)


def test_space_file_from_newer_version_is_rejected():
    assert text_formats.parse_space("format: 1\nspace: {a: {type: int}}") == ({"a": {"type": "int"}}, [])
    assert list(text_formats.parse_space("format: {type: categorical}")[0]) == ["format"]
    with pytest.raises(InputError, match="newer hpo-web"):
        text_formats.parse_space("format: 2\nspace: {}\nnovelty: 1")
