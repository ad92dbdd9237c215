"""The Celery worker: one task that runs a slot, and a maintenance thread."""

import logging
import os
import socket
import threading
from typing import Any

from celery import bootsteps, signals
from django.db import connection

from hpo_web.celery import app
from hpo_web.compute import tasks
from hpo_web.compute.process.pool import ProcessPool
from hpo_web.core import environment
from hpo_web.core.server_errors import DATABASE_ERRORS
from hpo_web.execution.maintenance import MaintenanceLoop, get_maintenance_interval
from hpo_web.execution.models import Worker
from hpo_web.execution.slot import Slot
from hpo_web.studies.services import wakeups

WORKER_NAME = f"{socket.gethostname()}:{os.getpid()}"
QUEUES = environment.get_queues()

logger = logging.getLogger(__name__)
pool = ProcessPool(environment.get_slot_count())
_shutdown_event = threading.Event()
_busy_slots: set[str] = set()


@signals.worker_shutting_down.connect
def _stop_slots(**arguments: Any) -> None:
    _shutdown_event.set()


@app.task(name=wakeups.CELERY_TASK_NAME)
def run_slot() -> None:
    """Run one slot in this thread, until no study in `QUEUES` has work."""
    slot_name = f"{WORKER_NAME}/{threading.current_thread().name.rpartition('_')[2]}"
    _busy_slots.add(slot_name)
    try:
        Slot(slot_name, pool, _shutdown_event.is_set).serve_queues(QUEUES)
    except DATABASE_ERRORS as error:
        logger.warning("A slot stopped, since the database is unavailable: %s", error)
        connection.close()
    finally:
        _busy_slots.discard(slot_name)


class MaintenanceStep(bootsteps.StartStopStep):
    """A Celery bootstep that runs the maintenance loop in a thread while the worker is up."""

    def start(self, worker: Any) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="maintenance", daemon=True)
        self._thread.start()
        pool.prestart_processes(tasks.preloading.preload_workflows)

    def stop(self, worker: Any) -> None:
        self._stopped.set()
        self._thread.join()

    def _run_loop(self) -> None:
        maintenance = MaintenanceLoop(WORKER_NAME, environment.get_slot_count(), QUEUES)
        while not self._stopped.is_set():
            maintenance.run_once(environment.get_slot_count() - len(_busy_slots))
            self._stopped.wait(get_maintenance_interval())
        Worker.objects.filter(name=WORKER_NAME).delete()


app.steps["worker"].add(MaintenanceStep)
