"""The reader for Weights & Biases sweep files. Their `program` and `command` are never run."""

import json
import math
from typing import Any

from hpo_web.importing.readers.parsed_study import ParsedStudy
from hpo_web.spaces import text_formats
from optimizer import InputError
from optimizer.directions import DIRECTIONS
from optimizer.space.parameters import get_choice_key, is_number
from optimizer.text_encoding import decode_text

METHODS = {"bayes": "auto", "random": "random", "grid": "grid"}
RANGE_DISTRIBUTIONS = ("uniform", "log_uniform", "log_uniform_values")
SUPPORTED_DISTRIBUTIONS = (
    "constant",
    "categorical",
    "int_uniform",
    *RANGE_DISTRIBUTIONS,
    *(f"q_{name}" for name in RANGE_DISTRIBUTIONS),
)
MAX_NESTING_DEPTH = 32


def _make_file_error(message: str) -> InputError:
    return InputError("file", message)


def _require_mapping(value: Any, name: str) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise _make_file_error(f"In a sweep file, {name} must map names to settings.")
    return value


def read_sweep(content: bytes) -> ParsedStudy:
    """Parse a sweep's YAML or JSON `content` into a study that has a space and settings, but no trials.

    Raises:
        InputError: If the file is invalid or uses an unsupported feature.
    """
    try:
        sweep = _require_mapping(
            text_formats.load_json_or_yaml(decode_text(content, "file")), "the top level"
        )
    except InputError as error:
        raise _make_file_error(error.message) from None
    metric = _require_mapping(sweep.get("metric") or {}, "metric")
    if (goal := metric.get("goal")) not in (None, *DIRECTIONS):
        raise _make_file_error(f"The metric's goal must be minimize or maximize, not {goal!r}.")
    if (method := str(sweep.get("method", "bayes"))) not in METHODS:
        raise _make_file_error(f"The method must be one of {', '.join(METHODS)}, not {method!r}.")
    parsed_study = ParsedStudy("a W&B sweep", [str(metric.get("name") or "value")], goal and [goal])
    parsed_study.name = str(sweep.get("name") or "")
    parsed_study.space = _convert_parameters(sweep.get("parameters"), (), parsed_study.notes)
    parsed_study.settings = {"method": METHODS[method], "trials": sweep.get("run_cap")}
    if "target" in metric:
        parsed_study.settings["stop"] = {"target": metric["target"]}
    if sweep.get("early_terminate"):
        parsed_study.settings |= _convert_early_terminate(
            _require_mapping(sweep["early_terminate"], "early_terminate"), parsed_study.notes
        )
    if sweep.keys() & {"program", "command"}:
        parsed_study.notes.append("The sweep's program is not run. Pass it to `hpo-web agent`.")
    return parsed_study


def _convert_parameters(config: Any, parents: tuple[str, ...], notes: list[str]) -> dict[str, Any]:
    """Convert a sweep's `parameters` to a search space, in which nested ones have dotted names."""
    if len(parents) > MAX_NESTING_DEPTH:
        raise _make_file_error(
            f"The parameters are nested deeper than the limit of {MAX_NESTING_DEPTH} levels."
        )
    space: dict[str, Any] = {}
    for key, child_config in _require_mapping(config, "parameters").items():
        path = (*parents, str(key))
        name = ".".join(path)
        if "parameters" in _require_mapping(child_config, name):
            space |= _convert_parameters(child_config["parameters"], path, notes)
        else:
            space[name] = _convert_parameter(name, child_config, notes)
    return space


def _convert_parameter(name: str, config: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    distribution = config.get("distribution")
    if distribution is not None and distribution not in SUPPORTED_DISTRIBUTIONS:
        supported = ", ".join(SUPPORTED_DISTRIBUTIONS)
        raise _make_file_error(
            f"{name}: the distribution {distribution} is not supported. Use one of {supported}."
        )
    if "value" in config or "values" in config:
        return _convert_choices(
            name, config.get("values", [config.get("value")]), "probabilities" in config, notes
        )
    low, high, step = (
        _require_number(name, key, config.get(key, 1 if key == "q" else None)) for key in ("min", "max", "q")
    )
    if distribution == "int_uniform" or (distribution is None and type(low) is type(high) is int):
        return {"type": "int", "low": low, "high": high}
    distribution = distribution or "uniform"
    if distribution.endswith("log_uniform"):  # its bounds are exponents
        low, high = (float(f"{math.exp(min(bound, 700)):.12g}") for bound in (low, high))
    log_option = {"log": True} if "log" in distribution else {}
    if not distribution.startswith("q_"):
        return {"type": "float", "low": low, "high": high} | log_option
    if step <= 0 or not is_number(max(abs(low), abs(high)) / step):
        raise _make_file_error(f"{name}: q must be above zero, not {step}.")
    # W&B rounds each sample to a multiple of q, so the bounds are rounded too.
    multiples = [max(round(bound / step), 1) if log_option else round(bound / step) for bound in (low, high)]
    low, high = (float(f"{multiple * step:.12g}") for multiple in multiples)
    if step == int(step):
        return {"type": "int", "low": int(low), "high": int(high), "step": int(step)} | log_option
    return {"type": "float", "low": low, "high": high, "step": step} | log_option


def _require_number(name: str, key: str, value: Any) -> Any:
    try:
        number = float(value) if isinstance(value, str) else value
    except ValueError:
        number = None
    if not is_number(number):
        raise _make_file_error(f"{name}: {key} must be a number, not {value!r}.")
    return number


def _convert_choices(name: str, values: Any, has_probabilities: bool, notes: list[str]) -> dict[str, Any]:
    if not isinstance(values, list):
        raise _make_file_error(f"{name}: values must be a list.")
    if has_probabilities:
        notes.append(
            f"The probabilities of {name} are ignored, because the search method chooses its values."
        )
    if any(isinstance(value, list | dict | set) for value in values):
        notes.append(f"The lists and mappings among the values of {name} become JSON strings.")
        values = [
            json.dumps(value, default=str) if isinstance(value, list | dict | set) else value
            for value in values
        ]
    values = list({get_choice_key(value): value for value in values}.values())
    if all(map(is_number, values)) and len(set(values)) == len(values):  # 1 and 1.0 have no order
        return {"type": "ordinal", "choices": sorted(values)}
    return {"type": "categorical", "choices": values}


def _convert_early_terminate(config: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    if config.get("type") != "hyperband":
        raise _make_file_error(f"early_terminate of the type {config.get('type')!r} is not supported.")
    factor = _require_number("early_terminate", "eta", config.get("eta", 3))
    if factor <= 1:
        raise _make_file_error(f"early_terminate: eta must be above 1, not {factor}.")
    options = {"factor": factor}
    if "s" in config and "max_iter" in config:  # W&B then ignores min_iter
        max_steps, rung_count = (
            _require_number("early_terminate", key, config[key]) for key in ("max_iter", "s")
        )
        # W&B divides max_iter by eta up to s times, and keeps the results that are at least 1.
        rung_count = min(max(rung_count, 0), math.floor(math.log(max(max_steps, 1), factor) + 1e-9))
        options["first_step"] = max(1, int(max_steps / factor**rung_count))
    elif "min_iter" in config:
        options["first_step"] = config["min_iter"]
    if "max_iter" not in config:
        notes.append("early_terminate has no max_iter. It applies only if you give the steps in a full run.")
    return {"max_steps": config.get("max_iter"), "discarding": "halving", "discarding_options": options}
