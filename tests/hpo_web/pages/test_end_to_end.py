"""The flow from uploading a table to downloading a tuned model, in Chromium against a real server."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from tests.support.server import wait_until
from tests.support.tables import make_customers, to_csv_bytes


def download_file(page, name, directory):
    link = page.get_by_role("link", name=name)
    if not link.is_visible():
        page.get_by_text("More", exact=True).click()
    with page.expect_download() as download:
        link.click()
    download.value.save_as(path := directory / download.value.suggested_filename)
    return Path(path)


def test_upload_start_pause_stop_and_download(page, tmp_path):
    (table := tmp_path / "customers.csv").write_bytes(to_csv_bytes(make_customers(400)))
    page.get_by_role("link", name="New study").click()
    page.set_input_files("input[type=file]", table)
    page.get_by_label("Target").select_option("churn")
    expect(page.get_by_role("region", name="The first rows")).to_contain_text("tenure")
    page.get_by_label("Trials").fill("5000")
    page.get_by_text("Model and goal").click()
    page.get_by_label("Workflow").select_option("gradient_boosting")
    page.get_by_role("button", name="Start").click()

    state = page.locator("h1 .badge")
    page.wait_for_function("() => document.getElementById('convergence')?.data?.length")
    page.get_by_role("button", name="Pause").click()
    expect(state).to_have_text("paused")
    page.get_by_role("button", name="Resume").click()
    expect(state).to_have_text("running")

    page.evaluate("window.neverReloaded = true")
    expect(page.locator("#status")).to_contain_text(re.compile(r"(^|\s)([1-9]\d+) of 5,000"))
    assert page.evaluate("window.neverReloaded")
    page.get_by_role("button", name="Stop").click()
    expect(state).to_have_text("finished")
    for plot in ("convergence", "incumbents", "agreement"):
        page.wait_for_function(f"() => document.getElementById('{plot}')?.data?.length")
    expect(page.locator("#convergence")).to_contain_text(re.compile("baseline", re.IGNORECASE))
    expect(page.locator("#importance-card")).to_contain_text(re.compile("effect|matter|explain"))

    best = json.loads(download_file(page, "Download best configuration", tmp_path).read_text())
    assert (
        yaml.safe_load(download_file(page, "Configuration as YAML", tmp_path).read_text())["params"]
        == best["params"]
    )
    trials = list(csv.DictReader(download_file(page, "All trials as CSV", tmp_path).read_text().splitlines()))
    assert best["value"] == min(float(trial["value"]) for trial in trials if trial["state"] == "complete")

    script = download_file(page, "Python script", tmp_path)
    stdout = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    scores = {
        split: float(score)
        for split, score in re.findall(r"^(validation|test) \w+: (\S+)", stdout, re.MULTILINE)
    }
    assert scores == pytest.approx({"validation": best["value"], "test": best["test_value"]})

    page.goto(f"{page.url}trials/{best['number']}/")
    for heading in ("Hyperparameters", "Log"):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()


def test_file_chosen_before_script_loads_is_uploaded(page, tmp_path):
    (table := tmp_path / "customers.csv").write_bytes(to_csv_bytes(make_customers()))
    held_routes = []
    page.route("**/upload.js", lambda route: held_routes.append(route))
    page.get_by_role("link", name="New study").click()
    page.set_input_files("input[type=file]", table)
    wait_until(lambda: page.title() and held_routes)  # Route handlers run only during Playwright calls.
    held_routes[0].continue_()
    page.unroute("**/upload.js")
    expect(page.get_by_label("Target")).to_have_value("churn")

    page.go_back()
    expect(page.locator("input[type=file]")).to_have_value("")
