"""A slot, which runs one trial or finalization at a time in a supervised subprocess."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from django.conf import settings

from hpo_web.compute import tasks
from hpo_web.compute.process.pool import ProcessPool
from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.core.server_errors import DATABASE_ERRORS
from hpo_web.execution.heartbeats import HeartbeatSender
from hpo_web.execution.lease_reaper import list_waiting_studies
from hpo_web.execution.supervision import RunningFinalization, RunningTrial, ShuttingDown
from hpo_web.studies.models import Study
from hpo_web.studies.reader import StudyReader
from hpo_web.studies.reader_cache import ChangeCaches
from hpo_web.studies.services.claims import ClaimLocks, claim_trial
from hpo_web.studies.transaction import LeaseOwner, lock_study
from optimizer import InputError

TIME_SLICE_SECONDS = 1.0  # after this, the slot selects a study again
ERROR_BACKOFF_SECONDS = 5.0  # how long a slot skips a study after an error
CLAIM_TIMEOUT_SECONDS = 0.1  # short, since the slot that holds the lock may be loading a table
UNEXPECTED_ERROR_CAUSE = "a worker failed. Its log has the details."

logger = logging.getLogger(__name__)


class SharedSlotState:
    """The heartbeat sender, change caches and claim locks that all slots of a worker share."""

    def __init__(self) -> None:
        self.heartbeats = HeartbeatSender()
        self.change_caches = ChangeCaches()
        self.claim_locks = ClaimLocks()


_PROCESS_STATE = SharedSlotState()


@dataclass
class Slot:
    """One unit of a worker's concurrency.

    Attributes:
        name: The name that is stored with its trials, in the form `WORKER/INDEX`.
        pool: The subprocesses that it uses.
        is_shutting_down: Returns whether the worker is stopping.
        shared: The state that it shares with the worker's other slots.
    """

    name: str
    pool: ProcessPool
    is_shutting_down: Callable[[], bool]
    shared: SharedSlotState = _PROCESS_STATE

    def serve_queues(self, queues: list[str]) -> None:
        """Give time slices to the studies in `queues`, until none has work."""
        retry_times: dict[int, float] = {}
        while not self.is_shutting_down():
            now = time.monotonic()
            study = next(
                (study for study in list_waiting_studies(queues) if retry_times.get(study.pk, 0) < now), None
            )
            if study is None:
                return
            try:
                self.run_time_slice(study.pk)
            except DATABASE_ERRORS:
                raise
            except Exception as error:  # an error in one study must not block the others
                retry_times[study.pk] = now + ERROR_BACKOFF_SECONDS
                _record_blocking_error(study, error)

    def run_time_slice(self, study_id: int) -> bool:
        """Work on study `study_id` for `TIME_SLICE_SECONDS` or one long trial.

        Returns:
            Whether work may remain.
        """
        deadline = time.monotonic() + TIME_SLICE_SECONDS
        try:
            study = Study.objects.get(pk=study_id)
            if study.dataset_id and study.has_work:
                # Download the files before claiming a lease, which could expire during the download.
                StudyReader(study).get_config()
            if study.has_work:
                self._require_workflow(study)
            while study.has_work:
                if time.monotonic() > deadline:
                    return True
                self.check_shutdown()
                study = (
                    self._run_finalization(study) if study.needs_finalization else self._run_next_trial(study)
                )
        except (Study.DoesNotExist, ShuttingDown):
            pass
        return False

    def _require_workflow(self, study: Study) -> None:
        """Raise `InputError` if the plug-in or libraries are missing here, so that no budget is wasted."""
        with self.pool.acquire(study.pk) as process:
            if study.plugin:
                process.call(self.check_shutdown, tasks.workflows.require_plugin, study.plugin)
            elif study.task:
                workflow_names = [study.task["workflow"], *study.task["families"]]
                process.call(self.check_shutdown, tasks.workflows.require_libraries, workflow_names)

    def check_shutdown(self) -> None:
        """Raise `ShuttingDown` if the worker is stopping."""
        if self.is_shutting_down():
            raise ShuttingDown

    def _run_next_trial(self, study: Study) -> Study:
        lease_owner, caches = LeaseOwner(self.name, settings.LEASE_SECONDS), self.shared.change_caches
        with self.shared.claim_locks.hold(study.pk, CLAIM_TIMEOUT_SECONDS):
            trial = claim_trial(study, lease_owner, self.pool, self.check_shutdown, caches)
        if trial is None:
            return Study.objects.get(pk=study.pk)
        with self.pool.acquire(study.pk) as process:
            return RunningTrial(self.check_shutdown, process, trial, self.shared.heartbeats, caches).run()

    def _run_finalization(self, study: Study) -> Study:
        with lock_study(study.pk) as transaction:
            if not transaction.study.needs_finalization:
                return transaction.study
            attempt = transaction.study.finalization_attempt + 1
            lease = transaction.get_lease_expiry(settings.LEASE_SECONDS)
            transaction.update_study(
                finalization_attempt=attempt, finalization_lease=lease, finalization_worker=self.name
            )
        with self.pool.acquire(study.pk) as process:
            return RunningFinalization(self.check_shutdown, process, transaction.study).run()


def _record_blocking_error(study: Study, error: Exception) -> None:
    cause = UNEXPECTED_ERROR_CAUSE
    if isinstance(error, storage.StorageUnavailable):
        cause = f"the file storage failed: {error}"
    elif isinstance(error, InputError):
        cause = f"a worker cannot run it: {error.message}"
    logger.error("Study %s is blocked: %s", study.pk, error, exc_info=cause == UNEXPECTED_ERROR_CAUSE)
    with suppress(Study.DoesNotExist), lock_study(study.pk) as transaction:
        transaction.update_study(blocking_error=sanitize_json(f"Waiting to try again, since {cause}"))
