"""Helpers that run studies inside a test, with real subprocesses but without Celery."""

from hpo_web.compute.process.pool import foreground_pool
from hpo_web.execution.slot import Slot
from hpo_web.studies.schemas import StudyRequest
from hpo_web.studies.services import creation


def create_study(owner, **fields):
    return creation.create_study(owner, StudyRequest(**fields))


def run_until_idle(study, shutting_down=lambda: False):
    """Run `study` until it has no more work, and return it reloaded."""
    while Slot("test", foreground_pool, shutting_down).run_time_slice(study.pk):
        pass
    return type(study).objects.get(pk=study.pk)
