"""Wake-up messages for workers. One only makes a slot poll the database, so it may be lost or duplicated."""

import logging
from functools import partial

from django.db import transaction

from hpo_web.studies.models import Study

CELERY_TASK_NAME = "hpo_web.work"
logger = logging.getLogger(__name__)


def send_wakeups(queue: str, count: int = 1) -> None:
    """Send `count` wake-up tasks to the Celery `queue`. A broker error is logged, not raised."""
    from hpo_web.celery import app  # slow to import, and not needed by commands that run their own slots

    try:
        for _ in range(count):
            app.send_task(CELERY_TASK_NAME, queue=queue, ignore_result=True)
    except Exception as error:
        logger.warning("The broker failed, so workers will find the work by polling: %s", error)


def wake_workers(study: Study, max_count: int | None = None) -> None:
    """Wake one slot per trial that `study` can start, up to `max_count`, when the transaction commits."""
    if study.runner == Study.Runner.WORKERS and study.has_work:
        free_count = (study.parallel or 1) - study.running
        transaction.on_commit(partial(send_wakeups, study.queue, min(free_count, max_count or free_count)))
