"""A worker's periodic maintenance: record that it is alive, reap leases, and resend lost wake-ups."""

import logging
import math
import time
from dataclasses import dataclass, field

from django.conf import settings
from django.db import connection

from hpo_web.core.server_errors import DATABASE_ERRORS
from hpo_web.execution import lease_reaper
from hpo_web.execution.models import Worker
from hpo_web.studies.services import wakeups

MAINTENANCE_INTERVAL_SECONDS = 2.0

logger = logging.getLogger(__name__)


def get_maintenance_interval() -> float:
    """Return the seconds between two iterations of the maintenance loop."""
    return min(MAINTENANCE_INTERVAL_SECONDS, settings.LEASE_SECONDS / 5)


@dataclass
class MaintenanceLoop:
    """The state of one worker's maintenance loop.

    Only the oldest live worker reaps leases, although concurrent reapers would be harmless.
    """

    worker_name: str
    slot_count: int
    queues: list[str]
    is_reaper: bool = False
    _heartbeat_at: float = -math.inf
    _unavailable_at: float = -math.inf
    _finished_at: float = field(default_factory=time.time)  # the monotonic clock stops during a suspend

    def run_once(self, idle_slot_count: int) -> None:
        """Run one iteration, and wake up to `idle_slot_count` slots per waiting study. Errors are logged."""
        now, lease_seconds = time.monotonic(), settings.LEASE_SECONDS
        try:
            if now - self._heartbeat_at >= lease_seconds / 5:
                self.is_reaper = Worker.record_heartbeat(self.worker_name, self.slot_count, self.queues)
                self._heartbeat_at = now
            # If a slot is idle while a study has work, a wake-up was lost.
            waiting_studies = lease_reaper.list_waiting_studies(self.queues) if idle_slot_count > 0 else []
            expired_study_ids = lease_reaper.find_expired_study_ids() if self.is_reaper else set()
            self._detect_blocked_database()
            # After the database was unavailable, give live workers time to renew their leases.
            if self.is_reaper and now - self._unavailable_at > lease_seconds / 2:
                lease_reaper.reclaim_expired_leases(expired_study_ids)
                self._detect_blocked_database()
            for study in waiting_studies[:idle_slot_count]:
                wakeups.wake_workers(study, max_count=idle_slot_count)
        except Exception as error:
            logger.warning(
                "Maintenance will be retried: %s", error, exc_info=not isinstance(error, DATABASE_ERRORS)
            )
            self._unavailable_at = time.monotonic()
            connection.close()
        self._finished_at = time.time()

    def _detect_blocked_database(self) -> None:
        """Treat a long delay as unavailability, since PgBouncer queues queries while its server is down."""
        if time.time() - self._finished_at > settings.LEASE_SECONDS / 2:
            self._unavailable_at = time.monotonic()
