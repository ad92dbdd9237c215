"""Study management: metadata, archiving, cloning and deletion."""

import secrets
from functools import partial
from typing import Annotated

from django.db import connection, transaction
from pydantic import Field

from hpo_web.accounts.models import User
from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Attachment, Job, Study, Trial
from hpo_web.studies.schemas import MAX_NAME_LENGTH, MAX_SEED, RequestBody
from hpo_web.studies.services import creation, space_edits
from hpo_web.studies.services.wakeups import wake_workers
from hpo_web.studies.transaction import lock_study
from optimizer import InputError

MAX_NOTES_LENGTH = 50_000
MAX_TAG_LENGTH = 50
MAX_TAGS = 30
_CLONED_FIELDS = (
    *("notes", "tags", "runner", "objectives", "limits", "dataset_id", "test_dataset_id", "task", "plugin"),
    *("plan_notes", "queue", "budget_trials", "budget_seconds", "trial_seconds", "parallel"),
)


class MetadataUpdate(RequestBody):
    """New metadata for a study. An omitted field is unchanged."""

    name: str = Field(default="", max_length=MAX_NAME_LENGTH)
    notes: str = Field(default="", max_length=MAX_NOTES_LENGTH)
    tags: list[Annotated[str, Field(max_length=MAX_TAG_LENGTH)]] = Field(default=[], max_length=MAX_TAGS)
    archived: bool = Field(
        default=False, description="Hides the study from the list, and pauses it if it is running."
    )


def update_metadata(study_id: int, metadata: MetadataUpdate) -> Study:
    """Change a study's name, notes, tags or archived flag. Archiving pauses a running study.

    Args:
        study_id: The study's primary key.
        metadata: The fields to change. Tags are deduplicated case-insensitively.

    Returns:
        The updated study.

    Raises:
        InputError: If the name is blank, or a tag contains a comma.
    """
    fields = sanitize_json(metadata.model_dump(exclude_unset=True))
    if "name" in fields:
        fields["name"] = " ".join(fields["name"].split())
        if not fields["name"]:
            raise InputError("name", "A study needs a name.")
    if "tags" in fields:
        if any("," in tag for tag in fields["tags"]):
            raise InputError("tags", "A tag cannot contain a comma, since commas separate tags.")
        unique_tags = {
            tag.casefold(): tag for tag in (" ".join(tag.split()) for tag in fields["tags"]) if tag
        }
        fields["tags"] = list(unique_tags.values())
    with lock_study(study_id) as study_transaction:
        # An archived study is hidden, so it would keep running unnoticed.
        if metadata.archived and study_transaction.study.state == Study.State.RUNNING:
            fields |= {"state": Study.State.PAUSED, "reason": "Paused when it was archived."}
        study_transaction.update_study(**fields)
    return study_transaction.study


class CloneRequest(RequestBody):
    """The settings in which a copy of a study differs from the original."""

    name: str = Field(default="", max_length=MAX_NAME_LENGTH)
    seed: int | None = Field(
        default=None, ge=0, le=MAX_SEED, description="The search's seed. By default it is random."
    )
    start: bool = Field(default=False, description="Start the copy immediately. By default it is paused.")


def clone_study(source: Study, owner: User, request: CloneRequest) -> Study:
    """Create a study with the settings, data split, past studies and latest space of another.

    Args:
        source: The study to copy. Its trials are not copied.
        owner: The user who will own the copy.
        request: The copy's name and seed, and whether it starts immediately.

    Returns:
        The saved copy.
    """
    space = source.space.build_space()
    initial_params, baseline = space_edits.validate_space(source, space)
    if source.plugin and source.baseline is not None:
        baseline = creation.get_feasible_defaults(space)
    seed = secrets.randbits(31) if request.seed is None else request.seed
    study = Study(
        owner=owner,
        project=source.project,
        name=sanitize_json(request.name.strip() or f"Copy of {source.name}")[:MAX_NAME_LENGTH],
        search=source.search | {"seed": seed, "first": sanitize_json(initial_params)},
        **{name: getattr(source, name) for name in _CLONED_FIELDS},
    )
    if not request.start:
        study.state = Study.State.PAUSED
        study.reason = "This copy has not started. Change its space or budget if needed, then resume it."
    study.split = source.split and storage.store_file("splits", storage.get_local_path(source.split))
    try:
        creation.save_study(study, space, list(source.sources.filter(results__isnull=False)), baseline)
    except BaseException:
        storage.delete_files(study.split)
        raise
    wake_workers(study)
    return study


def delete_study(study_id: int) -> None:
    """Delete study `study_id` with its trials and files. Workers abandon it at their next heartbeat."""
    with lock_study(study_id) as study_transaction:
        attachments = Attachment.objects.filter(trial__study=study_id)
        files = [
            study_transaction.study.split,
            study_transaction.study.model,
            *attachments.values_list("stored_file", flat=True),
        ]
        transaction.on_commit(partial(storage.delete_files, *files), robust=True)
        attachments.delete()
        with connection.cursor() as cursor:  # Django would first load every trial, with the lock held
            cursor.execute(f'DELETE FROM "{Trial._meta.db_table}" WHERE study_id = %s', [study_id])
        Study.objects.filter(pk=study_id).delete()
        Job.objects.filter(studies=None).delete()
