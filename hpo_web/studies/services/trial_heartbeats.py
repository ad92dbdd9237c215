"""Heartbeats of external workers, which renew a trial's lease, store its progress and may discard it."""

import logging
from datetime import timedelta

from django.db.models.functions import Now

from hpo_web.compute import tasks
from hpo_web.compute.messages import TrialOutcome
from hpo_web.compute.process.errors import ProcessCrashed, RemoteError
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.reader import StudyReader
from hpo_web.studies.services.ask_tell import TrialProgress, get_lease_seconds, require_external_runner
from hpo_web.studies.services.stop_conditions import apply_stop_conditions
from hpo_web.studies.transaction import StudyTransaction, lock_study

logger = logging.getLogger(__name__)


def _reacquire_lease(
    transaction: StudyTransaction, trial: Trial, attempt: int | None, lease_seconds: float | None
) -> bool:
    """Renew the lease of `attempt`, and return whether that was possible.

    An attempt whose lease expired takes the trial back from a later attempt, since it has progressed further.
    """
    attempt = attempt or trial.attempt
    if trial.state not in Trial.UNFINISHED_STATES or not 0 < attempt <= trial.attempt:
        return False
    if trial.state == Trial.State.QUEUED and not trial.lease_expiry_count:  # its worker released it
        return False
    if trial.state == Trial.State.QUEUED or attempt < trial.attempt:
        transaction.update_trial(
            trial,
            state=Trial.State.RUNNING,
            attempt=attempt,
            lease_expiry_count=max(0, trial.lease_expiry_count - 1),
        )
    trial.lease = transaction.get_lease_expiry(lease_seconds)
    trial.save(update_fields=["lease"])
    return True


def _renew_lease(study: Study, number: int, attempt: int | None, lease_seconds: float | None) -> Trial | None:
    """Renew a running trial's lease without locking the study. Return None if `attempt` has lost it."""
    trials = study.trials.filter(number=number, state=Trial.State.RUNNING)
    trials = trials.filter(attempt=attempt) if attempt else trials
    lease = None if lease_seconds is None else Now() + timedelta(seconds=lease_seconds)
    return trials.defer("log").first() if trials.update(lease=lease) else None


def record_heartbeat(
    study: Study, number: int, attempt: int | None, lease_seconds: float | None, progress: TrialProgress
) -> tuple[Trial, bool]:
    """Renew a trial's lease, store its progress, and discard it if it is unlikely to win.

    Args:
        study: A study that the server's workers do not evaluate.
        number: The trial's number.
        attempt: The attempt that the worker runs. Defaults to the current one.
        lease_seconds: The requested lease duration. See `get_lease_seconds`.
        progress: New intermediate values and log output.

    Returns:
        The trial, and whether the worker should continue it.

    Raises:
        Conflict: If the server's workers evaluate the study.
        Trial.DoesNotExist: If the study has no trial with this number.
    """
    require_external_runner(study)
    lease_seconds = get_lease_seconds(study, lease_seconds)
    has_progress = progress.curve or progress.log is not None
    if not has_progress and (renewed_trial := _renew_lease(study, number, attempt, lease_seconds)):
        return renewed_trial, True
    with lock_study(study.pk) as transaction:
        trial = transaction.get_trial(number)
        has_lease = _reacquire_lease(transaction, trial, attempt, lease_seconds)
        if (has_lease or attempt == trial.attempt) and (fields := progress.build_trial_fields(trial)):
            transaction.update_trial(trial, **fields)
    if has_lease and progress.curve and _should_discard(study, trial, len(progress.curve)):
        with lock_study(study.pk) as transaction:
            trial = transaction.get_trial(number)
            if trial.state == Trial.State.RUNNING and trial.curve:
                transaction.finish_trial(trial, TrialOutcome((trial.curve[-1][1],), discarded=True))
        apply_stop_conditions(study, transaction.study)
        return trial, False
    return trial, has_lease


def _should_discard(study: Study, trial: Trial, new_report_count: int) -> bool:
    if trial.requested or not study.search.get("max_steps"):
        return False
    try:
        return foreground_pool.call_with_affinity(
            study.pk, tasks.trials.should_discard, StudyReader(study), trial.number, new_report_count
        )
    except (RemoteError, ProcessCrashed):
        logger.exception("The discarding check failed for trial %s of study %s", trial.number, study.pk)
        return False
