"""User actions on single trials: enqueue, cancel, retry, exclude and restore."""

from typing import Any

import optimizer
from hpo_web.compute import tasks
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.services.wakeups import wake_workers
from hpo_web.studies.transaction import Conflict, StudyTransaction, lock_study, outcomes
from optimizer import InputError
from optimizer.space import compute_configuration_key

MAX_REASON_LENGTH = 1_000
_FIELDS_RESET_ON_RETRY = (
    *("error", "log", "curve", "value", "test_value", "train_value", "noise", "folds", "metrics"),
    *("worker", "lease_expiry_count", "request_id", "started", "finished", "seconds", "elapsed"),
)


def _allocate_budget(transaction: StudyTransaction) -> None:
    """Raise the trial budget just enough for a newly queued trial, and reopen an ended study."""
    study = transaction.study
    if study.budget_trials is not None and study.allocated_trial_count > study.budget_trials:
        transaction.update_config(budget_trials=study.allocated_trial_count)
        if study.has_ended:  # it will end again, with a reason that names the new budget
            transaction.update_study(state=Study.State.RUNNING, reason="")
    transaction.restart_finalization()


def enqueue_trial(study: Study, params: Any) -> Trial:
    """Queue a configuration to run next, without early discarding. The budget grows if necessary.

    Args:
        study: The study to add the trial to.
        params: The configuration. A repeated one becomes a replicate, or continues a discarded trial.

    Returns:
        The queued trial.

    Raises:
        InputError: If `params` is not valid for the study's space or workflow.
    """
    params = study.space.build_space().check(params)
    if study.task:
        foreground_pool.call(tasks.spaces.check_params, study.task, params)
    with lock_study(study.pk) as transaction:
        previous_runs = list(
            study.trials.filter(key=compute_configuration_key(params))
            .order_by("number")
            .only("state", "number")
        )
        has_complete_run = any(run.state == Trial.State.COMPLETE for run in previous_runs)
        discarded_numbers = [
            run.number for run in previous_runs if run.state == Trial.State.DISCARDED and not has_complete_run
        ]
        proposal = optimizer.Trial(
            0, params, replicate=len(previous_runs), continues=max(discarded_numbers, default=None)
        )
        trial = transaction.add_trial(proposal, state=Trial.State.QUEUED, requested=True)
        _allocate_budget(transaction)
    wake_workers(transaction.study)
    return trial


def cancel_trial(study: Study, number: int) -> Trial:
    """Cancel trial `number` of `study` and return it. It uses no budget, and is not suggested again.

    Raises:
        Conflict: If the trial is complete, discarded or failed.
    """
    with lock_study(study.pk) as transaction:
        trial = transaction.get_trial(number)
        if trial.state in Trial.UNFINISHED_STATES:
            transaction.cancel_trial(trial, "The trial was cancelled on request.")
        elif trial.state != Trial.State.CANCELLED:
            raise Conflict(f"Trial {number} has already ended as {trial.state}.", "ended")
    wake_workers(transaction.study)
    return trial


def retry_trial(study: Study, number: int) -> Trial:
    """Queue the failed or cancelled trial `number` of `study` again under the same number, and return it.

    Raises:
        Conflict: If the trial has a result.
    """
    with lock_study(study.pk) as transaction:
        trial = transaction.get_trial(number)
        if trial.state in (Trial.State.FAILED, Trial.State.CANCELLED):
            empty_trial = Trial()
            default_values = {name: getattr(empty_trial, name) for name in _FIELDS_RESET_ON_RETRY}
            transaction.update_trial(trial, state=Trial.State.QUEUED, requested=True, **default_values)
            transaction.increment_revision(results_changed=True)
            _allocate_budget(transaction)
        elif trial.state not in Trial.UNFINISHED_STATES:
            raise Conflict(f"Trial {number} has a result. Queue its configuration to run it again.", "ended")
    wake_workers(transaction.study)
    return trial


def exclude_trial(study: Study, number: int, reason: str) -> Trial:
    """Exclude a result from the search, the recommendation, the analyses and the final model.

    Args:
        study: The trial's study.
        number: The trial's number.
        reason: Why the result is invalid, which is shown with the trial.

    Returns:
        The updated trial.

    Raises:
        InputError: If `reason` is blank or longer than `MAX_REASON_LENGTH` characters.
        Conflict: If the trial has no result.
    """
    if not (reason := sanitize_json(reason.strip())):
        raise InputError("reason", "Give a reason for excluding the result. It is shown with the trial.")
    if len(reason) > MAX_REASON_LENGTH:
        raise InputError("reason", f"The reason can have at most {MAX_REASON_LENGTH:,} characters.")
    return _set_exclusion(study, number, reason)


def restore_trial(study: Study, number: int) -> Trial:
    """Undo the exclusion of trial `number` of `study`, and return it.

    Raises:
        Conflict: If the trial has no result.
    """
    return _set_exclusion(study, number, "")


def _set_exclusion(study: Study, number: int, reason: str) -> Trial:
    with lock_study(study.pk) as transaction:
        trial = transaction.get_trial(number)
        if trial.value is None:
            raise Conflict(f"Trial {number} is {trial.state}, so it has no result to exclude or restore.")
        is_complete = trial.state == Trial.State.COMPLETE
        if is_complete and study.dataset_id and bool(reason) != bool(trial.excluded):
            transaction.restart_finalization()
        cost = (
            outcomes.compute_cost(study, trial.value, trial.violations)
            if is_complete and not reason
            else None
        )
        transaction.update_trial(trial, excluded=reason, cost=cost)
    wake_workers(transaction.study)
    return trial
