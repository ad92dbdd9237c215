"""The command line and environment of one trial. The server supplies values, and never a command."""

import json
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

from hpo_web.client.errors import ClientError
from hpo_web.client.study import ObjectiveError

BUILTIN_PLACEHOLDERS = ("params_file", "trial_number", "trial_dir")
_PLACEHOLDER = re.compile(r"\{\{(?P<escaped>[^{}]+)\}\}|(?<!\$)\{(?P<name>[^{}]+)\}")
_STANDALONE_PLACEHOLDER = re.compile(r"(?:[-\w.]+=)?\{([\w.-]+)\}")  # {lr} or --lr={lr}
_PARAMETER_VARIABLE = re.compile(r"HPO_PARAM\w+", re.ASCII)
_SHELL_SAFE_TEXT = re.compile(r"[\w.,/+:=@-]*")


def format_value(value: Any) -> str:
    """Format a hyperparameter value for a command line: a string unchanged, and other types as JSON."""
    if isinstance(value, float) and value < 0:  # argparse would parse -1e-05 as a flag
        return f"{Decimal(repr(value)):f}"
    return value if isinstance(value, str) else json.dumps(value)


def get_variable_name(name: str) -> str:
    """Return the name of the environment variable that holds the hyperparameter `name`."""
    return "HPO_PARAM_" + re.sub(r"\W", "_", name, flags=re.ASCII)


def validate_template(template: Sequence[str], parameter_names: Collection[str]) -> None:
    """Raise `ClientError` if `template` names a missing program or a name not in `parameter_names`."""
    if not shutil.which(template[0]):
        raise ClientError(
            f"The program {template[0]!r} was not found, or is not executable. Write the command as in a "
            "terminal, without quotes around all of it: -- python train.py --lr {lr}"
        )
    for argument in template[1:]:
        match = _STANDALONE_PLACEHOLDER.fullmatch(argument)
        if match and match[1] not in (*parameter_names, *BUILTIN_PLACEHOLDERS):
            raise ClientError(
                f"The study has no hyperparameter named {match[1]!r}. It has {', '.join(parameter_names)}. "
                f"For literal braces, write {{{{{match[1]}}}}}."
            )


def find_omitted_parameters(template: Sequence[str], parameter_names: Collection[str]) -> list[str]:
    """Return those of `parameter_names` that `template` omits although it passes others.

    A command passes a hyperparameter by its placeholder or environment variable, and all of them by the
    params file. If it passes none, the program is assumed to read all of them from the environment.
    """
    text = "\n".join(template[1:])
    placeholders = {match["name"] for argument in template[1:] for match in _PLACEHOLDER.finditer(argument)}
    variables = set(_PARAMETER_VARIABLE.findall(text))
    if "params_file" in placeholders or "HPO_PARAMS_FILE" in variables:
        return []
    omitted = [
        name
        for name in parameter_names
        if name not in placeholders and get_variable_name(name) not in variables
    ]
    return [] if len(omitted) == len(parameter_names) else omitted


def build_arguments(
    template: Sequence[str], parameter_names: Collection[str], values: Mapping[str, Any]
) -> list[str]:
    """Substitute `values` into `template`, omitting those of `parameter_names` that are inactive.

    The flag of an inactive hyperparameter is omitted with it.

    Raises:
        ObjectiveError: If a value could be interpreted as code in the argument that contains it.
    """
    arguments, follows_flag = [template[0]], False
    for argument in template[1:]:
        inactive_placeholders = [
            match[0]
            for match in _PLACEHOLDER.finditer(argument)
            if match["name"] in parameter_names and match["name"] not in values
        ]
        if not inactive_placeholders or _is_code(argument):
            arguments.append(_substitute_placeholders(argument, parameter_names, values))
        elif inactive_placeholders == [argument] and follows_flag:
            arguments.pop()
        is_flag = argument.startswith("-") and "=" not in argument and argument != "--"
        follows_flag = is_flag and not inactive_placeholders
    return arguments


def _is_code(argument: str) -> bool:
    """Return whether `argument` may be a script, as after `sh -c`, where a value could inject a command."""
    return not _SHELL_SAFE_TEXT.fullmatch(_PLACEHOLDER.sub("", argument))


def _substitute_placeholders(
    argument: str, parameter_names: Collection[str], values: Mapping[str, Any]
) -> str:
    def get_replacement(match: re.Match[str]) -> str:
        escaped_name, name = match.groups()
        if escaped_name:
            is_escape = escaped_name in values or _STANDALONE_PLACEHOLDER.fullmatch(
                _unescape_braces(argument)
            )
            return f"{{{escaped_name}}}" if is_escape else match[0]
        if name not in values:
            return "" if name in parameter_names else match[0]
        text = format_value(values[name])
        if name in parameter_names and _is_code(argument) and not _SHELL_SAFE_TEXT.fullmatch(text):
            raise ObjectiveError(
                f"The value {text!r} could be run as code inside {argument!r}. "
                f"Pass {{{name}}} as a separate argument, or read {get_variable_name(name)}."
            )
        return text

    return _PLACEHOLDER.sub(get_replacement, argument)


def _unescape_braces(argument: str) -> str:
    return argument.replace("{{", "{").replace("}}", "}")
