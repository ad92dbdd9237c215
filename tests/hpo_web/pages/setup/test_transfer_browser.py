"""Transfer learning and job pages, in Chromium against a real server and worker."""

import re

from playwright.sync_api import expect

from hpo_web.client import connect
from tests.support.tables import make_customers, to_csv_bytes


def fill_setup_form(page, table, seed):
    table.write_bytes(to_csv_bytes(make_customers(200, seed)))
    page.get_by_role("link", name="New study").click()
    page.set_input_files("input[type=file]", table)
    page.get_by_label("Trials").fill("6")
    page.get_by_text("Model and goal").click()
    page.get_by_label("Workflow").select_option("linear")


def run_study(page):
    page.get_by_role("button", name="Start").click()
    expect(page.locator("h1 .badge")).to_have_text("finished")


def test_second_study_is_warm_started_from_first(page, tmp_path):
    fill_setup_form(page, tmp_path / "target and trials.csv", 1)
    run_study(page)
    expect(page.locator("#sources-card")).to_have_count(0)

    fill_setup_form(page, tmp_path / "south.csv", 2)
    proposal = page.get_by_role("row", name="churn in target and trials.csv").get_by_role("checkbox")
    expect(proposal).to_be_checked()
    for label in ("Target", "Trials"):
        expect(page.get_by_label(label)).to_have_count(1)
    run_study(page)
    source = page.locator("#sources-card tbody tr")
    expect(source).to_contain_text("churn in target and trials.csv")
    expect(source.get_by_role("cell")).to_have_text(["6", re.compile("[1-5]"), re.compile(r"\d+%")])


def test_job_created_by_client_has_page(page, server, tmp_path):
    remote, tables = connect(server.url, server.token), []
    for seed in (3, 4):
        (table := tmp_path / f"{seed}.csv").write_bytes(to_csv_bytes(make_customers(120, seed)))
        tables.append({"dataset": remote.upload(table)["id"], "target": "churn"})
    job = remote.create_job(tables, workflow="neighbors", trials=2)
    page.goto(job["url"])
    expect(page.locator("h1 .badge")).to_have_text("finished")
    assert remote.job(job["id"])["state"] == "finished"
