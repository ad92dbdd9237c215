"""Conversion of other tools' objects to importable files, without importing those tools."""

import csv
import json
import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from hpo_web.client.errors import ClientError

_OPTUNA_STATES = {"COMPLETE": "complete", "PRUNED": "discarded", "FAIL": "failed"}


@contextmanager
def convert_to_file(source: Any) -> Iterator[Path]:
    """Yield the path of a file that contains `source`. The file is temporary unless `source` is a path.

    Raises:
        ClientError: If the type of `source` is not supported.
    """
    if isinstance(source, str | os.PathLike):
        yield Path(source)
        return
    source = getattr(source, "cv_results_", source)
    with tempfile.TemporaryDirectory() as directory:
        if hasattr(source, "study_name") and hasattr(source, "get_trials"):
            path = Path(directory, "optuna.json")
            path.write_text(json.dumps(serialize_optuna_study(source, source.get_trials(deepcopy=False))))
        elif isinstance(source, Mapping):
            path = Path(directory, "results.csv")
            _write_columns(source, path)
        elif hasattr(source, "to_csv"):
            path = Path(directory, "results.csv")
            source.to_csv(path, index=False)
        else:
            raise ClientError(
                "source must be a file path, an Optuna study, a fitted scikit-learn search or a DataFrame, "
                f"not {type(source).__name__}."
            )
        yield path


def _write_columns(columns: Mapping[str, Any], path: Path) -> None:
    # tolist() converts the masked entries of cv_results_ to None.
    column_lists = [column.tolist() if hasattr(column, "tolist") else column for column in columns.values()]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*column_lists, strict=True)])


def _to_json_scalar(value: Any) -> Any:
    """Convert a value to a JSON scalar. Optuna allows any object as a choice, which becomes a string."""
    value = value.item() if hasattr(value, "item") and hasattr(value, "dtype") and not value.shape else value
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if value is None or is_finite or isinstance(value, str | int) else str(value)


def _merge_distributions(name: str, distributions: list[Any]) -> dict[str, Any]:
    """Return the hyperparameter spec that covers all `distributions`, which may differ between trials."""
    latest = distributions[-1]
    if len({hasattr(dist, "choices") for dist in distributions}) > 1:
        raise ClientError(f"{name} is categorical in some trials and a numeric range in others.")
    if hasattr(latest, "choices"):
        choices = (_to_json_scalar(choice) for dist in distributions for choice in dist.choices)
        unique_choices = {(choice, isinstance(choice, bool)): choice for choice in choices}  # True == 1
        return {"type": "categorical", "choices": list(unique_choices.values())}
    low, high = min(dist.low for dist in distributions), max(dist.high for dist in distributions)
    is_integer = all(isinstance(dist.low, Integral) for dist in distributions)
    spec = {
        "type": "int" if is_integer else "float",
        "low": _to_json_scalar(low),
        "high": _to_json_scalar(high),
    }
    if all(dist.log for dist in distributions):
        spec["log"] = True
    if (step := latest.step) and (step != 1 or not is_integer):
        offsets = (math.remainder(dist.low - low, step) for dist in distributions)
        if all(dist.step == step for dist in distributions) and max(map(abs, offsets)) < 1e-9 * step:
            spec["step"] = _to_json_scalar(step)
    return spec


def _get_constraint_values(trial: Any) -> dict[str, float]:
    attributes, prefix = trial.system_attrs, "constraints:"
    values = dict(enumerate(attributes.get("constraints") or ()))
    values |= {key.removeprefix(prefix): attributes[key] for key in attributes if key.startswith(prefix)}
    return {f"constraint {name}": float(value) for name, value in values.items()}


def _serialize_optuna_trial(trial: Any) -> dict[str, Any]:
    metrics = {
        name: float(value)
        for name, value in trial.user_attrs.items()
        if isinstance(value, Real) and not isinstance(value, bool)
    }
    return {
        "state": _OPTUNA_STATES.get(trial.state.name, "cancelled"),
        "params": {name: _to_json_scalar(value) for name, value in trial.params.items()},
        "values": [float(value) for value in trial.values or ()],
        "curve": sorted((int(step), float(value)) for step, value in trial.intermediate_values.items()),
        "metrics": metrics | _get_constraint_values(trial),
        "log": "".join(
            f"{name}: {value}\n" for name, value in trial.user_attrs.items() if name not in metrics
        ),
        "started": trial.datetime_start and trial.datetime_start.timestamp(),
        "finished": trial.datetime_complete and trial.datetime_complete.timestamp(),
    }


def serialize_optuna_study(study: Any, trials: list[Any]) -> dict[str, Any]:
    """Convert an Optuna study to the JSON document that the server imports.

    Args:
        study: An `optuna.Study`, or an object with its `study_name`, `directions` and `metric_names`.
        trials: The study's trials, each with the attributes of an Optuna `FrozenTrial`.

    Returns:
        The study's name, objectives, directions, search space, limited metrics and trials.

    Raises:
        ClientError: If the trials do not define a consistent search space.
    """
    distributions: dict[str, list[Any]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            if distribution not in distributions.setdefault(name, [])[-8:]:
                distributions[name].append(distribution)
    if not distributions:
        raise ClientError("The Optuna study has no trial with parameters, so its space is unknown.")
    additional_objectives = [f"value {number}" for number in range(2, len(study.directions) + 1)]
    return {
        "optuna_study": study.study_name,  # must be the first key: the server detects the format by it
        "objectives": study.metric_names or ["value", *additional_objectives],
        "directions": [direction.name.lower() for direction in study.directions],
        "space": {name: _merge_distributions(name, versions) for name, versions in distributions.items()},
        "limited": list(dict.fromkeys(name for trial in trials for name in _get_constraint_values(trial))),
        "trials": [_serialize_optuna_trial(trial) for trial in trials],
    }
