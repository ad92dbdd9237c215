"""Tests the study transaction: its counters, its lock and the retention of trial arrays."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from django.db import connection

import optimizer
from hpo_web.compute.messages import TrialOutcome
from hpo_web.studies.reader import StudyReader
from hpo_web.studies.services import lifecycle
from hpo_web.studies.transaction import Conflict, LeaseOwner, lock_study, outcomes
from tests.support.studies import create_study

LEASE_OWNER = LeaseOwner("test", 20)


def make_proposal(x):
    return optimizer.Trial(0, {"x": x, "y": 0.0})


def apply_random_action(study, rng, started_trials):
    """Apply one random action of a slot, the lease reaper or a user."""
    action = rng.choices(["start", "finish", "expire", "pause", "resume", "stop"], [20, 14, 5, 1, 5, 0.2])[0]
    if action in lifecycle.LIFECYCLE_ACTIONS:
        with suppress(Conflict):
            lifecycle.LIFECYCLE_ACTIONS[action](study.pk)
        return
    with lock_study(study.pk) as transaction:
        if action == "start" and transaction.study.queued and transaction.study.has_free_slot:
            started_trials.append(transaction.start_queued_trial(LEASE_OWNER))
        elif action == "start" and transaction.study.can_start_new_trial:
            started_trials.extend(
                filter(None, [transaction.start_trial(make_proposal(rng.randrange(40) / 10), LEASE_OWNER)])
            )
        elif (
            action != "start"
            and started_trials
            and transaction.is_attempt_running(
                trial := rng.choice(started_trials[-5:] if rng.random() < 0.8 else started_trials)
            )
        ):
            if action == "expire":
                transaction.requeue_trial(study.trials.get(pk=trial.pk), lease_expired=True)
            else:
                transaction.finish_trial(trial, TrialOutcome((rng.choice([rng.random(), float("nan")]),)))


@pytest.mark.parametrize("seed", range(4))
def test_random_events_keep_counters_and_change_feed_consistent(owner, seed):
    rng, started_trials, replica, cursor = random.Random(seed), [], {}, (-1, 0)
    study = create_study(owner, workflow="quadratic", trials=12, parallel=3)
    for _ in range(2_000):
        if study.state == "finished":
            break
        apply_random_action(study, rng, started_trials)
        study.refresh_from_db()
        state_counts = Counter(study.trials.values_list("state", flat=True))
        assert Counter(study.trial_counts_by_state) == state_counts
        assert study.running <= 3
        assert study.spent_trial_count + study.running + study.queued <= 12
        changed_trials, cursor, _ = StudyReader(study).read_changes(cursor)
        replica |= {trial.number: trial for trial in changed_trials}
    assert replica == {trial.number: trial for trial in StudyReader(study).read_changes((-1, 0))[0]}
    assert study.state == "finished"
    assert study.spent_trial_count == 12 or "Stopped" in study.reason


def test_transaction_time_is_read_after_lock_is_acquired(transactional_db, owner):
    study = create_study(owner, workflow="quadratic")

    def get_lock_time():
        with closing(connection), lock_study(study.pk) as transaction:
            return transaction.now

    with ThreadPoolExecutor(1) as executor, lock_study(study.pk) as first_transaction:
        second_lock_time = executor.submit(get_lock_time)
        time.sleep(1)
    assert (second_lock_time.result() - first_transaction.now).total_seconds() > 0.99


def test_arrays_are_retained_only_for_best_trials_and_former_incumbents(owner, monkeypatch):
    monkeypatch.setattr(outcomes, "MAX_STORED_ARRAYS", 3)
    study = create_study(owner, workflow="quadratic", trials=100)
    values = [50, 60, 40, *range(70, 88), 4, 3, 5, 6]
    with lock_study(study.pk) as transaction:
        for index, value in enumerate(values):
            trial = transaction.start_trial(make_proposal(index / 10), LEASE_OWNER)
            transaction.finish_trial(trial, TrialOutcome((value,), arrays=b"data"))
    assert sorted(study.arrays.values_list("trial__value", flat=True)) == [3, 4, 5, 40, 50]
