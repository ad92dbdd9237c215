"""The inputs of the form that queues a configuration, derived from the study's search space."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hpo_web.spaces.drafts import ParameterDraft, describe_parameter, format_token, parse_token
from optimizer import Space
from optimizer.space import Parameter, Params


@dataclass(frozen=True)
class ParameterInput:
    """The input for one hyperparameter. `index` is its index in the space, and `text` its current value."""

    name: str
    index: int
    text: str
    choices: list[str]
    help_text: str
    is_parent: bool  # Changing its value can activate other hyperparameters.
    error: str


def _get_error_message(parameter: Parameter, value: Any) -> str:
    try:
        parameter.encode_value(value)
    except ValueError as error:
        return "Enter a value." if value == "" else f"{error}."
    return ""


def create_inputs(space: Space, initial_params: Params, form_data: Mapping[str, Any]) -> list[ParameterInput]:
    """Create an input for each active hyperparameter of `space`.

    Its value comes from `form_data`, or else from `initial_params` if valid, or else from the default.
    """
    texts: dict[str, str] = {}
    for parameter in space.parameters:
        name = parameter.name
        if f"param.{name}" in form_data:
            texts[name] = form_data[f"param.{name}"]
        elif name in initial_params and not _get_error_message(parameter, initial_params[name]):
            texts[name] = format_token(initial_params[name])
        elif name in space.defaults:
            texts[name] = format_token(space.defaults[name])
    active_params = space.decode(space.encode([{name: parse_token(text) for name, text in texts.items()}])[0])
    specs = space.to_dict()
    parents = {parent for spec in specs.values() for parent in spec.get("when") or ()}
    inputs = []
    for index, parameter in enumerate(space.parameters):
        if (name := parameter.name) in active_params:
            text, spec = texts.get(name, format_token(active_params[name])), specs[name] | {"when": None}
            choices = ParameterDraft.from_spec(name, spec).choices
            error = _get_error_message(parameter, parse_token(text))
            inputs.append(
                ParameterInput(name, index, text, choices, describe_parameter(spec), name in parents, error)
            )
    return inputs
