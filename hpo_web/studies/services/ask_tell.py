"""The ask-and-tell interface, for studies that external workers evaluate. Calls are idempotent."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import optimizer
from hpo_web.compute.messages import TrialOutcome
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.compute.process.worker_process import MAX_LOG_BYTES
from hpo_web.core.environment import WEB_THREAD_COUNT
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.services.claims import ClaimLocks, claim_trial
from hpo_web.studies.services.stop_conditions import apply_stop_conditions
from hpo_web.studies.transaction import (
    MAX_CONSECUTIVE_FAILURES,
    MAX_LEASE_EXPIRIES,
    Conflict,
    LeaseOwner,
    lock_study,
    outcomes,
)
from optimizer import InputError
from optimizer.results import merge_reports

DEFAULT_LEASE_SECONDS = 24 * 3600  # long, since a worker that requests no lease may send no heartbeats
MAX_CURVE_POINTS = 100_000
ASK_QUEUE_TIMEOUT_SECONDS = 2.0  # long enough for a queue of fast asks to advance
KEY_BATCH_SIZE = 500
_RESULT_FIELDS = ("state", "value", "other_values", "test_value")

_claim_locks = ClaimLocks()
# A waiting ask blocks a web thread, and some must stay free for pages, heartbeats and results.
_ask_semaphore = threading.BoundedSemaphore(WEB_THREAD_COUNT * 3 // 4)


@dataclass(frozen=True)
class TrialProgress:
    """The progress that a worker sends with a heartbeat or a result.

    Attributes:
        curve: New (step, intermediate value) pairs to merge into the trial's curve.
        log: The tail of the trial's output, or None to keep the stored log.
    """

    curve: Sequence[tuple[int, float | None]] = ()
    log: str | None = None

    def build_trial_fields(self, trial: Trial) -> dict[str, Any]:
        """Return the new `curve` and `log` of `trial`, omitting a field that has no update."""
        fields: dict[str, Any] = {} if self.log is None else {"log": sanitize_json(self.log[-MAX_LOG_BYTES:])}
        if self.curve:
            curve = [list(point) for point in merge_reports(trial.curve, sanitize_json(self.curve))]
            # Subsample instead of rejecting the request, which may also carry the result.
            fields["curve"] = curve[::-2][::-1] if len(curve) > MAX_CURVE_POINTS else curve
        return fields


NO_PROGRESS = TrialProgress()


def require_external_runner(study: Study) -> None:
    """Raise `Conflict` if the server's own workers evaluate `study`."""
    if study.runner == Study.Runner.WORKERS:
        raise Conflict(
            "The server's workers evaluate this study, so it accepts no asks or results.", "workers"
        )


def get_lease_seconds(study: Study, requested_seconds: float | None) -> float | None:
    """Return `requested_seconds` or the study's default lease duration. A manual study has none."""
    if study.runner == Study.Runner.MANUAL:
        return None
    return requested_seconds or study.trial_seconds or DEFAULT_LEASE_SECONDS


@contextmanager
def _serialize_asks(study: Study) -> Iterator[None]:
    if not _ask_semaphore.acquire(timeout=ASK_QUEUE_TIMEOUT_SECONDS):
        raise Conflict("Too many workers are already waiting for a suggestion.", "full")
    try:
        with _claim_locks.hold(study.pk):
            yield
    finally:
        _ask_semaphore.release()


def ask(study: Study, worker: str = "", lease_seconds: float | None = None, request_id: str = "") -> Trial:
    """Start a queued or newly suggested trial for an external worker.

    Args:
        study: A study that the server's workers do not evaluate.
        worker: The worker's name.
        lease_seconds: The requested lease duration. See `get_lease_seconds`.
        request_id: An idempotency key. Repeating the call with it returns the same trial.

    Returns:
        The running trial.

    Raises:
        Conflict: If no trial can start. Its `reason` is `finished`, `failing`, `paused`, `full` or `workers`.
    """
    require_external_runner(study)
    lease_owner = LeaseOwner(worker, get_lease_seconds(study, lease_seconds), sanitize_json(request_id))
    while True:
        with _serialize_asks(study):
            if trial := claim_trial(study, lease_owner, foreground_pool):
                return trial
        with lock_study(study.pk) as transaction:
            transaction.requeue_expired_trials()
        study = transaction.study
        if not study.has_work:
            raise _build_no_trial_error(study)


def _build_no_trial_error(study: Study) -> Conflict:
    if study.state == Study.State.FINISHED:
        return Conflict(f"The study is finished. {study.reason}", "finished")
    if study.state == Study.State.PAUSED:
        if study.failure_streak >= MAX_CONSECUTIVE_FAILURES:
            hint = f"Fix the cause, then resume it on its page or with `hpo-web resume {study.pk}`."
            return Conflict(f"The study is paused. {hint} {study.reason}", "failing")
        return Conflict(f"The study is paused. {study.reason}", "paused")
    if study.has_ended:
        return Conflict(f"{study.reason} The study finishes when its running trials end.", "full")
    return Conflict("The study cannot start another trial until a running one ends.", "full")


def _can_accept_result(study: Study, trial: Trial) -> bool:
    """Accept a late result too, unless the trial was cancelled and the budget is now fully allocated."""
    if trial.state == Trial.State.CANCELLED:
        return study.has_trial_budget_left
    return trial.state in Trial.UNFINISHED_STATES or (
        trial.state == Trial.State.FAILED and trial.lease_expiry_count >= MAX_LEASE_EXPIRIES
    )


def tell(study: Study, number: int, outcome: TrialOutcome, progress: TrialProgress = NO_PROGRESS) -> Trial:
    """Record a trial's result. Repeating the call with the same result changes nothing.

    Args:
        study: A study that the server's workers do not evaluate.
        number: The trial's number.
        outcome: The trial's values or its error.
        progress: The last intermediate values and log output.

    Returns:
        The ended trial.

    Raises:
        Conflict: If the trial already has a different result, or the server's workers evaluate the study.
        InputError: If `outcome` does not match the study's objectives or limits.
        Trial.DoesNotExist: If the study has no trial with this number.
    """
    require_external_runner(study)
    with lock_study(study.pk) as transaction:
        trial = transaction.get_trial(number)
        if is_accepted := _can_accept_result(transaction.study, trial):
            fields = progress.build_trial_fields(trial)
            if trial.state not in Trial.UNFINISHED_STATES:
                fields["lease_expiry_count"] = min(trial.lease_expiry_count, MAX_LEASE_EXPIRIES - 1)
                transaction.update_trial(trial, error="")
            transaction.finish_trial(trial, outcome, **fields)
    if is_accepted:
        apply_stop_conditions(study, transaction.study)
        return trial
    result_fields = outcomes.build_result_fields(study, outcome)
    if any(result_fields[name] != getattr(trial, name) for name in _RESULT_FIELDS if name in result_fields):
        raise Conflict(f"Trial {number} has already ended as {trial.state}, with another result.", "ended")
    return trial


def release_trial(study: Study, number: int, attempt: int | None) -> Trial:
    """Return a running trial to the queue, for the next worker that asks.

    Args:
        study: A study that the server's workers do not evaluate.
        number: The trial's number.
        attempt: If given, release the trial only if this is still its current attempt.

    Returns:
        The trial, whether or not it was released.
    """
    require_external_runner(study)
    with lock_study(study.pk) as transaction:
        trial = transaction.get_trial(number)
        if trial.state == Trial.State.RUNNING and attempt in (None, trial.attempt):
            transaction.requeue_trial(trial, lease_expired=False)
    return trial


def skip_trial(study: Study, number: int) -> None:
    """Cancel trial `number` of `study` if it is unfinished. It uses no budget, and is not suggested again."""
    require_external_runner(study)
    with lock_study(study.pk) as transaction:
        if (trial := transaction.get_trial(number)).state in Trial.UNFINISHED_STATES:
            transaction.cancel_trial(trial, "The trial was skipped.")
    apply_stop_conditions(study, transaction.study)


def add_results(
    study: Study, results: Sequence[tuple[dict[str, Any], TrialOutcome]], request_id: str = "", log: str = ""
) -> int:
    """Record externally obtained results atomically.

    Args:
        study: A study that the server's workers do not evaluate.
        results: (configuration, outcome) pairs. A repeated configuration becomes a replicate.
        request_id: An idempotency key. Repeating the call with it adds nothing.
        log: The log to store with each trial.

    Returns:
        The number of trials that this request, or the first one with its `request_id`, added.

    Raises:
        InputError: If a result is invalid. Its field starts with the index in `results`.
    """
    require_external_runner(study)
    space, validated_results = study.space.build_space(), []
    batch_id = sanitize_json(request_id and f"added {request_id}")
    for index, (params, outcome) in enumerate(results):
        try:
            trial = optimizer.Trial(0, space.check(params))
            validated_results.append((trial, outcomes.build_result_fields(study, outcome)))
        except InputError as error:
            raise InputError(f"{index}.{error.field}", error.message) from None
    keys = [trial.key for trial, _ in validated_results]
    with lock_study(study.pk) as transaction:
        if batch_id and (stored_count := study.trials.filter(request_id=batch_id).count()):
            return stored_count
        trial_counts = count_trials_by_key(study, keys)
        new_trials, common_fields = [], transaction.build_end_fields() | {"request_id": batch_id, "log": log}
        for trial, fields in validated_results:
            new_trial = (
                replace(trial, replicate=trial_counts[trial.key]) if trial.key in trial_counts else trial
            )
            new_trials.append((new_trial, fields | common_fields))
            trial_counts[trial.key] += 1
        transaction.add_trials(new_trials)
    apply_stop_conditions(study, transaction.study)
    return len(new_trials)


def count_trials_by_key(study: Study, keys: Sequence[str]) -> Counter[str]:
    """Return the number of trials in `study` for each of the configuration `keys`."""
    unique_keys, trial_counts = list(set(keys)), Counter[str]()
    for start in range(0, len(unique_keys), KEY_BATCH_SIZE):
        trials = study.trials.filter(key__in=unique_keys[start : start + KEY_BATCH_SIZE])
        trial_counts.update(trials.values_list("key", flat=True))
    return trial_counts
