"""Resolves a request for a study without storing anything: its datasets, space, plan and past studies."""

from dataclasses import fields
from typing import Any

from hpo_web.accounts.models import User
from hpo_web.compute import plugins, tasks
from hpo_web.compute.messages import PlannedStudy
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.core import environment
from hpo_web.datasets.errors import AmbiguousTargetError
from hpo_web.datasets.models import Dataset
from hpo_web.datasets.services import get_table_files, upgrade_test_dataset
from hpo_web.studies.models import Study
from hpo_web.studies.schemas import DEFAULT_TRIALS, StudyRequest
from hpo_web.studies.services import transfer
from optimizer import InputError, Space
from optimizer.tables.schema import Notice
from optimizer.workflows.task import Setup


def _get_dataset(owner: User, field: str, pk: int | None) -> Dataset:
    dataset = Dataset.objects.writable_by(owner).filter(pk=pk).first()
    if dataset is None:
        raise InputError(field, f"You have no dataset with the id {pk}.")
    if dataset.blocking_notices:
        raise InputError(field, f"{dataset.name} is ambiguous. {dataset.blocking_notices[0]['message']}")
    return dataset


def get_datasets(owner: User, request: StudyRequest) -> tuple[Dataset, Dataset | None]:
    """Return the dataset that `request` names, and its test dataset if it names one.

    Raises:
        InputError: If the two are the same, or one is ambiguous or not writable by `owner`.
    """
    if request.test_dataset == request.dataset:
        raise InputError("test_dataset", "The test file must be different from the training file.")
    test_dataset = _get_dataset(owner, "test_dataset", request.test_dataset) if request.test_dataset else None
    dataset = _get_dataset(owner, "dataset", request.dataset)
    return dataset, test_dataset and upgrade_test_dataset(test_dataset)


def build_requested_space(request: StudyRequest) -> Space | None:
    """Return the search space in `request`, or None if it has none.

    Raises:
        InputError: If the space is invalid, or constraints are given without a space.
    """
    if request.space is None and request.constraints:
        raise InputError("constraints", "Constraints require a space.")
    return None if request.space is None else Space.from_dict(request.space, request.constraints)


def build_worker_fields(request: StudyRequest) -> dict[str, Any]:
    """Return the `Study` fields that `request` gives a study which the server's workers evaluate."""
    return {
        "runner": Study.Runner.WORKERS,
        "budget_trials": request.trials or (None if request.seconds else DEFAULT_TRIALS),
        "trial_seconds": request.trial_seconds,
        "queue": request.queue or environment.DEFAULT_QUEUE,
        # A seed asks for a reproducible study, which requires running one trial at a time.
        "parallel": request.parallel or (environment.get_slot_count() if request.seed is None else 1),
    }


def plan_study(owner: User, request: StudyRequest) -> PlannedStudy:
    """Plan a study on a table without creating it.

    Args:
        owner: The user whose datasets may be used.
        request: The study's settings, including `dataset` and `target`.

    Returns:
        The task, data split, search space and baseline that the study would have.

    Raises:
        InputError: If a field is missing or does not suit the table.
        AmbiguousTargetError: If the user must first say how to read the target column.
    """
    if request.dataset is None:
        raise InputError("dataset", "Name the dataset to learn from.")
    if request.target is None:
        raise InputError("target", "Name the column to predict.")
    setup_fields = request.model_dump(include={field.name for field in fields(Setup)}, exclude_none=True)
    setup = Setup(**setup_fields | {"trials": build_worker_fields(request)["budget_trials"]})
    files = get_table_files(*get_datasets(owner, request))
    plan = foreground_pool.call_with_affinity(
        files.table, tasks.tables.plan_study, files, setup, build_requested_space(request)
    )
    if isinstance(plan, Notice):
        raise AmbiguousTargetError(plan, request.dataset)
    return plan


def propose_past_studies(owner: User, request: StudyRequest) -> transfer.ProposedSources:
    """Return the past studies of `owner` that suit the study in `request`, without creating it.

    Raises:
        InputError: If `request` is invalid, or has no dataset, space or plug-in.
    """
    if request.dataset is not None:
        plan = plan_study(owner, request)
        return transfer.propose_sources(owner, plan.space, plan)
    if space := build_requested_space(request):
        return transfer.propose_sources(owner, space)
    if plugin := get_registered_plugins().get(request.workflow):
        return transfer.propose_sources(owner, Space.from_dict(plugin["space"]))
    raise InputError("space", "Give a space to search, or a dataset to learn from.")


def get_registered_plugins() -> dict[str, dict[str, Any]]:
    """Return the fields of each registered plug-in, by name. They are imported in a subprocess."""
    return foreground_pool.call(tasks.workflows.describe_plugins) if plugins.list_targets() else {}
