"""Tests lease renewal, progress writes and the reaper election, and their load on the database."""

import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection
from django.db.models.functions import Now
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

import optimizer
from hpo_web.compute.messages import TrialOutcome
from hpo_web.execution import lease_reaper, maintenance
from hpo_web.execution.heartbeats import HeartbeatSender, Lease
from hpo_web.execution.maintenance import MaintenanceLoop
from hpo_web.execution.models import Worker
from hpo_web.studies import reader, reader_cache
from hpo_web.studies.models import Study
from hpo_web.studies.reader import StudyReader
from hpo_web.studies.reader_cache import ChangeCaches
from hpo_web.studies.services import ask_tell, trial_heartbeats
from hpo_web.studies.transaction import LeaseOwner, lock_study
from tests.support.studies import create_study

NO_PROGRESS = {"curve": [], "log": ""}


def start_trials(study, trial_count, lease_seconds=1):
    with lock_study(study.pk) as transaction:
        first_number = transaction.study.next_number
        proposals = (
            optimizer.Trial(0, {"x": index / 1000, "y": 0.0})
            for index in range(first_number, first_number + trial_count)
        )
        return [
            transaction.start_trial(proposal, LeaseOwner("test", lease_seconds)) for proposal in proposals
        ]


def send_heartbeat(leases):
    heartbeats = HeartbeatSender()
    with ExitStack() as stack:
        for lease in leases:
            stack.enter_context(heartbeats.keep_alive(lease))
        heartbeats.send_if_due()


def count_renewed_leases(study):
    return study.trials.filter(lease__gt=Now() + timedelta(seconds=600)).count()


@pytest.fixture
def study(owner, settings):
    settings.LEASE_SECONDS = 3600
    return create_study(owner, workflow="quadratic", trials=1000, parallel=1000)


def test_heartbeat_renews_all_leases_with_constant_query_count(study):
    query_counts = []
    for count in (1, 50):
        leases = [Lease(trial, lambda: NO_PROGRESS) for trial in start_trials(study, count)]
        # Simulate a tick that another worker has just written.
        Study.objects.update(last_tick_at=Now() + timedelta(hours=1))
        with CaptureQueriesContext(connection) as queries:
            send_heartbeat(leases)
        assert not [query for query in queries if query["sql"].startswith('UPDATE "studies_study"')]
        query_counts.append(len(queries))
    assert count_renewed_leases(study) == 51
    assert query_counts[0] == query_counts[1]


def test_heartbeat_detects_lost_leases(study):
    leases = [Lease(trial, lambda: NO_PROGRESS) for trial in start_trials(study, 3)]
    active, cancelled, reassigned = leases
    study.trials.filter(pk=cancelled.trial.pk).update(state="cancelled")
    study.trials.filter(pk=reassigned.trial.pk).update(attempt=2)
    send_heartbeat(leases)
    assert [lease.lost_at < math.inf for lease in leases] == [False, True, True]
    assert list(study.trials.filter(lease__gt=Now() + timedelta(seconds=600))) == [active.trial]


def test_progress_interval_grows_with_worker_count(study):
    (trial,) = start_trials(study, 1)
    lease = Lease(trial, lambda: {"curve": [[1, 0.5]], "log": "first"})
    lease.stored_at -= 1
    send_heartbeat([lease])
    assert StudyReader(study).read_changes((trial.revision, trial.number))[0][0].curve == ((1, 0.5),)

    Study.objects.update(running=1000)
    lease.get_progress = lambda: {"curve": [[1, 0.5]], "log": "second"}
    for age, expected in ((1, "first"), (50, "second")):
        lease.stored_at -= age
        send_heartbeat([lease])
        assert study.trials.get(pk=trial.pk).log == expected


def test_heartbeats_do_not_wait_for_the_study_lock(transactional_db, study, owner):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one lock for all writes")
    lease = Lease(start_trials(study, 1)[0], lambda: {"curve": [], "log": "output"}, stored_at=-math.inf)
    external_study = create_study(
        owner, space={"x": {"type": "float", "low": 0, "high": 1}}, direction="minimize"
    )
    external_trial = ask_tell.ask(external_study, lease_seconds=1)

    def send_both_heartbeats():
        with closing(connection):
            send_heartbeat([lease])
            return trial_heartbeats.record_heartbeat(
                external_study, external_trial.number, 1, 3600, ask_tell.NO_PROGRESS
            )[1]

    with ThreadPoolExecutor(1) as executor, lock_study(study.pk), lock_study(external_study.pk):
        assert executor.submit(send_both_heartbeats).result(timeout=14)
    assert (count_renewed_leases(study), count_renewed_leases(external_study), lease.lost_at) == (
        1,
        1,
        math.inf,
    )


def test_next_oldest_worker_becomes_reaper_after_heartbeat_timeout(study, monkeypatch):
    reaper_calls = []
    monkeypatch.setattr(lease_reaper, "reclaim_expired_leases", reaper_calls.append)

    def elect_reapers(names):
        reaper_calls.clear()
        workers = [MaintenanceLoop(name, 1, ["default"]) for name in names]
        for worker in workers:
            worker.run_once(idle_slot_count=0)
        assert len(reaper_calls) == 1
        return [worker.worker_name for worker in workers if worker.is_reaper]

    assert elect_reapers("abcde") == elect_reapers("edcba") == ["a"]
    with CaptureQueriesContext(connection) as queries:
        MaintenanceLoop("c", 1, ["default"]).run_once(idle_slot_count=0)
    assert len(queries) == 1
    Worker.objects.filter(name="a").update(last_heartbeat_at=timezone.now() - timedelta(seconds=1801))
    assert elect_reapers("bcde") == ["b"]


@pytest.mark.parametrize("blocked_query_index", range(6))  # each query of one iteration
def test_reaper_waits_for_lease_renewals_after_blocked_query(study, monkeypatch, blocked_query_index):
    live_trial, lost_trial = start_trials(study, 2, lease_seconds=3600)
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, time=lambda: clock.now)
    monkeypatch.setattr(maintenance, "time", clock)
    reaper, query_indexes = MaintenanceLoop("a", 1, ["default"]), itertools.count()
    reaper.run_once(idle_slot_count=0)

    def block_once(execute, *arguments):
        if next(query_indexes) == blocked_query_index:
            clock.now += 4000
            study.trials.filter(state="running").update(lease=Now() - timedelta(seconds=400))
        return execute(*arguments)

    def run_iterations(count):
        for _ in range(count):
            clock.now += 720
            reaper.run_once(idle_slot_count=0)
        return list(study.trials.filter(lease_expiry_count=1))

    with connection.execute_wrapper(block_once):
        assert run_iterations(2) == []
    send_heartbeat([Lease(live_trial, lambda: NO_PROGRESS)])
    assert run_iterations(2) == [lost_trial]


@pytest.mark.parametrize(("seed", "cache_size"), [(0, 5000), (1, 5000), (2, 7), (3, 2)])
def test_readers_with_shared_cache_read_each_change_once(study, monkeypatch, seed, cache_size):
    monkeypatch.setattr(reader_cache, "MAX_CACHED_TRIALS", cache_size)
    to_optimizer_trial = reader._to_optimizer_trial
    monkeypatch.setattr(
        reader, "_to_optimizer_trial", lambda row: rows_read.append(row) or to_optimizer_trial(row)
    )
    rng, caches, running_trials, rows_read = random.Random(seed), ChangeCaches(), [], []
    slots = [{"reader": StudyReader(study, caches), "cursor": (-1, 0), "states": {}} for _ in range(4)]
    for _ in range(150):
        if rng.random() < 0.3:
            running_trials += start_trials(study, rng.randint(1, 3))
        elif running_trials and rng.random() < 0.5:
            with lock_study(study.pk) as transaction:
                transaction.finish_trial(
                    running_trials.pop(rng.randrange(len(running_trials))), TrialOutcome((1.0,))
                )
        slot = rng.choice(slots)
        trials, slot["cursor"], _ = slot["reader"].read_changes(slot["cursor"])
        slot["states"] |= {trial.number: trial.state.value for trial in trials}
        assert slot["states"] == dict(study.trials.values_list("number", "state")) | {0: "running"}
    if cache_size > len(rows_read):
        assert len({(row["number"], row["revision"]) for row in rows_read}) == len(rows_read)
