"""Tests of the ask-and-tell routes, including leases and retries."""

import math
import random
import threading
from collections import Counter
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models.functions import Now

from hpo_web.execution import lease_reaper
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.services import ask_tell


def test_retried_ask_returns_same_trial_when_study_is_full(create_external_worker):
    study = create_external_worker(trials=2)
    first_trial, second_trial = study.ask(request_id="a"), study.ask()
    assert (first_trial["number"], second_trial["number"]) == (0, 1)
    assert study.ask(request_id="a") == first_trial
    assert study.ask(409, request_id="b")["reason"] == "full"


def test_null_and_blank_use_defaults_and_request_id_may_be_a_number(create_external_worker):
    study = create_external_worker(seed=None, trials=None, options=None, trial_seconds=None)
    assert study.get()["trial_seconds"] is None
    trial = study.ask(request_id=7, worker=None)
    assert study.ask(request_id=7) == trial
    assert study.tell(trial, value=1, error=None, metrics=None, curve=None)["state"] == "complete"
    assert study.get("/trials?limit=&offset=")["count"] == 1


def test_ask_is_rejected_when_queue_is_full_but_tell_succeeds(create_external_worker, monkeypatch):
    study, semaphore = create_external_worker(), threading.BoundedSemaphore(1)
    monkeypatch.setattr(ask_tell, "_ask_semaphore", semaphore)
    monkeypatch.setattr(ask_tell, "ASK_QUEUE_TIMEOUT_SECONDS", 0)
    trial = study.ask()
    with semaphore:
        assert study.ask(409)["reason"] == "full"
        assert study.tell(trial, value=1)["state"] == "complete"
    assert study.ask()["number"] == 1


@pytest.mark.parametrize(
    "other_result", [{"value": 0.6}, {"value": 0.5, "test_value": 1}, {"error": "crashed"}]
)
def test_first_result_is_final(create_external_worker, other_result):
    study = create_external_worker()
    trial = study.ask()
    result = study.tell(trial, value=0.5, test_value=0.7)
    assert study.tell(trial, value=0.5, test_value=0.7) == result
    assert study.tell(trial, 409, **other_result)["reason"] == "ended"
    assert study.get("/best").items() >= {"params": trial["params"], "value": 0.5, "test_value": 0.7}.items()
    assert study.counts == {"complete": 1}


@pytest.mark.parametrize("value", [None, math.nan, -math.inf, 1e308])
def test_null_nan_or_huge_score_fails_trial(create_external_worker, value):
    study = create_external_worker()
    result = study.tell(study.ask(), value=value)
    assert (result["state"], result["value"]) == ("failed", None)
    assert study.get("/best")["reason"] == "no_result"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "value"),
        ({"value": "0.5"}, "value"),
        ({"value": True}, "value"),
        ({"value": [1, 2]}, "value"),
        ({"value": 1, "test": 2}, "test"),
        ({"value": 1, "metrics": {"size": "big"}}, "metrics.size"),
        ({"value": 1, "curve": [[-1, 0.5]]}, "curve.0.0"),
    ],
)
def test_invalid_result_names_its_field_and_leaves_trial_running(create_external_worker, body, field):
    study = create_external_worker()
    assert study.tell(study.ask(), 422, **body)["detail"][0]["field"] == field
    assert study.counts == {"running": 1}


def test_rejected_ask_reports_reason(create_external_worker, api):
    study = create_external_worker(trials=12)
    study.post("/pause")
    assert study.ask(409)["reason"] == "paused"
    study.post("/resume")
    for _ in range(10):
        study.tell(study.ask(), error="Traceback\nValueError: no such file")
    error_response = study.ask(409)
    assert error_response["reason"] == "failing"
    assert "no such file" in error_response["detail"][0]["message"]
    study.post("/stop")
    assert study.ask(409)["reason"] == "finished"
    assert (
        create_external_worker(workflow="quadratic", space=None, direction=None).ask(409)["reason"]
        == "workers"
    )


def test_exhausted_space_finishes_study(create_external_worker):
    study = create_external_worker(space={"n": {"type": "int", "low": 1, "high": 2}})
    trials = [study.ask(), study.ask()]
    assert study.ask(409)["reason"] == "full"
    for trial in trials:
        study.tell(trial, value=1)
    assert study.ask(409)["reason"] == "finished"


def test_ask_reassigns_expired_trial_without_lease_reaper(create_external_worker):
    study = create_external_worker(trials=1)
    expired_trial = study.ask(lease_seconds=60)
    study.expire_leases()
    reassigned_trial = study.ask()
    assert (reassigned_trial["number"], reassigned_trial["params"], reassigned_trial["attempt"]) == (
        0,
        expired_trial["params"],
        2,
    )
    study.tell(expired_trial, value=1)
    assert study.send_heartbeat(reassigned_trial)["stop"]
    assert study.get()["state"] == "finished"


def test_heartbeat_renews_lease_and_reclaims_trial_after_repeated_expiries(create_external_worker):
    study = create_external_worker()
    first_attempt = study.ask()
    study.expire_leases()
    assert not study.send_heartbeat(first_attempt)["stop"]
    lease_reaper.reclaim_expired_leases()
    assert study.counts == {"running": 1}
    for _ in range(5):
        study.expire_leases()
        lease_reaper.reclaim_expired_leases()
        later_attempt = study.ask()
        assert not study.send_heartbeat(first_attempt)["stop"]
        assert study.send_heartbeat(later_attempt)["stop"]
        study.post("/trials/0/release", {"attempt": later_attempt["attempt"]})
        assert study.counts == {"running": 1}


def test_result_is_accepted_after_trial_failed_by_lease_expiry(create_external_worker):
    study = create_external_worker(trials=1)
    for _ in range(3):
        trial = study.ask()
        study.expire_leases()
        lease_reaper.reclaim_expired_leases()
    assert (study.get()["state"], study.counts) == ("finished", {"failed": 1})
    result = study.tell(trial, value=0.5)
    assert (result["state"], result["error"], study.counts) == ("complete", "", {"complete": 1})
    study.tell(trial, 409, value=0.6)


def test_stop_cancels_running_trials_but_accepts_their_results(create_external_worker):
    study = create_external_worker(trials=5)
    running_trial, completed_trial = study.ask(), study.ask()
    study.post("/stop")
    assert study.send_heartbeat(running_trial)["stop"]
    assert study.tell(completed_trial, value=1)["state"] == "complete"
    assert study.counts == {"complete": 1, "cancelled": 1}


@pytest.mark.parametrize(
    "settings", [{"seconds": 60}, {"space": {"n": {"type": "int", "low": 1, "high": 1}}}]
)
def test_abandoned_trial_does_not_prevent_study_from_finishing(create_external_worker, settings):
    study = create_external_worker(parallel=None, **settings)
    study.ask()
    for _ in range(2):
        Study.objects.update(last_tick_at=Now() - timedelta(minutes=5))
        if study.get()["state"] == "running":
            study.ask(409)
        study.expire_leases()
        lease_reaper.reclaim_expired_leases()
    assert (study.get()["state"], study.counts) == ("finished", {"cancelled": 1})


def test_heartbeats_record_intermediate_values_and_discard_poor_trial(create_external_worker):
    study = create_external_worker(max_steps=10, discarding="median", discarding_options={"after": 2})
    for _ in range(2):
        study.tell(study.ask(), value=0.1, curve=[[step, 1 / step] for step in range(1, 11)])
    good_trial, bad_trial = study.ask(), study.ask()
    for _ in range(2):
        heartbeat_response = study.send_heartbeat(good_trial, curve=[[1, math.nan], [2, 0.2]])
    assert heartbeat_response == {"stop": False, "state": "running", "reports": 2}
    assert study.send_heartbeat(bad_trial, curve=[[1, 9], [2, 8]])["state"] == "discarded"
    study.send_heartbeat(bad_trial, log="final log")
    stored_trial = study.get("/trials/3")
    assert (stored_trial["value"], stored_trial["curve"], stored_trial["log"]) == (
        8,
        [[1, 9], [2, 8]],
        "final log",
    )


def test_adding_results_is_atomic_and_idempotent(create_external_worker):
    study = create_external_worker()
    results = [{"params": {"x": index % 900 / 900}, "value": index} for index in range(1_000)]
    error_response = study.post("/trials", [*results[:3], {"params": {"x": 2}, "value": 0}], 422)
    assert error_response["detail"][0]["field"] == "3.params"
    for _ in range(2):
        assert study.post("/trials?request_id=a", results, 201) == {"added": 1_000}
    page = study.get("/trials?limit=2&offset=998")
    assert (page["count"], [item["value"] for item in page["items"]]) == (1_000, [998, 999])
    assert study.get("/trials?limit=1&sort=newest&state=complete")["items"][0]["number"] == 999


def test_attachment_replaces_same_name_and_is_served_as_download(create_external_worker, api, owner_client):
    study = create_external_worker()
    study.ask()
    for content in (b"first", b"<script>alert(1)</script>"):
        upload = SimpleUploadedFile("../plot.html", content, "text/html")
        assert api.post(f"{study.path}/trials/0/files", {"file": upload}).status_code == 201
    assert study.get("/trials/0")["files"] == [{"name": "plot.html", "size": len(content)}]
    page_url = f"/studies/{study.id}/files/{Trial.objects.get().attachments.get().pk}/"
    for response in (api.get(f"{study.path}/trials/0/files/plot.html"), owner_client.get(page_url)):
        assert b"".join(response.streaming_content) == content
        assert response["Content-Type"] == "application/octet-stream"
        assert response["Content-Disposition"].startswith("attachment")


@pytest.mark.parametrize("seed", range(3))
def test_random_request_order_preserves_acknowledged_results_and_budget(create_external_worker, api, seed):
    rng, study, assigned_trials, acknowledged_values = (
        random.Random(seed),
        create_external_worker(trials=12),
        [],
        {},
    )
    for _ in range(150):
        action = rng.choices(["ask", "tell", "heartbeat", "release", "expire"], [4, 2, 3, 1, 1])[0]
        if action == "ask" or not assigned_trials:
            response = api.generic("POST", f"{study.path}/ask")
            assigned_trials += [response.json()] * (response.status_code == 200)
        elif action == "expire":
            study.expire_leases()
            lease_reaper.reclaim_expired_leases()
        else:
            trial = rng.choice(assigned_trials)
            body = {"value": rng.random()} if action == "tell" else {"attempt": trial["attempt"]}
            response = api.post(f"{study.path}/trials/{trial['number']}/{action}", body, "application/json")
            if action == "tell" and response.status_code == 200:
                assert acknowledged_values.setdefault(trial["number"], body["value"]) == body["value"]
    trials = study.get("/trials")["items"]
    assert {
        item["number"]: item["value"] for item in trials if item["value"] is not None
    } == acknowledged_values
    assert Counter(item["state"] for item in trials) == study.counts
    assert len(trials) == 12


def test_configuration_with_failed_rerun_is_not_recommended(create_external_worker):
    study = create_external_worker()
    results = [{"params": {"x": x}, "value": value} for x, value in [(0, 1), (1, 2), (0, None)]]
    study.post("/trials", results, 201)
    assert study.get("/best")["params"] == {"x": 1}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"space": {"x": {"type": "int", "low": 0, "high": 1}}}, "has been tried"),
        ({"stop": {"target": 0.5}}, "is reached"),
    ],
)
@pytest.mark.parametrize("use_add_route", [False, True])
def test_study_finishes_on_last_result_without_another_ask(
    create_external_worker, fields, reason, use_add_route
):
    study, states = create_external_worker(**fields), []
    for x, value in enumerate([1, 0]):
        if use_add_route:
            study.post("/trials", [{"params": {"x": x}, "value": value}], 201)
        else:
            study.tell(study.ask(), value=value)
        states.append(study.get()["state"])
    assert states == ["running", "finished"]
    assert reason in study.get()["reason"]
