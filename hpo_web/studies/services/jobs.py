"""Jobs, which tune one workflow on several datasets with one study each. The studies share their results."""

from contextlib import suppress

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.shortcuts import get_list_or_404
from pydantic import Field

from hpo_web.accounts.models import User
from hpo_web.compute import tasks
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.core.sanitization import sanitize_json
from hpo_web.datasets.errors import AmbiguousTargetError
from hpo_web.studies.models import Job, Source, Study
from hpo_web.studies.schemas import (
    DEFAULT_TRIALS,
    MAX_NAME_LENGTH,
    MAX_SEED,
    MAX_TRIALS,
    Id,
    PastStudySelection,
    RequestBody,
    StudyRequest,
)
from hpo_web.studies.services import creation, lifecycle, management, transfer
from hpo_web.studies.transaction import Conflict, lock_study
from optimizer import InputError

MAX_TABLES = 30


class JobTable(RequestBody):
    """One dataset of a job. The fields have the same meaning as for a single study."""

    dataset: Id
    target: str
    task: str | None = None
    metric: str | None = Field(default=None, max_length=100)
    features: list[str] | None = None
    keep: list[str] = []
    drop: list[str] = []
    weight: str | None = None
    validation: str | None = None
    split_by: str | None = None


class JobRequest(RequestBody):
    """The settings of a new job. The fields have the same meaning as for a single study."""

    name: str = Field(default="", max_length=MAX_NAME_LENGTH)
    project: Id | None = None
    tables: list[JobTable] = Field(min_length=2, max_length=MAX_TABLES)
    workflow: str = "auto"
    trials: int = Field(
        default=DEFAULT_TRIALS, ge=1, le=MAX_TRIALS, description="The trial budget of each table."
    )
    transfer: str = "scot"
    past: PastStudySelection = "auto"
    seed: int | None = Field(default=None, ge=0, le=MAX_SEED)


def create_job(owner: User, request: JobRequest) -> Job:
    """Create a job and start all its studies together. If one cannot be created, none is kept.

    Args:
        owner: The user who will own the studies.
        request: The job's tables and common settings.

    Returns:
        The saved job.

    Raises:
        InputError: If a field is invalid. A table's field is named `tables.INDEX.FIELD`.
        AmbiguousTargetError: If the user must first say how to read a target column.
    """
    common_fields, studies = request.model_dump(exclude={"name", "tables"}), []
    try:
        for index, table in enumerate(request.tables):
            try:
                studies.append(
                    creation.create_study(owner, StudyRequest(**common_fields, **dict(table)), paused=True)
                )
            except AmbiguousTargetError as error:
                raise AmbiguousTargetError(error.notice, error.dataset_id, f"tables.{index}.target") from None
            except InputError as error:
                prefix = f"tables.{index}." * (error.field in JobTable.model_fields)
                raise InputError(prefix + error.field, error.message) from None
        sibling_ids = [_list_leak_free_siblings(study, studies) for study in studies]
        with transaction.atomic():
            name = request.name.strip() or f"{request.workflow} on {len(studies)} datasets"
            job = Job.objects.create(name=sanitize_json(name)[:MAX_NAME_LENGTH])
            for study, source_ids in zip(studies, sibling_ids, strict=True):
                with lock_study(study.pk) as study_transaction:
                    transfer.attach_sources(study, [Source(origin_id=pk) for pk in source_ids])
                    study_transaction.update_config(job=job)
                lifecycle.resume_study(study.pk)
    except BaseException:
        for study in studies:
            management.delete_study(study.pk)
        raise
    return job


def _list_leak_free_siblings(study: Study, studies: list[Study]) -> list[int]:
    """Return the ids of the other `studies` that do not train or validate on the test rows of `study`."""
    sibling_ids, repository = (
        [sibling.pk for sibling in studies if sibling != study],
        transfer.SourceRepository(),
    )
    if (table := repository.get_table(study.pk)) is None:
        return []
    leaking_ids = foreground_pool.call(tasks.transfer.find_leaking_sources, repository, table, sibling_ids)
    return [pk for pk in sibling_ids if pk not in leaking_ids]


def get_job_studies_or_404(user: User, job_id: int) -> list[Study]:
    """Return the studies of job `job_id` in creation order. They are all in one project.

    Raises:
        Http404: If the job does not exist, or `user` may not read its studies.
    """
    studies = Study.objects.readable_by(user).filter(job=job_id).select_related("job", "dataset")
    return get_list_or_404(studies.defer("report", "dataset__preview", "dataset__columns").order_by("pk"))


def get_job_state(studies: list[Study]) -> str:
    """Return the state of the job that consists of `studies`: the first of `Study.State` that any is in."""
    states = {study.state for study in studies}
    return next(state for state in Study.State.values if state in states)


def apply_job_action(user: User, job_id: int, action: str) -> None:
    """Pause, resume or stop all studies of a job in one transaction, so that none gets ahead.

    Args:
        user: The user whose permissions apply.
        job_id: The job's primary key.
        action: A key of `lifecycle.LIFECYCLE_ACTIONS`.

    Raises:
        Http404: If the job does not exist, or `user` may not read its studies.
        PermissionDenied: If `user` may read the studies, but not change them.
        Conflict: If all studies have ended, and `action` is not `stop`.
    """
    studies = get_job_studies_or_404(user, job_id)
    if Study.objects.writable_by(user).filter(job=job_id).count() < len(studies):
        raise PermissionDenied("You have read-only access to this job.")
    if action != "stop" and all(study.has_ended for study in studies):
        raise Conflict("The job has ended.")
    with transaction.atomic():
        for study in studies:
            with suppress(Conflict):  # this study has already ended
                lifecycle.LIFECYCLE_ACTIONS[action](study.pk)
