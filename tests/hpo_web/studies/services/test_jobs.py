"""Tests jobs, which tune one workflow on several datasets."""

import pytest
from django.core.files.base import ContentFile

from hpo_web.datasets import services
from hpo_web.studies.models import Job, Study, Trial
from hpo_web.studies.services import lifecycle, management
from hpo_web.teams import projects
from tests.support.studies import run_until_idle
from tests.support.tables import make_customers, to_csv_bytes


@pytest.fixture
def tables(owner):
    files = (ContentFile(to_csv_bytes(make_customers(120, seed))) for seed in (1, 2))
    return [
        {"dataset": services.create_dataset(owner, "shop.csv", file).pk, "target": "churn"} for file in files
    ]


def post_job(api, tables, **fields):
    return api.post("/api/v1/jobs", {"tables": tables, "workflow": "linear"} | fields, "application/json")


def test_studies_alternate_trials_and_share_results(api, owner_client, tables):
    job = post_job(api, tables, trials=6, seed=0).json()
    first_study, second_study = Study.objects.order_by("pk")
    # Only the baseline runs, since the first study is behind.
    assert run_until_idle(second_study).spent_trial_count == 1
    for _ in range(6):
        run_until_idle(first_study), run_until_idle(second_study)
    order = Trial.objects.filter(number__gt=0).order_by("pk").values_list("study", flat=True)
    assert list(order) == [first_study.pk, second_study.pk] * 5
    [source] = api.get(f"/api/v1/studies/{second_study.pk}/sources").json()
    assert (source["id"], source["results"]) == (first_study.pk, None)
    assert source["advised"] > 0
    assert api.get(f"/api/v1/jobs/{job['id']}").json()["state"] == "finished"
    assert "12 trials on 2 datasets" in owner_client.get(job["url"]).text


def test_seeded_job_is_reproducible_in_any_polling_order(api, tables):
    def run_job(direction):
        ids = [study["id"] for study in post_job(api, tables, trials=5, seed=1).json()["studies"]]
        for pk in ids[::direction] * 6:
            run_until_idle(Study(pk=pk))
        trials = Trial.objects.filter(study__in=ids).order_by("study", "number")
        return list(trials.values_list("params", "memo"))

    assert run_job(1) == run_job(-1)


def test_job_action_applies_to_all_studies(api, tables):
    path = f"/api/v1/jobs/{post_job(api, tables).json()['id']}"
    for action, state in (("pause", "paused"), ("resume", "running"), ("stop", "finished")):
        job = api.post(f"{path}/{action}").json()
        assert {job["state"], *(study["state"] for study in job["studies"])} == {state}
    assert api.post(f"{path}/resume").status_code == 409


@pytest.mark.parametrize("action", ["paused", "deleted", "moved"])
def test_inactive_study_does_not_block_siblings(api, owner, tables, action):
    post_job(api, tables, trials=3)
    first_study, second_study = Study.objects.order_by("pk")
    if action == "moved":
        projects.move_study(first_study, owner, projects.create_project(owner, "Elsewhere").pk)
    else:
        {"paused": lifecycle.pause_study, "deleted": management.delete_study}[action](first_study.pk)
    assert run_until_idle(second_study).state == "finished"
    management.delete_study(second_study.pk)
    assert Job.objects.exists() == (action == "paused")


def test_sibling_with_test_leakage_is_not_a_source(api, tables):
    post_job(api, [tables[0], tables[0] | {"target": "plan"}, tables[1]])
    first_study, _, last_study = Study.objects.order_by("pk")
    assert [source.origin for source in first_study.sources.all()] == [last_study]


def test_invalid_table_rolls_back_all_studies(api, tables):
    response = post_job(api, [tables[0], tables[1] | {"target": "nothing"}])
    assert (response.status_code, response.json()["detail"][0]["field"]) == (422, "tables.1.target")
    assert not Study.objects.exists()


def test_form_creates_job_from_selected_datasets(owner_client, tables):
    first_id, second_id = (table["dataset"] for table in tables)
    form = {
        "trials": 5,
        f"use.{first_id}": "on",
        f"target.{first_id}": "churn",
        f"target.{second_id}": "plan",
    }
    assert "Select from 2 to" in owner_client.post("/jobs/new/", form).text
    page = owner_client.post("/jobs/new/", form | {f"use.{second_id}": "on"}, follow=True)
    assert "auto on 2 datasets" in page.text
    assert [study.task["target"] for study in Study.objects.order_by("pk")] == ["churn", "plan"]
