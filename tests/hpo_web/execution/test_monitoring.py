"""Tests the metrics endpoint and the workers page."""

from prometheus_client.parser import text_string_to_metric_families

from hpo_web.accounts.models import User
from hpo_web.execution.models import Worker
from hpo_web.studies.transaction import LeaseOwner, lock_study
from tests.support.studies import create_study


def start_trial(owner, name):
    with lock_study(create_study(owner, workflow="quadratic", name=name).pk) as transaction:
        transaction.start_queued_trial(LeaseOwner("lab:1/0", 20))


def test_metrics_require_token(client, owner, settings):
    Worker.record_heartbeat("lab:1", 3, ["default", "gpu"])
    start_trial(owner, "Own study")
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 401
    settings.METRICS_TOKEN = "right"
    assert client.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401
    text = client.get("/metrics", headers={"Authorization": "Bearer right"}).text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["hpo_web_trials", "running"] == samples["hpo_web_busy_slots",] == 1
    assert samples["hpo_web_queue_slots", "gpu"] == 3


def test_workers_page_names_only_readable_studies(owner_client, owner):
    Worker.record_heartbeat("lab:1", 3, ["default"])
    start_trial(owner, "Own study")
    start_trial(User.objects.create(username="other-user"), "Secret plans")
    page = owner_client.get("/workers/").text
    assert ("Own study" in page, "2 of 3" in page, "Secret plans" in page) == (True, True, False)


def test_workers_page_shows_finalization(owner_client, owner):
    Worker.record_heartbeat("lab:1", 3, ["default"])
    with lock_study(create_study(owner, workflow="quadratic", name="Own study").pk) as transaction:
        transaction.update_study(
            finalization_lease=transaction.get_lease_expiry(20), finalization_worker="lab:1/2"
        )
    page = owner_client.get("/workers/").text
    assert all(text in page for text in ("The final model", "Own study", "1 of 3"))
