"""Placeholder substitution in the agent's command template."""

import pytest

from hpo_web.agent.command import build_arguments, find_omitted_parameters
from hpo_web.client.study import ObjectiveError

PARAMETER_NAMES = ["lr", "deep", "none", "text", "idle", "tiny"]
VALUES = {"tiny": -1e-05, "lr": 1e-05, "deep": True, "none": None, "text": "a b; c"}


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (
            ["--lr", "{lr}", "-d={deep}", "{none}/{lr}", "{text}"],
            ["--lr", "1e-05", "-d=true", "null/1e-05", "a b; c"],
        ),
        (["--fast", "--idle", "{idle}", "--x={idle}", "{idle}", "end"], ["--fast", "end"]),
        (["--fast", "--x={idle}", "{idle}", "{tiny}"], ["--fast", "-0.00001"]),
        (["-c", "run {lr} {idle} ${lr} {other}"], ["-c", "run 1e-05  ${lr} {other}"]),
        (["{{print}}", "{{lr}}", '{"a": {"b": {lr}}}'], ["{print}", "{lr}", '{"a": {"b": 1e-05}}']),
    ],
)
def test_build_arguments_substitutes_placeholders(template, expected):
    assert build_arguments(["{lr}", *template], PARAMETER_NAMES, VALUES) == ["{lr}", *expected]


def test_build_arguments_rejects_unsafe_value_in_script():
    with pytest.raises(ObjectiveError, match="HPO_PARAM_text"):
        build_arguments(["sh", "-c", "train {text}"], PARAMETER_NAMES, VALUES)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (["--lr", "{lr}"], ["drop-out"]),
        (["-c", "train $HPO_PARAM_lr"], ["drop-out"]),
        (["-c", "train {lr} ${HPO_PARAM_drop_out}"], []),
        (["{lr}", "{params_file}"], []),
        (["-c", "train {lr} < $HPO_PARAMS_FILE"], []),
        (["train.py", "{trial_dir}"], []),
    ],
)
def test_find_omitted_parameters(template, expected):
    assert find_omitted_parameters(["program", *template], ["lr", "drop-out"]) == expected
