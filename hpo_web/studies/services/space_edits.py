"""Edits a study's search space. Each edit adds a version, and existing trials stay in the study."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from hpo_web.compute import tasks
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.core.sanitization import sanitize_json
from hpo_web.spaces import drafts
from hpo_web.studies.models import SearchSpace, Study
from hpo_web.studies.services.wakeups import wake_workers
from hpo_web.studies.transaction import Conflict, lock_study
from optimizer import InputError, Space
from optimizer.space import Float, Params


def build_space_fields(space: Space) -> dict[str, Any]:
    """Return the `StoredSpace` field values that represent `space`."""
    return sanitize_json(
        {"parameters": list(space.to_dict().items()), "constraints": space.constraints_to_list()}
    )


def validate_space(study: Study, space: Space) -> tuple[list[Params], Params | None]:
    """Check in a subprocess that `study` can search `space`.

    Returns:
        The configurations to try first in `space`, and its baseline if the study is on a table.

    Raises:
        InputError: If the study's workflow or search method does not support `space`.
    """
    return foreground_pool.call(tasks.spaces.adapt_to_space, study.task, space, study.optimizer_settings)


def update_space(study: Study, space: Space, base_version: int | None = None) -> Study:
    """Add a version of a study's search space, unless it equals the latest one.

    Args:
        study: The study to edit.
        space: The new search space.
        base_version: The version that the edit started from, for optimistic concurrency control.

    Returns:
        The updated study.

    Raises:
        InputError: If the study cannot search `space`.
        Conflict: If `base_version` is given and is no longer the latest version.
    """
    initial_params, baseline = validate_space(study, space)
    # If the edit removes a hyperparameter, the baseline would get a new key and run again.
    if study.baseline is not None:
        stored_baseline = study.trials.get(number=study.baseline).params
        initial_params = [
            params for params in initial_params if params != baseline or params == stored_baseline
        ]
    draft = drafts.create_draft(space.to_dict(), space.constraints_to_list())
    with lock_study(study.pk) as transaction:
        current_study = transaction.study
        latest_space = current_study.spaces.get(version=current_study.space_version)
        if draft == drafts.create_draft(latest_space.spec, latest_space.constraints):
            return current_study
        if base_version not in (None, latest_space.version):
            raise Conflict(
                f"The space was changed in the meantime, to version {latest_space.version}.", "outdated"
            )
        current_study.spaces.create(version=latest_space.version + 1, **build_space_fields(space))
        transaction.update_config(
            space_version=latest_space.version + 1,
            search=current_study.search | {"first": sanitize_json(initial_params)},
        )
        transaction.increment_revision(results_changed=True)
    wake_workers(transaction.study)
    return transaction.study


def widen_bound(study: Study, name: str, side: Literal["low", "high"], bound: float) -> Study:
    """Move one bound of a numeric hyperparameter outwards. The range is never narrowed.

    Args:
        study: The study to edit.
        name: The hyperparameter's name.
        side: Which bound to move.
        bound: The new bound.

    Returns:
        The updated study.

    Raises:
        InputError: If the space has no numeric range named `name`.
        Conflict: If the space was edited concurrently.
    """
    space = study.space.build_space()
    if not any(parameter.name == name and isinstance(parameter, Float) for parameter in space.parameters):
        raise InputError("parameter", f"The space has no range named {name!r}.")
    spec = space.to_dict()
    spec[name][side] = (min if side == "low" else max)(spec[name][side], bound)
    return update_space(study, Space(spec, study.space.constraints), study.space_version)


@dataclass(frozen=True)
class SpaceChange:
    """One difference between two versions of a search space.

    Attributes:
        subject: A hyperparameter's name, or "Constraints".
        before: Its description in the older version, or empty if it was added.
        after: Its description in the newer version, or empty if it was removed.
    """

    subject: str
    before: str
    after: str


def list_space_versions(study: Study) -> list[tuple[SearchSpace, list[SpaceChange]]]:
    """Return the space versions of `study`, newest first, each with its changes from the previous one."""
    versions = list(study.spaces.order_by("-version"))
    changes = [_compare_spaces(older, newer) for newer, older in pairwise(versions)]
    return list(zip(versions, [*changes, []], strict=True))


def _compare_spaces(older: SearchSpace, newer: SearchSpace) -> list[SpaceChange]:
    before, after = (
        {name: drafts.describe_parameter(spec) for name, spec in version.parameters}
        for version in (older, newer)
    )
    changes = [SpaceChange(name, before.get(name, ""), after.get(name, "")) for name in after | before]
    if older.constraints != newer.constraints:
        old, new = (
            drafts.format_token(space.constraints) if space.constraints else "" for space in (older, newer)
        )
        changes.append(SpaceChange("Constraints", old, new))
    return [change for change in changes if change.before != change.after]
