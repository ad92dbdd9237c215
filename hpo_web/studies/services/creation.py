"""Validates a request for a study, and stores the study."""

import secrets
from collections.abc import Iterable
from typing import Any

from django.core.files.base import ContentFile
from django.db import transaction

import optimizer
from hpo_web.accounts.access import get_writable_project
from hpo_web.accounts.models import User
from hpo_web.compute import tasks
from hpo_web.compute.messages import PlannedStudy
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.datasets.models import Dataset
from hpo_web.datasets.services import get_or_copy_to_project
from hpo_web.studies.models import Source, Study, Trial
from hpo_web.studies.schemas import MAX_NAME_LENGTH, StudyRequest
from hpo_web.studies.services import planning, transfer
from hpo_web.studies.services.space_edits import build_space_fields
from hpo_web.studies.transaction import lock_study
from optimizer import InputError, Space
from optimizer.catalog.entries import EXTRAS_BY_MODULE
from optimizer.catalog.learning import WORKFLOWS
from optimizer.space import Params

_TABLE_ONLY_FIELDS = (
    *("target", "task", "positive", "features", "keep", "drop", "weight"),
    *("validation", "split_by", "folds", "repeats", "test_share", "test_dataset"),
)


def create_study(owner: User, request: StudyRequest, *, paused: bool = False) -> Study:
    """Create a study on a table, of a plug-in, or for external workers.

    Pass the result to `wakeups.wake_workers` to start it without waiting for a worker to poll.

    Args:
        owner: The user who will own the study.
        request: The study's settings.
        paused: Whether to create the study paused. It applies only to a study on a table.

    Returns:
        The saved study.

    Raises:
        InputError: If a field is invalid, or does not apply to this kind of study.
        AmbiguousTargetError: If the user must first say how to read the target column.
    """
    if request.by_hand and (request.dataset or request.workflow != "auto"):
        raise InputError("by_hand", "A manual study has a space, and neither a dataset nor a workflow.")
    if request.dataset is not None:
        return _create_table_study(owner, request, paused)
    _reject_fields(
        request, _TABLE_ONLY_FIELDS, "This field applies only to a study on a table, and no dataset is given."
    )
    if request.workflow != "auto":
        return _create_plugin_study(owner, request)
    return _create_external_study(owner, request)


def _reject_fields(request: StudyRequest, field_names: Iterable[str], message: str) -> None:
    """Raise `InputError` if `request` sets any of `field_names`, which would otherwise be ignored."""
    set_fields = request.model_dump(include=set(field_names), exclude_defaults=True)
    if field := next(iter(set_fields), None):
        raise InputError(field, message)


def _create_table_study(owner: User, request: StudyRequest, paused: bool) -> Study:
    _reject_fields(
        request, ["dataset_features"], "For a table, the meta-features are computed from the data."
    )
    _reject_fields(
        request, ["direction", "max_steps"], "For a table, the metric and the workflow determine this field."
    )
    dataset, test_dataset = planning.get_datasets(owner, request)
    plan = planning.plan_study(owner, request)
    task = plan.task
    study = Study(
        owner=owner,
        name=f"{task.target} in {dataset.name}",
        objectives=[
            {"name": task.metric, "direction": task.direction},
            *({"name": name, "direction": "minimize"} for name in task.objectives),
        ],
        dataset=dataset,
        test_dataset=test_dataset,
        task=sanitize_json(task.to_dict()),
        plan_notes=sanitize_json(plan.notes),
        split=storage.store_file("splits", ContentFile(plan.table.split)),
        state=Study.State.PAUSED if paused else Study.State.RUNNING,
        **planning.build_worker_fields(request),
    )
    extras = {
        EXTRAS_BY_MODULE[module]
        for name in (task.workflow, *task.families)
        if (module := WORKFLOWS[name].required_module)
    }
    study.queue = request.queue or max(extras, default=study.queue)
    try:
        workflow_settings = plan.search | {"seed": task.seed}
        return _configure_and_save(study, request, plan.space, workflow_settings, plan.baseline, plan)
    except BaseException:
        storage.delete_files(study.split)
        raise


def get_feasible_defaults(space: Space) -> Params | None:
    """Return the default configuration of `space`, or None if it violates a constraint."""
    defaults = space.default_params()
    return defaults if space.satisfies_constraints(space.encode([defaults]))[0] else None


def _create_plugin_study(owner: User, request: StudyRequest) -> Study:
    plugin = planning.get_registered_plugins().get(request.workflow)
    if plugin is None:
        raise InputError(
            "workflow", f"No plug-in is named {request.workflow!r}, and other workflows need a dataset."
        )
    conflicting_fields = [
        name for name in ("direction", "metric", "max_steps") if getattr(request, name) != plugin[name]
    ]
    _reject_fields(request, conflicting_fields, f"The plug-in {plugin['name']!r} determines this field.")
    space = planning.build_requested_space(request) or Space.from_dict(plugin["space"], plugin["constraints"])
    objectives = [{"name": plugin["metric"], "direction": plugin["direction"]}]
    objectives += [{"name": name, "direction": "minimize"} for name in request.objectives]
    study = Study(
        owner=owner,
        name=plugin["name"],
        plugin=plugin["name"],
        objectives=objectives,
        **planning.build_worker_fields(request),
    )
    baseline = get_feasible_defaults(space) if space.defaults else None
    return _configure_and_save(study, request, space, {"max_steps": plugin["max_steps"]}, baseline)


def _create_external_study(owner: User, request: StudyRequest) -> Study:
    space = planning.build_requested_space(request)
    if space is None:
        raise InputError("space", "Give a space to search, or a dataset to learn from.")
    if not request.direction:
        raise InputError("direction", "Specify whether to minimize or maximize the score.")
    _reject_fields(
        request, ["queue"], "Queues are for the server's workers, and you evaluate this study yourself."
    )
    if request.by_hand:
        _reject_fields(request, ["trial_seconds"], "The trials of a manual study never expire.")
    directions = [request.direction] if isinstance(request.direction, str) else request.direction
    additional_names = request.objectives or [f"value {number}" for number in range(2, len(directions) + 1)]
    if len(additional_names) + 1 != len(directions):
        raise InputError(
            "direction", f"Give a list of {len(additional_names) + 1} directions, one for each objective."
        )
    names = [request.metric or "value", *additional_names]
    study = Study(
        owner=owner,
        name="Untitled study",
        runner=Study.Runner.MANUAL if request.by_hand else Study.Runner.EXTERNAL,
        objectives=[
            {"name": name, "direction": direction} for name, direction in zip(names, directions, strict=True)
        ],
        budget_trials=request.trials,
        trial_seconds=request.trial_seconds if "trial_seconds" in request.model_fields_set else None,
        parallel=request.parallel,
    )
    return _configure_and_save(study, request, space, {"max_steps": request.max_steps}, None)


def _build_search_settings(request: StudyRequest, workflow_settings: dict[str, Any]) -> dict[str, Any]:
    """Override `workflow_settings` with the request. Choosing another method or rule resets its options."""
    settings = {"seed": secrets.randbits(31), "method": "auto", "options": {}} | workflow_settings
    for choice_field, options_field in (("method", "options"), ("discarding", "discarding_options")):
        if getattr(request, choice_field) not in (None, settings.get(choice_field)):
            settings |= {choice_field: getattr(request, choice_field), options_field: {}}
        settings[options_field] = (settings.get(options_field) or {}) | getattr(request, options_field)
    if request.dataset_features:
        settings["features"] = sanitize_json(request.dataset_features)
    return settings | request.model_dump(include={"seed", "stop", "reruns", "transfer"}, exclude_none=True)


def _configure_and_save(
    study: Study,
    request: StudyRequest,
    space: Space,
    workflow_settings: dict[str, Any],
    baseline: Params | None,
    plan: PlannedStudy | None = None,
) -> Study:
    study.name = sanitize_json(request.name.strip() or study.name)[:MAX_NAME_LENGTH]
    study.objectives = sanitize_json(study.objectives)
    study.limits = sanitize_json(list(request.limits.items()))
    study.budget_seconds = request.seconds
    study.project = get_writable_project(study.owner, request.project)
    study.search = _build_search_settings(request, workflow_settings)
    foreground_pool.call(tasks.spaces.check_settings, space, study.optimizer_settings)
    sources = transfer.snapshot_sources(study.owner, request, space, plan)
    with transaction.atomic():
        planned_dataset, datasets = study.dataset, Dataset.objects.select_for_update()
        if planned_dataset and not datasets.filter(pk=planned_dataset.pk, table=planned_dataset.table):
            raise InputError(
                "dataset", "The dataset was reread while the study was being created. Try again."
            )
        for name in ("dataset", "test_dataset"):
            if dataset := getattr(study, name):
                setattr(study, name, get_or_copy_to_project(dataset, study.owner, study.project))
        save_study(study, space, sources, baseline)
    return study


@transaction.atomic
def save_study(study: Study, space: Space, sources: list[Source], baseline: Params | None) -> None:
    """Save a new study with the first version of its space.

    Args:
        study: The unsaved study, which is refreshed in place.
        space: Its search space.
        sources: The past studies to attach for transfer learning.
        baseline: The configuration to queue as trial 0, if any.
    """
    study.baseline = None if baseline is None else 0
    study.save()
    study.spaces.create(version=1, **build_space_fields(space))
    transfer.attach_sources(study, sources)
    with lock_study(study.pk) as study_transaction:
        if baseline is not None:
            study_transaction.add_trial(
                optimizer.Trial(0, baseline), state=Trial.State.QUEUED, requested=True
            )
    study.refresh_from_db()
