"""Creation of a study from an archive, and bulk insertion of the trials of any import."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db.transaction import atomic

from hpo_web.accounts.access import get_writable_project
from hpo_web.accounts.models import User
from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.datasets import services as datasets
from hpo_web.datasets.models import Dataset
from hpo_web.importing import tasks
from hpo_web.importing.archive import records
from hpo_web.importing.archive.reader import ExtractedArchive, require_valid
from hpo_web.importing.archive.records import TrialRow
from hpo_web.importing.schemas import ImportRequest
from hpo_web.studies.models import Study, Trial, TrialArrays
from hpo_web.studies.services import management, wakeups
from hpo_web.studies.transaction import lock_study, outcomes
from optimizer.tables.samples import SAMPLES

INSERT_BATCH_SIZE = 5_000  # trials per transaction, so that other studies' writes are not blocked for long
IMPORT_IN_PROGRESS_REASON = "Its import has not finished."


@contextmanager
def populate_study(study: Study, rows: list[TrialRow]) -> Iterator[None]:
    """Pause a new `study` and insert `rows` as its trials. Delete it if that or the `with` block fails."""
    try:
        with lock_study(study.pk) as transaction:
            transaction.update_study(
                state=Study.State.PAUSED, reason=IMPORT_IN_PROGRESS_REASON, next_number=len(rows)
            )
        for row in rows:
            if row["state"] == Trial.State.COMPLETE and not row.get("excluded"):
                row["cost"] = outcomes.compute_cost(study, row["value"], row.get("violations", []))
        for start in range(0, len(rows), INSERT_BATCH_SIZE):
            with lock_study(study.pk) as transaction:
                transaction.insert_trial_rows(rows[start : start + INSERT_BATCH_SIZE])
        yield
    except BaseException:
        management.delete_study(study.pk)
        raise


def restore_study(owner: User, archive: ExtractedArchive, directory: Path, request: ImportRequest) -> Study:
    """Create a new study from an extracted archive. On failure, nothing is left behind.

    Args:
        owner: The user who imports the study.
        archive: The result of `extract_archive`.
        directory: The directory to which the archive was extracted.
        request: The import settings, of which only `name` and `project` apply.

    Returns:
        The new study.

    Raises:
        InputError: If the archive's task or split does not match its table.
    """
    manifest, fields = archive.manifest, sanitize_json(archive.manifest.study.model_dump())
    project = get_writable_project(owner, request.project)
    # The budgets are set last, because the study would otherwise end before all trials are inserted.
    deferred_fields = {
        name: fields.pop(name) for name in ("created", "state", "reason", "budget_trials", "budget_seconds")
    }
    fields["name"] = sanitize_json(request.name.strip()) or fields["name"]
    study = Study(owner=owner, project=project, space_version=len(manifest.spaces), **fields)
    study.state, study.reason = Study.State.PAUSED, IMPORT_IN_PROGRESS_REASON
    with ExitStack() as rollback:
        if manifest.datasets:
            _restore_datasets(study, archive, directory, rollback)
        with atomic():
            study.save()
            for version, record in enumerate(manifest.spaces, 1):
                space = study.spaces.create(version=version, **record.model_dump())
                study.spaces.filter(pk=space.pk).update(created=record.created)
        for row in archive.rows:
            if row["state"] == Trial.State.RUNNING and study.runner != Study.Runner.MANUAL:
                # Its worker reports to the exporting server.
                row |= {"state": Trial.State.QUEUED, "request_id": ""}
        with populate_study(study, archive.rows):
            _restore_trial_files(study, manifest, directory)
            with lock_study(study.pk) as transaction:
                state_fields = _get_restored_state(transaction.study, deferred_fields["state"])
                transaction.update_config(**deferred_fields | state_fields)
        rollback.pop_all()
    wakeups.wake_workers(transaction.study)
    return Study.objects.get(pk=study.pk)


def _get_restored_state(study: Study, exported_state: str) -> dict[str, Any]:
    """Return the state changes for an import: workers do not start, and finalization is repeated."""
    if exported_state == Study.State.RUNNING and study.runner == Study.Runner.WORKERS:
        return {
            "state": Study.State.PAUSED,
            "reason": "It was running when it was exported. Resume it to continue.",
        }
    return {"state": Study.State.FINISHING} if exported_state == Study.State.FINISHED else {}


def _restore_datasets(study: Study, archive: ExtractedArchive, directory: Path, rollback: ExitStack) -> None:
    for role, record in archive.manifest.datasets.items():
        # The split indexes the rows and categories as the exporting server read them.
        overrides = datasets.merge_overrides({"rules_version": 1}, record.overrides)
        dataset = datasets.create_dataset(study.owner, record.name, directory / role, overrides)
        rollback.callback(datasets.delete_dataset, dataset)
        require_valid(
            dataset.rows == record.rows, f"{record.name} has {dataset.rows:,} rows, not {record.rows:,}"
        )
        sample = record.sample if record.sample in SAMPLES else ""
        Dataset.objects.filter(pk=dataset.pk).update(project=study.project, sample=sample)
        setattr(study, role, dataset)
    assert study.dataset
    files = datasets.get_table_files(study.dataset, study.test_dataset)
    datasets.read_in_subprocess(
        tasks.check_archive_table, archive, files, directory, settings.MAX_TABLE_BYTES
    )
    study.split = storage.store_file("splits", directory / records.SPLIT_MEMBER)
    rollback.callback(storage.delete_files, study.split)


def _restore_trial_files(study: Study, manifest: records.ArchiveManifest, directory: Path) -> None:
    for index, record in enumerate(manifest.attachments):
        path, trial = directory / f"attachments/{index}", study.trials.only("pk").get(number=record.trial)
        stored_file = storage.store_file("attachments", path)
        trial.attachments.create(name=record.name, stored_file=stored_file, size=path.stat().st_size)
    for number in manifest.arrays:
        trial = study.trials.only("pk").get(number=number)
        data = (directory / f"arrays/{number}.npz").read_bytes()
        TrialArrays.objects.create(trial=trial, study=study, data=data)
