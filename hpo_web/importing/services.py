"""The import services that the pages, the API and the command line share."""

from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files import File

from hpo_web.accounts.models import User
from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.datasets.services import get_table_limits, read_in_subprocess
from hpo_web.importing import tasks
from hpo_web.importing.archive import restore
from hpo_web.importing.archive.reader import ExtractedArchive, extract_archive, is_archive
from hpo_web.importing.schemas import ImportProposal, ImportRequest, UnconfirmedImportError
from hpo_web.studies.models import Study
from hpo_web.studies.schemas import MAX_NAME_LENGTH, StudyRequest
from hpo_web.studies.services import creation, management, space_edits
from hpo_web.studies.transaction import lock_study
from optimizer import InputError, Space

ARCHIVE_SOURCE = "an exported study"
_ARCHIVE_SETTINGS = {"name", "project", "accept_space"}
_REFIT_NOTE = "A study archive does not include the final model, so the workers fit it again."


def _save_upload(upload: File) -> AbstractContextManager[Path]:
    is_yaml = (upload.name or "").lower().endswith((".yaml", ".yml"))
    return storage.create_temporary_copy(upload, "upload.yaml" if is_yaml else "upload")


def _extract_in_subprocess(path: Path) -> ExtractedArchive:
    return read_in_subprocess(extract_archive, path, path.parent, settings.MAX_TABLE_BYTES)


def _convert_in_subprocess(path: Path, request: ImportRequest, *, preview: bool) -> Any:
    return read_in_subprocess(tasks.convert_file, path, request, get_table_limits(), preview)


def propose_import(upload: File, request: ImportRequest) -> ImportProposal:
    """Describe what `import_study` would create, without storing anything.

    Args:
        upload: A study archive or another tool's file.
        request: The settings that the user has chosen so far.

    Returns:
        The proposal, whose `missing` lists the settings that are still required.

    Raises:
        InputError: If the file cannot be parsed, or contradicts `request`.
    """
    with _save_upload(upload) as path:
        if not is_archive(path):
            return _convert_in_subprocess(path, request, preview=True).proposal
        archive = _extract_in_subprocess(path)
    study = archive.manifest.study
    return ImportProposal(
        source=ARCHIVE_SOURCE,
        name=study.name,
        counts=dict(Counter(row["state"] for row in archive.rows)),
        objectives=[objective["name"] for objective in study.objectives],
        direction=[objective["direction"] for objective in study.objectives],
        space=dict(archive.manifest.spaces[-1].parameters),
        notes=[_REFIT_NOTE] if study.report else [],
    )


def import_study(owner: User, upload: File, request: ImportRequest) -> Study:
    """Create a study from an uploaded file.

    Args:
        owner: The user who will own the study.
        upload: A study archive or another tool's file.
        request: The settings that the file lacks.

    Returns:
        The new study, with the imported trials.

    Raises:
        UnconfirmedImportError: If neither the file nor `request` supplies a required setting.
        InputError: If the file or a setting is invalid.
    """
    with _save_upload(upload) as path:
        if is_archive(path):
            if extra_settings := request.model_dump(exclude_defaults=True).keys() - _ARCHIVE_SETTINGS:
                raise InputError(min(extra_settings), "This setting does not apply to a study archive.")
            return restore.restore_study(owner, _extract_in_subprocess(path), path.parent, request)
        converted = _convert_in_subprocess(path, request, preview=False)
    proposal, fields = converted.proposal, converted.settings
    if proposal.missing:
        raise UnconfirmedImportError(proposal)
    file_name = Path(upload.name or "")
    name = request.name.strip() or proposal.name or file_name.stem[:MAX_NAME_LENGTH]
    initial_fields = fields | {"name": name, "project": request.project, "past": "none"}
    if converted.initial_space:
        initial_fields |= {"space": converted.initial_space, "constraints": []}
    study = creation.create_study(owner, StudyRequest.from_fields(initial_fields))
    with restore.populate_study(study, converted.rows):
        if converted.initial_space:
            space_edits.update_space(study, Space.from_dict(fields["space"], fields["constraints"]))
        notes = "\n".join([f"Imported from {proposal.source}: {file_name.name}", *proposal.notes])
        with lock_study(study.pk) as transaction:
            transaction.update_study(
                state=Study.State.RUNNING,
                reason="",
                notes=sanitize_json(notes[: management.MAX_NOTES_LENGTH]),
                seconds_spent=max((row["elapsed"] for row in converted.rows), default=0.0),
            )
    return Study.objects.get(pk=study.pk)
