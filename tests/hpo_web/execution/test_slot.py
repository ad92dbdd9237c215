"""Tests slots that run trials in real subprocesses, including trials that fail."""

from contextlib import closing
from datetime import timedelta

import pytest
from django.utils import timezone

from hpo_web.compute.messages import TrialOutcome
from hpo_web.compute.process.pool import ProcessPool, foreground_pool
from hpo_web.compute.process.worker_process import MAX_LOG_BYTES
from hpo_web.execution import lease_reaper
from hpo_web.execution.slot import Slot
from hpo_web.studies.services import lifecycle, recommendation
from hpo_web.studies.transaction import MAX_CONSECUTIVE_FAILURES, MAX_LEASE_EXPIRIES, LeaseOwner, lock_study
from optimizer import InputError, Trial
from tests.support.studies import create_study, run_until_idle


def run_faulty_trial(owner, fault, **fields):
    space = {"fault": {"type": "categorical", "choices": [fault, "none"], "default": fault}}
    study = run_until_idle(create_study(owner, workflow="faults", space=space, method="random", **fields))
    faulty_trial, valid_trial = study.trials.order_by("number")
    assert (study.state, valid_trial.state) == ("finished", "complete")
    return faulty_trial


def test_study_starts_with_baseline_and_spends_exact_budget(owner):
    study = run_until_idle(create_study(owner, workflow="quadratic", trials=15, seed=1))
    trials = list(study.trials.order_by("number"))
    assert [trial.number for trial in trials] == list(range(15))
    assert trials[0].params == {"x": 3, "y": 3}
    assert (study.state, study.complete) == ("finished", 15)
    best_value = recommendation.get_recommended_trial(study).value
    assert best_value == min(trial.value for trial in trials) < trials[0].value / 10
    assert "evaluating" in trials[3].log


@pytest.mark.parametrize(
    ("fault", "expected_text"),
    [
        ("raise", "ZeroDivisionError: the objective \ufffd broke"),
        ("nan", "was nan"),
        ("minus-infinity", "was -inf"),
        ("text", "not a usable number"),
        ("segfault", "Segmentation fault"),
        ("exit", "exit code 3"),
        ("killed", f"lease expired {MAX_LEASE_EXPIRIES} times"),
    ],
)
def test_failed_trial_records_error_and_study_continues(owner, fault, expected_text):
    trial = run_faulty_trial(owner, fault)
    assert (trial.state, trial.value) == ("failed", None)
    assert expected_text in trial.error


def test_hanging_trial_is_killed_at_time_limit(owner):
    assert "time limit" in run_faulty_trial(owner, "hang", trial_seconds=2).error


@pytest.mark.parametrize("fault", ["memory", "memory-in-a-program"])
def test_trial_is_killed_at_memory_limit(owner, settings, fault):
    foreground_pool.close()  # a reused subprocess may already exceed the limit
    settings.TRIAL_MEMORY_BYTES = 300 * 1024**2
    assert "memory limit" in run_faulty_trial(owner, fault).error


def test_missing_plugin_blocks_study_without_spending_budget(owner, monkeypatch):
    study, pool = create_study(owner, workflow="quadratic", trials=3), ProcessPool(1)
    with monkeypatch.context() as patch, closing(pool):
        patch.delenv("HPO_WEB_WORKFLOWS")
        Slot("no-plugins", pool, lambda: False).serve_queues([study.queue])
    study.refresh_from_db()
    assert "No workflow named 'quadratic'" in study.blocking_error
    assert study.spent_trial_count == 0
    study = run_until_idle(study)
    assert (study.complete, study.blocking_error) == (3, "")


def test_long_log_is_truncated_to_its_tail(owner):
    trial = run_faulty_trial(owner, "flood")
    assert trial.state == "complete"
    assert trial.log.startswith("[earlier output was cut]")
    assert MAX_LOG_BYTES <= len(trial.log) < MAX_LOG_BYTES + 100


def test_consecutive_failures_pause_study(owner):
    study = run_until_idle(create_study(owner, workflow="broken", trials=50, method="random"))
    assert (study.state, study.failed) == ("paused", MAX_CONSECUTIVE_FAILURES)
    assert "ZeroDivisionError" in study.reason


def test_exhausted_space_ends_study(owner):
    space = {"x": {"type": "int", "low": 0, "high": 2}, "y": {"type": "int", "low": 0, "high": 1}}
    study = run_until_idle(create_study(owner, workflow="quadratic", space=space, trials=50))
    assert (study.state, study.complete) == ("finished", 6)
    assert "space" in study.reason


def test_discarded_trials_keep_curves_and_have_no_cost(owner):
    study = run_until_idle(
        create_study(owner, workflow="curves", trials=20, method="random", discarding="halving", seed=0)
    )
    discarded_trials = study.trials.filter(state="discarded")
    assert study.spent_trial_count == 20
    assert discarded_trials.count() >= 5
    assert all(trial.cost is None and trial.curve[-1][1] == trial.value for trial in discarded_trials)


def test_seeded_study_is_reproducible_across_interruptions(owner):
    uninterrupted = run_until_idle(create_study(owner, workflow="quadratic", trials=12, seed=3))
    interrupted = create_study(owner, workflow="quadratic", trials=12, seed=3)
    for count in (3, 8):
        run_until_idle(interrupted, lambda count=count: interrupted.trials.count() >= count)
        foreground_pool.close()
    run_until_idle(interrupted)
    expected, actual = (
        [trial.params for trial in study.trials.order_by("number")] for study in (uninterrupted, interrupted)
    )
    assert expected == actual


def test_trial_with_expired_lease_is_retried_under_same_number(owner):
    study = create_study(owner, workflow="quadratic", trials=2)
    with lock_study(study.pk) as transaction:
        lost_trial = transaction.start_queued_trial(LeaseOwner("unresponsive", 20))
    study.trials.update(lease=timezone.now() - timedelta(seconds=1))
    lease_reaper.reclaim_expired_leases()
    with lock_study(study.pk) as transaction:
        assert not transaction.is_attempt_running(lost_trial)
    study = run_until_idle(study)
    trial = study.trials.get(number=0)
    assert (trial.state, trial.attempt, trial.lease_expiry_count) == ("complete", 2, 1)
    assert study.spent_trial_count == 2


def test_paused_study_starts_no_trial_until_resumed(owner):
    study = create_study(owner, workflow="quadratic", trials=3)
    lifecycle.pause_study(study.pk)
    assert run_until_idle(study).spent_trial_count == 0
    lifecycle.resume_study(study.pk)
    assert run_until_idle(study).spent_trial_count == 3


def test_spent_time_budget_cancels_running_trial(owner):
    space = {"fault": {"type": "categorical", "choices": ["none", "hang"], "default": "none"}}
    study = create_study(owner, workflow="faults", space=space, seconds=1000)

    def exhaust_time_budget():
        if study.trials.filter(number=1, state="running").exists():
            type(study).objects.filter(pk=study.pk).update(seconds_spent=1000)

    study = run_until_idle(study, exhaust_time_budget)
    assert (study.state, study.complete, study.cancelled) == ("finished", 1, 1)


def test_trial_that_violates_limit_is_not_recommended(owner):
    study = run_until_idle(
        create_study(owner, workflow="quadratic", trials=30, method="random", limits={"size": 0.9}, seed=0)
    )
    feasible_trials = [trial for trial in study.trials.all() if trial.metrics["size"] <= 0.9]
    assert 0 < len(feasible_trials) < 30
    assert recommendation.get_recommended_trial(study).value == min(trial.value for trial in feasible_trials)


def test_spent_time_budget_does_not_cancel_baseline(owner):
    study = create_study(owner, workflow="quadratic", seconds=60, parallel=3)
    with lock_study(study.pk) as transaction:
        transaction.start_queued_trial(LeaseOwner("slow", None))
        _, fast_trial = (
            transaction.start_trial(Trial(0, {"x": x, "y": 0}), LeaseOwner("other", None)) for x in (0, 1)
        )
        transaction.finish_trial(fast_trial, TrialOutcome((1.0,)))
        transaction.study.seconds_spent = 60
    assert [trial.state for trial in study.trials.order_by("number")] == ["running", "cancelled", "complete"]


@pytest.mark.parametrize(
    "fields", [{"direction": "maximize"}, {"metric": "f1"}, {"max_steps": 3}, {"folds": 3}]
)
def test_plugin_study_rejects_inapplicable_fields(owner, fields):
    with pytest.raises(InputError) as exc_info:
        create_study(owner, workflow="quadratic", **fields)
    assert [exc_info.value.field] == list(fields)
