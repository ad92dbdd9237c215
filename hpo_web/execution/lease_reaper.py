"""The lease reaper, which one elected worker runs, and the query by which slots find work."""

from datetime import timedelta

from django.db.models.functions import Now

from hpo_web.studies.models import Study, Trial
from hpo_web.studies.transaction import lock_study

ACTIVE_STATES = (Study.State.RUNNING, Study.State.FINISHING)
ABANDONMENT_TIMEOUT = timedelta(minutes=2)


def find_expired_study_ids() -> set[int]:
    """Return the ids of studies with an expired lease, and of externally evaluated ones that are overdue."""
    trials = Trial.objects.filter(lease__lt=Now())
    studies = Study.objects.filter(state__in=ACTIVE_STATES, finalization_lease__lt=Now())
    return {
        *trials.values_list("study", flat=True),
        *studies.values_list("pk", flat=True),
        *_find_overdue_study_ids(),
    }


def reclaim_expired_leases(study_ids: set[int] | None = None) -> None:
    """Requeue the trials and release the finalizations whose leases expired in `study_ids`.

    `study_ids` defaults to `find_expired_study_ids()`. The queued trials of abandoned studies are cancelled
    too.
    """
    for study_id in find_expired_study_ids() if study_ids is None else study_ids:
        with lock_study(study_id) as transaction:
            transaction.requeue_expired_trials()
            if (
                transaction.study.finalization_lease
                and transaction.study.finalization_lease < transaction.now
            ):
                transaction.update_study(finalization_lease=None)
    for study_id in _list_abandoned_study_ids():
        with lock_study(study_id) as transaction:
            if not transaction.study.running:
                transaction.cancel_unfinished_trials(
                    "No worker claimed the trial before the study ended.", requested=False
                )


def _list_abandoned_study_ids() -> list[int]:
    """Return the ended studies whose queued trials no external worker has claimed within the timeout."""
    studies = Study.objects.filter(state=Study.State.FINISHING, runner=Study.Runner.EXTERNAL, running=0)
    return list(studies.filter(last_tick_at__lt=Now() - ABANDONMENT_TIMEOUT).values_list("pk", flat=True))


def _find_overdue_study_ids() -> set[int]:
    """Return the externally evaluated studies whose time budget ran out while idle. Locking one ends it."""
    studies = Study.objects.filter(
        state=Study.State.RUNNING, budget_seconds__isnull=False, last_tick_at__isnull=False
    )
    rows = studies.exclude(runner=Study.Runner.WORKERS).values_list(
        "pk", "budget_seconds", "seconds_spent", "last_tick_at", Now()
    )
    return {
        pk
        for pk, budget, spent, ticked_at, now in rows
        if spent + (now - ticked_at).total_seconds() >= budget
    }


def list_waiting_studies(queues: list[str]) -> list[Study]:
    """Return the studies in `queues` that have work, by fewest running trials and then longest wait."""
    studies = Study.objects.filter(runner=Study.Runner.WORKERS, state__in=ACTIVE_STATES, queue__in=queues)
    studies = studies.defer("task", "search", "report", "plan_notes").order_by("running", "last_tick_at")
    return [study for study in studies if study.has_work]
