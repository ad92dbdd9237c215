"""Pausing, resuming and stopping a study."""

from hpo_web.studies.models import Study
from hpo_web.studies.services.wakeups import wake_workers
from hpo_web.studies.transaction import Conflict, lock_study


def pause_study(study_id: int) -> Study:
    """Stop starting trials in study `study_id`, and return it. Running trials continue to their end.

    Raises:
        Conflict: If the study has ended.
    """
    with lock_study(study_id) as transaction:
        if transaction.study.state == Study.State.RUNNING:
            transaction.update_study(state=Study.State.PAUSED, reason="Paused on request.")
        elif transaction.study.state != Study.State.PAUSED:
            raise Conflict("The study has ended, so it cannot be paused.")
    return transaction.study


def resume_study(study_id: int) -> Study:
    """Resume the paused study `study_id`, reset its count of consecutive failures, and return it.

    Raises:
        Conflict: If the study has ended.
    """
    with lock_study(study_id) as transaction:
        if transaction.study.state == Study.State.PAUSED:
            transaction.update_study(state=Study.State.RUNNING, reason="", failure_streak=0)
        elif transaction.study.state != Study.State.RUNNING:
            raise Conflict("The study has ended, so it cannot be resumed.")
    wake_workers(transaction.study)
    return transaction.study


def stop_study(study_id: int) -> Study:
    """End the search of study `study_id`, cancel its unfinished trials, and return the study.

    Finalization still runs.
    """
    with lock_study(study_id) as transaction:
        transaction.end_study("Stopped on request.")
        transaction.cancel_unfinished_trials("The study was stopped.")
    wake_workers(transaction.study)
    return transaction.study


LIFECYCLE_ACTIONS = {"pause": pause_study, "resume": resume_study, "stop": stop_study}
