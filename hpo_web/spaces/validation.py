"""Validation for the search space editor, which returns errors, text formats and a preview."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.utils.text import capfirst

from hpo_web.compute import tasks
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.spaces import drafts, text_formats
from hpo_web.spaces.drafts import SpaceDraft
from optimizer import InputError, Space
from optimizer.space import parsing

DraftError = dict[str, Any]  # A "message", and optionally the index of its "parameter" or "constraint"


@contextmanager
def _collect_error(errors: list[DraftError], **location: int) -> Iterator[None]:
    """Catch a `ValueError` in the block, and append it to `errors` with its `location`."""
    try:
        yield
    except ValueError as error:
        message = str(error) if isinstance(error, InputError) else f"{capfirst(str(error))}."
        errors.append(location | {"message": message})


def _build_space(draft: SpaceDraft) -> tuple[Space | None, list[DraftError]]:
    """Return the space or all of its errors. Each part is parsed alone, since `Space` raises the first."""
    errors: list[DraftError] = []
    spec: dict[str, Any] = {}
    columns: dict[str, Any] = {}
    for index, parameter in enumerate(draft.parameters):
        name = parameter.name
        with _collect_error(errors, parameter=index):
            if name in spec:
                raise ValueError("another hyperparameter has this name")
            spec[name] = parameter.to_spec()
            columns[name] = index, parsing.parse_parameter(name, spec[name])
            if "default" in spec[name]:
                try:
                    columns[name][1].encode_value(spec[name]["default"])
                except ValueError as error:
                    raise ValueError(f"the default {error}") from None
    # Conditions and constraints that refer to an invalid hyperparameter cannot be checked yet.
    invalid_names = {parameter.name for parameter in draft.parameters} - columns.keys()
    for index, parameter in enumerate(draft.parameters):
        if invalid_names.isdisjoint([parameter.name, *(clause.parameter for clause in parameter.when)]):
            with _collect_error(errors, parameter=index):
                parsing.parse_clauses(parameter.to_spec().get("when", {}), columns)
    constraints = []
    for index, constraint in enumerate(draft.constraints):
        parts = constraint.when if constraint.kind == "forbid" else constraint.terms
        if invalid_names.isdisjoint(part.parameter for part in parts):
            with _collect_error(errors, constraint=index):
                constraints.append(constraint.to_spec())
                parsing.parse_constraint(constraints[-1], columns)
    if not errors:
        with _collect_error(errors):
            return Space(spec, constraints), []
    return None, errors


def validate_draft(draft: SpaceDraft, task: dict[str, Any] | None, seed: int) -> dict[str, Any]:
    """Validate the visual editor's draft.

    Args:
        draft: The search space to validate.
        task: The serialized task whose workflow must support the space, or None if there is no
            workflow.
        seed: The random seed of the preview's samples.

    Returns:
        A dict with `errors`. For a valid space it also has `json`, `yaml` and the preview, and any
            `errors` are hyperparameters that the workflow does not support. Such a space can still
            be submitted.
    """
    if not draft.parameters:
        return {"errors": [], "json": "", "yaml": ""}
    space, errors = _build_space(draft)
    return _describe_valid_space(space, task, seed) if space else {"errors": errors}


def validate_text(text: str, task: dict[str, Any] | None, seed: int) -> dict[str, Any]:
    """Validate a space in JSON or YAML `text` like `validate_draft`, and add its `draft` if valid.

    `task` and `seed` are as for `validate_draft`.
    """
    if not text.strip():
        empty_draft = SpaceDraft(parameters=[], constraints=[])
        return validate_draft(empty_draft, task, seed) | {"draft": empty_draft.model_dump()}
    try:
        space = Space(*text_formats.parse_space(text))
    except InputError as error:
        return {"errors": [{"message": error.message}]}
    draft = drafts.create_draft(space.to_dict(), space.constraints_to_list())
    return _describe_valid_space(space, task, seed) | {"draft": draft.model_dump()}


def _describe_valid_space(space: Space, task: dict[str, Any] | None, seed: int) -> dict[str, Any]:
    unsupported = foreground_pool.call(tasks.spaces.find_unsupported_parameters, task, space) if task else {}
    preview = foreground_pool.call(tasks.spaces.preview_space, space, seed)
    preview["samples"] = [
        [
            [name, f"{value:.4g}" if isinstance(value, float) else drafts.format_token(value)]
            for name, value in params.items()
        ]
        for params in preview["samples"]
    ]
    spec, constraints = space.to_dict(), space.constraints_to_list()
    return preview | {
        "errors": [
            {"parameter": space.names.index(name), "message": message}
            for name, message in unsupported.items()
        ],
        "json": text_formats.format_json(spec, constraints),
        "yaml": text_formats.format_yaml(spec, constraints),
    }


def list_workflow_parameters(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Return drafts of the hyperparameters that the workflow of the serialized `task` supports.

    The editor adds those that are `in_default_space` automatically when their model family is
    selected.
    """
    parameters = foreground_pool.call(tasks.spaces.list_parameters, task)
    return [
        {
            "parameter": drafts.ParameterDraft.from_spec(name, spec).model_dump(),
            "in_default_space": in_default_space,
        }
        for name, (spec, in_default_space) in parameters.items()
    ]
