"""Claims a study's next trial, for a worker's slot or for an external worker."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from hpo_web.compute import tasks
from hpo_web.compute.messages import TrialProposal
from hpo_web.compute.process.errors import ProcessCrashed, RemoteError
from hpo_web.compute.process.pool import ProcessPool
from hpo_web.compute.process.worker_process import WATCH_INTERVAL_SECONDS
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.reader import StudyReader
from hpo_web.studies.reader_cache import ChangeCaches
from hpo_web.studies.transaction import LeaseOwner, StudyBusy, StudyTransaction, has_configuration, lock_study
from optimizer import InputError

MAX_SUGGESTION_ATTEMPTS = 3
MAX_BACKOFF_SECONDS = 15.0


class ClaimLocks:
    """One lock per study, since threads that suggest concurrently would suggest the same trial."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()

    @contextmanager
    def hold(self, study_id: int, timeout: float = -1) -> Iterator[None]:
        """Run the block under the lock of `study_id`, or without it after waiting `timeout` seconds."""
        lock = self._locks.setdefault(study_id, threading.Lock())
        is_held = lock.acquire(timeout=timeout)
        try:
            yield
        finally:
            if is_held:
                lock.release()


def claim_trial(
    study: Study,
    lease_owner: LeaseOwner,
    pool: ProcessPool,
    watch: Callable[[], None] = lambda: None,
    caches: ChangeCaches | None = None,
) -> Trial | None:
    """Start a queued trial, or else a newly suggested one.

    Suggesting can be slow, so it holds no database lock. A worker that loses the race for a configuration
    retries with exponential backoff and jitter, since hundreds of workers may have been woken at once. The
    study is ended if a stop condition is met, and paused if suggesting fails.

    Args:
        study: A recently read copy of the study.
        lease_owner: The worker that will run the trial.
        pool: The subprocesses that compute suggestions.
        watch: Called regularly while waiting. It can raise to abort the claim.
        caches: The change caches that the worker's slots share.

    Returns:
        The running trial, or None if the study cannot start one.
    """
    backoff_seconds, is_first_attempt = 0.0, True
    while True:
        watch()
        started_at, needs_proposal = time.monotonic(), study.can_start_new_trial and not study.queued
        proposal = _request_proposal(StudyReader(study, caches), pool, watch) if needs_proposal else None
        if (current_study := _reload_if_race_is_lost(study, proposal)) is None:
            try:
                # In a contended study, the lock's holder is probably starting the same trial.
                with lock_study(study.pk, wait=is_first_attempt) as transaction:
                    trial, should_retry = _start_trial(transaction, study, proposal, lease_owner)
                if not should_retry:
                    return trial
                current_study = transaction.study
            except StudyBusy:
                current_study = Study.objects.get(pk=study.pk)
        if not is_first_attempt:  # the first attempt may include starting a subprocess and loading the table
            backoff_seconds = min(2 * backoff_seconds + time.monotonic() - started_at, MAX_BACKOFF_SECONDS)
        study, is_first_attempt = current_study, False
        retry_at = time.monotonic() + random.uniform(0, backoff_seconds)
        while (remaining_seconds := retry_at - time.monotonic()) > 0:
            time.sleep(min(remaining_seconds, WATCH_INTERVAL_SECONDS))
            watch()


def _reload_if_race_is_lost(study: Study, proposal: TrialProposal | None) -> Study | None:
    """Return the reloaded study if another worker has started `proposal`, and otherwise None.

    It takes no lock, so that the losers of a race do not wait for it and exhaust the database connections.
    """
    if proposal and proposal.trial and has_configuration(study.pk, proposal.trial):
        current_study = Study.objects.get(pk=study.pk)
        if current_study.next_number > study.next_number:
            return current_study
    return None


def _start_trial(
    transaction: StudyTransaction, study: Study, proposal: TrialProposal | None, lease_owner: LeaseOwner
) -> tuple[Trial | None, bool]:
    """Return the started trial, and whether to retry. `study` is the copy that `proposal` was made from."""
    current_study = transaction.study
    if existing_trial := transaction.find_trial_by_request_id(lease_owner):
        return existing_trial, False
    if current_study.queued and current_study.has_free_slot:
        return transaction.start_queued_trial(lease_owner), False
    if not current_study.can_start_new_trial:
        return None, False
    if not proposal or current_study.config_version != study.config_version:
        return None, True
    current_study.seconds_reserved = proposal.seconds_reserved
    if proposal.trial is None:
        transaction.end_study(proposal.stop_reason)
        return None, False
    if trial := transaction.start_trial(proposal.trial, lease_owner):
        return trial, False
    if current_study.next_number == study.next_number:  # there was no race, so every retry would repeat it
        _pause_after_suggestion_error(transaction, "the search method repeats a configuration.")
        return None, False
    return None, True


def _request_proposal(
    reader: StudyReader, pool: ProcessPool, watch: Callable[[], None]
) -> TrialProposal | None:
    study = reader.study
    for _ in range(MAX_SUGGESTION_ATTEMPTS):
        try:
            with pool.acquire(study.pk) as process:
                return process.call(watch, tasks.trials.propose_trial, reader, study.seconds_spent)
        except RemoteError as error:
            cause = error.summary
        except (ProcessCrashed, InputError) as error:
            cause = str(error)
    with lock_study(study.pk) as transaction:
        _pause_after_suggestion_error(transaction, cause)
    return None


def _pause_after_suggestion_error(transaction: StudyTransaction, cause: str) -> None:
    if transaction.study.state == Study.State.RUNNING:
        transaction.update_study(
            state=Study.State.PAUSED, reason=sanitize_json(f"No trial could be suggested: {cause}")
        )
