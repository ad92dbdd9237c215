"""One worker's heartbeats: a single update renews the leases of all its trials, with no study lock.

Storing progress and updating a study's elapsed time do need that lock. They are skipped if it is held, and
are rate-limited per study, so that the database load does not grow with the number of workers.
"""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django import db
from django.conf import settings
from django.db.models import Q
from django.db.models.functions import Now

from hpo_web.core.server_errors import DATABASE_ERRORS
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.transaction import StudyBusy, lock_study, open_write_transaction

HEARTBEAT_INTERVAL_SECONDS = 1.0  # also the delay before a worker detects a cancellation
MAX_HEARTBEAT_RATE = 25  # per study and second, unless leases would then expire
MAX_PROGRESS_RATE = 20  # writes, and also reads, of running trials' progress per study and second
MAX_TICK_AGE_SECONDS = 0.9
_STUDY_FIELDS = ("state", "running", "last_tick_at", "budget_seconds", "seconds_spent", "seconds_reserved")

logger = logging.getLogger(__name__)


def get_heartbeat_interval(worker_count: float = 1) -> float:
    """Return the seconds between a worker's heartbeats, in a study that `worker_count` workers run."""
    return min(max(HEARTBEAT_INTERVAL_SECONDS, worker_count / MAX_HEARTBEAT_RATE), settings.LEASE_SECONDS / 4)


@dataclass(eq=False)
class Lease:
    """A worker's lease on one attempt of a trial.

    Attributes:
        trial: The trial as it was claimed.
        get_progress: Returns the trial's current `curve` and `log` fields.
        lost_at: The monotonic time at which the trial was found cancelled or requeued, or infinity.
        progress_interval: The minimum seconds between two writes of progress.
        stored_progress: The progress that was last written.
        stored_at: The monotonic time of that write.
    """

    trial: Trial
    get_progress: Callable[[], dict[str, Any]]
    lost_at: float = math.inf
    progress_interval: float = 0.0
    stored_progress: dict[str, Any] = field(default_factory=lambda: {"curve": [], "log": ""})
    stored_at: float = field(default_factory=time.monotonic)

    def get_due_progress(self) -> dict[str, Any]:
        """Return the changed progress fields, if `progress_interval` has passed since the last write."""
        if time.monotonic() - self.stored_at < self.progress_interval:
            return {}
        progress = self.get_progress()
        return {name: value for name, value in progress.items() if value != self.stored_progress[name]}


class HeartbeatSender:
    """The heartbeat that a worker's slots share. The first slot to find it due sends it for all."""

    def __init__(self) -> None:
        self._leases: set[Lease] = set()
        self._send_lock = threading.Lock()
        self._due_at = -math.inf

    @contextmanager
    def keep_alive(self, lease: Lease) -> Iterator[None]:
        """Include `lease` in the heartbeats for the duration of the block."""
        self._leases.add(lease)
        try:
            yield
        finally:
            self._leases.remove(lease)

    def send_if_due(self) -> None:
        """Renew all leases if a heartbeat is due, and set `lost_at` on those that are lost."""
        if time.monotonic() < self._due_at or not self._send_lock.acquire(blocking=False):
            return
        interval = get_heartbeat_interval()
        try:
            if leases := [lease for lease in self._leases.copy() if lease.lost_at == math.inf]:
                interval = _update_studies(leases)
                _renew_leases(leases)
        except DATABASE_ERRORS as error:
            logger.warning("The heartbeat failed, since the database is unavailable: %s", error)
            db.connection.close()
        finally:
            self._due_at = time.monotonic() + interval
            self._send_lock.release()


def _renew_leases(leases: list[Lease]) -> None:
    ids_by_attempt = defaultdict(list)
    for lease in leases:
        ids_by_attempt[lease.trial.attempt].append(lease.trial.pk)
    attempts = [Q(attempt=attempt, pk__in=ids) for attempt, ids in ids_by_attempt.items()]
    held_trials = Trial.objects.filter(Q(*attempts, _connector=Q.OR), state=Trial.State.RUNNING)
    with open_write_transaction():
        # Waiting for a row could deadlock with a transaction that holds its study's lock.
        unlocked_trials = Trial.objects.filter(
            pk__in=held_trials.select_for_update(skip_locked=True).values("pk")
        )
        renewed_count = unlocked_trials.update(lease=Now() + timedelta(seconds=settings.LEASE_SECONDS))
    if renewed_count < len(leases):
        held_attempts = set(held_trials.values_list("pk", "attempt"))
        for lease in leases:
            if (lease.trial.pk, lease.trial.attempt) not in held_attempts:
                lease.lost_at = time.monotonic()


def _update_studies(leases: list[Lease]) -> float:
    """Store due progress and update stale elapsed times. Return the seconds until the next heartbeat."""
    leases_by_study = defaultdict(list)
    for lease in leases:
        leases_by_study[lease.trial.study_id].append(lease)
    intervals = []
    for study in Study.objects.filter(pk__in=leases_by_study).only(*_STUDY_FIELDS).annotate(now=Now()):
        study_leases = leases_by_study[study.pk]
        worker_count = study.running / len(study_leases)  # if all workers are the size of this one
        for lease in study_leases:
            lease.progress_interval = worker_count / MAX_PROGRESS_RATE
        tick_age = (study.now - (study.last_tick_at or study.now)).total_seconds()
        has_deadline = study.state == Study.State.RUNNING and study.remaining_seconds is not None
        remaining_seconds = (study.remaining_seconds or 0) - tick_age if has_deadline else math.inf
        changes = {lease: progress for lease in study_leases if (progress := lease.get_due_progress())}
        if changes or tick_age > MAX_TICK_AGE_SECONDS or remaining_seconds <= 0:
            with suppress(StudyBusy):
                _store_progress(study.pk, changes)
        intervals.append(min(get_heartbeat_interval(worker_count), max(remaining_seconds, 0)))
    return min(intervals, default=get_heartbeat_interval())


def _store_progress(study_id: int, changes: dict[Lease, dict[str, Any]]) -> None:
    """Write `changes`. Locking the study also updates its elapsed time and applies its time budget."""
    with lock_study(study_id, wait=False) as transaction:
        transaction.study.blocking_error = ""
        for lease, progress in changes.items():
            if transaction.is_attempt_running(lease.trial):
                transaction.update_trial(copy(lease.trial), **progress)
    for lease, progress in changes.items():
        lease.stored_progress |= progress
        lease.stored_at = time.monotonic()
