"""Polling of live pages: ETags, query counts and CPU rate limits."""

import heapq
import threading

import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from hpo_web.analyses import scheduler, trial_columns
from hpo_web.analyses.rate_limit import TokenBucket
from hpo_web.execution.models import Worker
from hpo_web.pages.dashboard import polling
from hpo_web.studies.models import Study
from hpo_web.studies.services import ask_tell, lifecycle
from hpo_web.studies.transaction import LeaseOwner, lock_study
from tests.support.results import make_conditional_results
from tests.support.studies import create_study

pytestmark = pytest.mark.django_db(transaction=True)
PAGES = [
    "",
    "trials/",
    "trials/?sort=p:rate",
    "trials/1/",
    "trials/compare/?trial=1",
    "explore/",
    "overfitting/",
]


@pytest.fixture
def unblock_analyses():
    """Block the analysis thread until the yielded event is set."""
    event = threading.Event()
    scheduler._executor.submit(event.wait)
    yield event
    event.set()


def send_poll(client, study, etag):
    with CaptureQueriesContext(connection) as queries:
        response = client.get(study.get_absolute_url(), headers={"If-None-Match": etag})
    return response, [query["sql"] for query in queries]


def test_idle_poll_returns_304_without_querying_trials(
    create_study_with_results, add_results, get_page, owner_client
):
    study = create_study_with_results(make_conditional_results(3))
    etag = get_page(study, analyzed=True).tag
    response, queries = send_poll(owner_client, study, etag)
    assert (response.status_code, response.content) == (304, b"")
    assert queries
    assert not [query for query in queries if "studies_trial" in query]
    add_results(study, make_conditional_results(1, seed=1))
    assert send_poll(owner_client, study, etag)[0].status_code == 200


def test_poll_detects_new_worker_and_does_not_consume_messages(owner, get_page, owner_client):
    study = create_study(owner, workflow="quadratic")
    etag = get_page(study).tag
    Worker.record_heartbeat("one", 1, [study.queue])
    assert send_poll(owner_client, study, etag)[0].status_code == 200
    lifecycle.stop_study(study.pk)
    owner_client.post(f"/studies/{study.pk}/control/pause/")
    assert "cannot be paused" not in send_poll(owner_client, study, etag)[0].text
    assert "cannot be paused" in get_page(study).text


def test_page_renders_before_analysis_and_poll_delivers_it(
    create_study_with_results, get_page, owner_client, unblock_analyses
):
    study = create_study_with_results(make_conditional_results(30))
    page = get_page(study)
    assert "Analysing the trials" in page.text
    assert {"convergence", "incumbents", "agreement"} == set(page.figures)
    unblock_analyses.set()
    scheduler._executor.submit(lambda: None).result()
    assert 'id="importance"' in send_poll(owner_client, study, page.tag)[0].text


def test_query_count_and_page_size_are_bounded(create_study_with_results, get_page, unblock_analyses):
    query_counts = []
    for trial_count in (3, 5_000):
        study = create_study_with_results(make_conditional_results(trial_count))
        query_counts.append([])
        for page_study, path in [*((study, path) for path in PAGES), (None, "")]:
            with CaptureQueriesContext(connection) as queries:
                assert len(get_page(page_study, path).html) < 300_000
            query_counts[-1].append(len(queries))
        study.delete()
    assert query_counts[0] == query_counts[1]


@pytest.mark.parametrize("viewer_count", [1, 100])
def test_token_bucket_limits_total_poll_rate(viewer_count):
    now, poll_count, due_times = 0.0, 0, [0.0] * viewer_count
    bucket = TokenBucket(refill_rate=0.1, capacity=1, clock=lambda: now)
    while (now := heapq.heappop(due_times)) < 1_000:
        bucket.consume(0.02)
        heapq.heappush(due_times, now + max(0.5, bucket.wait_seconds))
        poll_count += 1
    assert poll_count == pytest.approx(2_000 if viewer_count == 1 else 0.1 * 1_000 / 0.02, rel=0.04)


def test_spent_cpu_budget_delays_polls_and_analyses_until_study_ends(
    create_study_with_results, add_results, get_page, owner_client, monkeypatch
):
    study = create_study_with_results(make_conditional_results(3), method="random")
    for module in (polling, scheduler):
        monkeypatch.setattr(module, "cpu_budget", TokenBucket(refill_rate=0.01, capacity=1))
    assert send_poll(owner_client, study, get_page(study, analyzed=True).tag)[0]["Poll-After"] == "600"
    polling.cpu_budget.consume(100)
    scheduler.cpu_budget.consume(100)
    ask_tell.ask(study, LeaseOwner("laptop", 60))
    response, _ = send_poll(owner_client, add_results(study, make_conditional_results(1, seed=1)), '"none"')
    assert int(response["Poll-After"]) > 60_000
    scheduler._executor.submit(lambda: None).result()
    assert "has 3 so far" in get_page(study).text
    lifecycle.stop_study(study.pk)
    assert "has 4 so far" in get_page(study, analyzed=True).text


def test_cached_columns_update_without_mutating_earlier_snapshots(create_study_with_results, add_results):
    study = create_study_with_results(make_conditional_results(4))
    stale_study, old_scores = Study.objects.get(pk=study.pk), trial_columns.load_trial_scores(study)
    with lock_study(study.pk) as transaction:
        transaction.update_trial(study.trials.get(number=1), excluded="Measurement error", cost=None)
    new_scores = trial_columns.load_trial_scores(add_results(study, make_conditional_results(2, seed=1)))
    assert np.flatnonzero(np.isfinite(new_scores.eligible_values)).tolist() == [0, 2, 3, 4, 5]
    assert new_scores.has_display_state("excluded").tolist() == [False, True, False, False, False, False]
    assert np.isfinite(old_scores.eligible_values).tolist() == [True] * 4
    assert len(trial_columns.load_trial_scores(stale_study).value) == 4


@pytest.mark.parametrize(("cpu_percents", "is_throttled"), [([100, 95], True), ([100, 20], False)])
def test_analyses_are_throttled_only_when_all_cores_are_busy(
    create_study_with_results, add_results, get_page, monkeypatch, cpu_percents, is_throttled
):
    monkeypatch.setattr(scheduler, "cpu_budget", TokenBucket(refill_rate=1e-9, capacity=0))
    monkeypatch.setattr(scheduler.environment, "count_cores", lambda: 2)
    monkeypatch.setattr(scheduler.psutil, "cpu_percent", lambda percpu: cpu_percents)
    study = create_study_with_results(make_conditional_results(3), method="random")
    get_page(study, "overfitting/", analyzed=True)
    ask_tell.ask(study)
    get_page(add_results(study, make_conditional_results(1, seed=1)), "overfitting/")
    scheduler._executor.submit(lambda: None).result()
    assert bool(scheduler.cpu_budget.wait_seconds) == is_throttled
