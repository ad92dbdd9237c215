"""The plan's warnings about the split and target leakage, in the pages, the API and the command line."""

import html
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import yaml
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from hpo_web.datasets import services
from hpo_web.studies.models import Study
from hpo_web.studies.services import management
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import to_csv_bytes

CHANCE_LOG_LOSS = np.log(2)


def make_visits_csv():
    """Make eight rows per person, with a random label per person and a `status` column that leaks it."""
    rng, people = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    is_ill = (rng.random(60) < 0.5)[people]
    height, weight = rng.normal(100, 10, (2, 60)).round(1)[:, people]
    frame = pd.DataFrame({"participant": 1000 + people, "height": height, "weight": weight})
    frame["pulse"], frame["status"] = rng.normal(70, 8, len(people)).round(), np.where(is_ill, "ward", "home")
    return to_csv_bytes(frame.assign(ill=np.where(is_ill, "yes", "no")))


def get_decisions(warnings):
    return [(warning["column"], warning["applied"]) for warning in warnings]


def read_body(response):
    return (b"".join(response.streaming_content) if response.streaming else response.content).decode()


def test_warnings_appear_in_api_pages_archive_and_clone(owner, api, owner_client, tmp_path):
    dataset = services.create_dataset(owner, "visits.csv", ContentFile(make_visits_csv()))
    study = create_study(
        owner, dataset=dataset.pk, target="ill", workflow="gradient_boosting", trials=2, seed=0
    )
    run_until_idle(study)
    study.refresh_from_db()
    assert get_decisions(study.warnings) == [("participant", True), ("status", True)]
    assert study.report["test"]["value"] > CHANCE_LOG_LOSS / 2

    route = f"/api/v1/studies/{study.pk}"
    for suffix in ("", "/best", "/overfitting", "/best.json", "/best.yaml"):
        assert yaml.safe_load(read_body(api.get(route + suffix)))["warnings"] == study.warnings
    pages = [owner_client.get(study.get_absolute_url() + suffix) for suffix in ("", "model/", "overfitting/")]
    for response in (*pages, api.get(f"{route}/report.html")):
        assert all(warning["message"] in html.unescape(read_body(response)) for warning in study.warnings)

    archive = SimpleUploadedFile("study.zip", b"".join(api.get(f"{route}/study.zip")))
    imported_study = api.post("/api/v1/imports", {"file": archive, "settings": "{}"}).json()
    assert Study.objects.get(pk=imported_study["id"]).warnings == study.warnings
    assert management.clone_study(study, owner, management.CloneRequest()).warnings == study.warnings


def test_tune_prints_warnings_and_flags_override_them(tmp_path):
    (tmp_path / "visits.csv").write_bytes(make_visits_csv())

    def run_tune(*flags):
        arguments = "tune visits.csv --target ill --output out --workflow linear --trials 1 --data-dir data"
        command = [sys.executable, "-m", "hpo_web", *arguments.split(), *flags]
        stdout = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        warnings = json.loads((tmp_path / "out" / "best.json").read_text())["warnings"]
        assert all(warning["message"] in stdout for warning in warnings)
        return get_decisions(warnings), stdout

    decisions, stdout = run_tune()
    assert decisions == [("participant", True), ("status", True)]
    assert "--validation random" in stdout
    assert "--keep status" in stdout
    assert run_tune("--validation", "random", "--keep", "status")[0] == [("status", False)]


def test_buttons_override_plan_decisions(page, tmp_path):
    (table := tmp_path / "visits.csv").write_bytes(make_visits_csv())
    page.get_by_role("link", name="New study").click()
    page.set_input_files("input[type=file]", table)
    page.get_by_label("Target").select_option("ill")
    plan = page.locator("#plan")
    expect(plan).to_contain_text("The split is by “participant”")

    page.get_by_role("button", name="Use a random split").click()
    expect(plan).to_contain_text("The score may be optimistic")
    page.get_by_role("button", name="Split by it").click()
    expect(plan).to_contain_text("rows with the same “participant” stay together")

    page.get_by_role("button", name="Keep it").click()
    expect(plan).to_contain_text("“status” copies or recodes “ill”, and is in use")
    page.get_by_role("button", name="Leave it out").click()
    expect(plan).not_to_contain_text("“status”")


def test_ambiguous_target_question_hides_placeholder_notice(page, tmp_path):
    rows = (f"{index % 7},{-999 if index < 4 else 20 + index % 31 / 4}\n" for index in range(120))
    (table := tmp_path / "weather.csv").write_text("wind,temperature\n" + "".join(rows))
    page.get_by_role("link", name="New study").click()
    page.set_input_files("input[type=file]", table)
    notice = page.get_by_text("It may stand for a missing value.")
    page.get_by_label("Target").select_option("temperature")
    expect(page.locator("#plan")).to_contain_text("The study cannot start until then.")
    expect(notice).to_be_hidden()
    page.get_by_label("Target").select_option("wind")
    expect(notice).to_be_visible()
