"""Supervises a trial or a finalization in a subprocess: its heartbeats, resource limits and result."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from django import db
from django.conf import settings
from django.template.defaultfilters import filesizeformat

import optimizer
from hpo_web.compute import tasks
from hpo_web.compute.messages import ChangeCursor, TrialOutcome
from hpo_web.compute.process.errors import ProcessCrashed, RemoteError
from hpo_web.compute.process.worker_process import WATCH_INTERVAL_SECONDS, WorkerProcess
from hpo_web.core import storage
from hpo_web.core.formatting import format_duration
from hpo_web.core.sanitization import sanitize_json
from hpo_web.core.server_errors import DATABASE_ERRORS
from hpo_web.execution.heartbeats import HeartbeatSender, Lease, get_heartbeat_interval
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.reader import StudyReader
from hpo_web.studies.reader_cache import ChangeCaches
from hpo_web.studies.services import recommendation, refit
from hpo_web.studies.transaction import MAX_LEASE_EXPIRIES, lock_study, outcomes
from optimizer import InputError
from optimizer.results import merge_reports

PROCESS_SCAN_SECONDS = 1.0  # finding a process's descendants reads the whole process table
CANCELLATION_GRACE_SECONDS = 1.0  # lets a cancelled trial stop by itself, so that its subprocess is reused
DATABASE_RETRY_SECONDS = 0.5
LOADING_TIMEOUT_SECONDS = 600.0  # added to a trial's time limit while its subprocess loads the workflow

logger = logging.getLogger(__name__)
T = TypeVar("T")


class ShuttingDown(Exception):
    """The worker is stopping, so its slots must release their work."""


class LeaseLost(Exception):
    """The work was cancelled, or assigned to another worker."""


class ResourceLimitExceeded(Exception):
    """The subprocess exceeded its memory limit or its time limit."""


class SupervisedTask(StudyReader, ABC):
    """Leased work in a subprocess, for which this object is also the `RpcHost`."""

    def __init__(
        self,
        check_shutdown: Callable[[], None],
        process: WorkerProcess,
        study: Study,
        caches: ChangeCaches | None = None,
    ) -> None:
        super().__init__(study, caches)
        self.check_shutdown, self.process = check_shutdown, process
        self._descendant_bytes, self._descendants_measured_at = 0, time.monotonic()

    @abstractmethod
    def send_heartbeat_if_due(self) -> float:
        """Renew the lease if due. Return the monotonic time at which it was found lost, or infinity."""

    def retry_on_database_error(self, action: Callable[[], T]) -> T:
        """Return `action()`, retrying while the database is unavailable, so that no work is lost."""
        while True:
            try:
                return action()
            except DATABASE_ERRORS as error:
                self._handle_database_error(error)
                self.check_shutdown()
                time.sleep(DATABASE_RETRY_SECONDS)

    def _handle_database_error(self, error: Exception) -> None:
        logger.warning("The database is unavailable for study %s: %s", self.study.pk, error)
        db.connection.close()

    def read_changes(
        self, after: ChangeCursor, max_age: float = 0.0
    ) -> tuple[list[optimizer.Trial], ChangeCursor, bool]:
        return self.retry_on_database_error(partial(super().read_changes, after, max_age))

    def supervise(self) -> None:
        """Send a heartbeat if due, and enforce the limits. It is called while the task runs.

        Raises:
            ShuttingDown: If the worker is stopping.
            ResourceLimitExceeded: If the subprocess exceeds a limit.
            LeaseLost: If the lease was lost more than `CANCELLATION_GRACE_SECONDS` ago.
        """
        self.check_shutdown()
        if time.monotonic() - self._descendants_measured_at > PROCESS_SCAN_SECONDS:
            self._descendant_bytes = self.process.measure_descendant_memory()
            self._descendants_measured_at = time.monotonic()
        if self.process.measure_memory() + self._descendant_bytes > settings.TRIAL_MEMORY_BYTES:
            limit = filesizeformat(settings.TRIAL_MEMORY_BYTES)
            raise ResourceLimitExceeded(f"The process was killed at its memory limit of {limit}.")
        if self.send_heartbeat_if_due() + CANCELLATION_GRACE_SECONDS < time.monotonic():
            raise LeaseLost


class RunningTrial(SupervisedTask):
    """One attempt of a trial. It implements `compute.hosts.TrialHost`."""

    def __init__(
        self,
        check_shutdown: Callable[[], None],
        process: WorkerProcess,
        trial: Trial,
        heartbeats: HeartbeatSender,
        caches: ChangeCaches,
    ) -> None:
        super().__init__(check_shutdown, process, trial.study, caches)
        self.trial, self.heartbeats = trial, heartbeats
        self.lease = Lease(trial, self._get_progress)
        self.reports: list[tuple[int, float]] = []
        self.has_reported = False
        self.time_limit_start = time.monotonic() + LOADING_TIMEOUT_SECONDS

    def report_value(self, step: int, value: float) -> bool:
        self.has_reported = True
        if math.isfinite(value):
            self.reports.append((step, value))
        return self.lease.lost_at < math.inf

    def read_changes(
        self, after: ChangeCursor, max_age: float = 0.0
    ) -> tuple[list[optimizer.Trial], ChangeCursor, bool]:
        """Return the changes since `after`, from a cache that is at most `max_age` seconds old.

        After the first report, only other trials' curves are needed, so the lease's progress interval
        replaces `max_age`.
        """
        return super().read_changes(after, self.lease.progress_interval if self.has_reported else max_age)

    def _get_progress(self) -> dict[str, Any]:
        curve = merge_reports((), self.reports.copy())  # another slot's thread may be sending the heartbeat
        return {"curve": [list(point) for point in curve], "log": sanitize_json(self.process.log)}

    def send_heartbeat_if_due(self) -> float:
        self.heartbeats.send_if_due()
        return self.lease.lost_at

    def supervise(self) -> None:
        super().supervise()
        if self.lease.lost_at < math.inf:
            self.process.interrupt()
        limit_seconds = self.study.trial_seconds
        if limit_seconds and time.monotonic() - self.time_limit_start > limit_seconds:
            raise ResourceLimitExceeded(
                f"The process was killed at its time limit of {format_duration(limit_seconds)}."
            )

    def _evaluate(self) -> TrialOutcome:
        if self.process.loaded_study_identity != self.get_identity():
            self.process.call(self.supervise, tasks.trials.load_workflow, self)
            self.process.loaded_study_identity = self.get_identity()
        self.time_limit_start = time.monotonic()
        return self.process.call(
            self.supervise, tasks.trials.evaluate_trial, self, self.trial.number, not self.trial.requested
        )

    def run(self) -> Study:
        """Evaluate the trial, store its result or requeue it, and return the updated study."""
        outcome, was_killed = None, False
        try:
            with self.heartbeats.keep_alive(self.lease):
                outcome = self._evaluate()
            outcomes.build_result_fields(self.study, outcome)
        except (RemoteError, ResourceLimitExceeded, InputError) as error:
            outcome = TrialOutcome(error=str(error))
        except ProcessCrashed as error:
            was_killed = error.was_killed  # an external kill is retried, and any other crash fails the trial
            outcome = None if was_killed else TrialOutcome(error=str(error))
        except (LeaseLost, ShuttingDown):
            pass
        return self.retry_on_database_error(partial(self._save_result, outcome, was_killed))

    def _save_result(self, outcome: TrialOutcome | None, was_killed: bool) -> Study:
        trial = copy(self.trial)  # a failed commit must not change `self.trial`
        with lock_study(self.study.pk) as transaction:
            if transaction.is_attempt_running(trial):
                if outcome:
                    transaction.finish_trial(trial, outcome, **self._get_progress())
                else:
                    transaction.requeue_trial(trial, lease_expired=was_killed)
        return transaction.study


class RunningFinalization(SupervisedTask):
    """One attempt to fit a study's final model. Its lease is stored on the study."""

    def __init__(self, check_shutdown: Callable[[], None], process: WorkerProcess, study: Study) -> None:
        super().__init__(check_shutdown, process, study)
        self._lost_at, self._renewed_at = math.inf, time.monotonic()

    def _has_lease(self, study: Study) -> bool:
        claimed_attempt = (self.study.config_version, self.study.finalization_attempt)
        return (
            bool(study.finalization_lease)
            and (study.config_version, study.finalization_attempt) == claimed_attempt
        )

    def send_heartbeat_if_due(self) -> float:
        if time.monotonic() - self._renewed_at >= get_heartbeat_interval():
            try:
                with lock_study(self.study.pk) as transaction:
                    if self._has_lease(transaction.study):
                        transaction.study.finalization_lease = transaction.get_lease_expiry(
                            settings.LEASE_SECONDS
                        )
                    else:
                        self._lost_at = min(time.monotonic(), self._lost_at)
            except DATABASE_ERRORS as error:
                self._handle_database_error(error)
            self._renewed_at = time.monotonic()
        return self._lost_at

    def _build_failure_fields(self, error: str) -> dict[str, Any]:
        return refit.build_failure_fields(self.study, sanitize_json(error))

    def _fit_model(self) -> dict[str, Any]:
        study, best = self.study, recommendation.get_recommended_trial(self.study)
        if best is None:
            return self._build_failure_fields("Every result violates a limit of the study or is excluded.")
        if study.finalization_attempt > MAX_LEASE_EXPIRIES:
            return self._build_failure_fields(f"The finalization's lease expired {MAX_LEASE_EXPIRIES} times.")
        # A change to the study can restart the finalization after the time budget is spent.
        min_seconds = study.seconds_reserved if study.config_version else 0
        seconds = study.budget_seconds and max(study.budget_seconds - study.seconds_spent, min_seconds)
        is_unlimited = seconds is None or refit.is_refit_pending(study)
        # The deadline is absolute, since a new subprocess must first load the table.
        deadline = None if is_unlimited else time.time() + (seconds or 0)
        with storage.create_temporary_directory() as directory:
            path = directory / "model.joblib"
            try:
                report = self.process.call(
                    self.supervise, tasks.finalization.finalize_study, self, best.trial.number, deadline, path
                )
            except RemoteError as error:
                if error.is_disk_full:
                    raise storage.StorageUnavailable(error.summary) from None
                raise
            return {"report": sanitize_json(report), "model": self._upload_model(path)}

    def _upload_model(self, path: Path) -> str:
        """Store the model file while sending heartbeats, since an upload can outlast the lease."""
        with ThreadPoolExecutor(1) as executor:
            upload = executor.submit(storage.store_file, "models", path)
            with suppress(Study.DoesNotExist):  # `_save_result` then deletes the file
                while not wait([upload], WATCH_INTERVAL_SECONDS).done:
                    self.send_heartbeat_if_due()
        return upload.result()

    def run(self) -> Study:
        """Fit the final model, store it or the error, and return the updated study."""
        fields: dict[str, Any] = {}
        try:
            fields = self._fit_model()
        except RemoteError as error:
            logger.error("The final model of study %s failed:\n%s", self.study.pk, error)
            fields = self._build_failure_fields(error.summary)
        except (ResourceLimitExceeded, InputError) as error:
            fields = self._build_failure_fields(str(error))
        except (ShuttingDown, storage.StorageUnavailable):  # not caused by the model, so not an attempt
            fields = {"finalization_attempt": self.study.finalization_attempt - 1}
            self.retry_on_database_error(partial(self._save_result, fields))
            raise
        except ProcessCrashed as error:
            fields = {} if error.was_killed else self._build_failure_fields(str(error))
        except LeaseLost:
            pass
        state_fields = {"state": Study.State.FINISHED, "blocking_error": ""} if fields else {}
        return self.retry_on_database_error(partial(self._save_result, fields | state_fields))

    def _save_result(self, fields: dict[str, Any]) -> Study:
        try:
            with lock_study(self.study.pk) as transaction:
                previous_model = transaction.study.model
                if self._has_lease(transaction.study):
                    transaction.update_study(finalization_lease=None, **fields)
        except Study.DoesNotExist:
            storage.delete_files(fields.get("model", ""))
            raise
        storage.delete_files(*{previous_model, fields.get("model", "")} - {transaction.study.model})
        return transaction.study
