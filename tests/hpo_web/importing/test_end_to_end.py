"""Importing through the client, the command line and the browser."""

import json

import optuna
from playwright.sync_api import expect

from hpo_web.client import connect
from tests.support.server import wait_until


def test_imported_optuna_study_can_be_analyzed_and_continued(server, optuna_study):
    study = connect(server.url, server.token).import_study(optuna_study, method="random")
    wait_until(lambda: server.api.get(f"/studies/{study.id}/importance").status_code == 200)
    importance = server.get(f"/studies/{study.id}/importance")["parameters"]
    assert max(importance, key=lambda parameter: parameter["importance"])["name"] in ("rate", "drop")
    trial = study.ask()
    study.tell(trial, 0.0)
    assert study.best()["number"] == 60


def test_cli_proposes_space_then_imports_and_exports(run_command, optuna_study, tmp_path):
    table, space, archive = (tmp_path / name for name in ("trials.csv", "space.json", "study.zip"))
    optuna_study.trials_dataframe().to_csv(table)
    unconfirmed_result = run_command("import", table, code=1)
    assert "--direction" in unconfirmed_result.stderr and "--accept-space" in unconfirmed_result.stderr
    space.write_text(unconfirmed_result.stdout, encoding="utf-16")  # as PowerShell redirects it
    result = run_command("import", table, "--direction", "minimize", "--space", space, "--json")
    study = json.loads(result.stdout)
    assert (study["name"], study["space"]) == ("trials", json.loads(unconfirmed_result.stdout))
    run_command("export", study["id"], "--output", archive)
    result = run_command("import", archive, "--name", "Moved")
    assert "Moved: 48 complete, 6 discarded, 6 failed" in result.stdout


def test_browser_imports_table_and_reimports_its_archive(page, tmp_path):
    table = tmp_path / "bread.csv"
    rows = (f"{160 + 7 * run},{run % 5 + run / 10},{run / 4}\n" for run in range(12))
    table.write_text("heat,taste,salt\n" + "".join(rows).replace("174", "17A"))
    page.get_by_role("link", name="New study").click()
    page.get_by_role("link", name="Import a study").click()
    page.get_by_label("File", exact=True).set_input_files(table)
    page.get_by_role("button", name="Drop line 4").click()
    page.get_by_label("Score", exact=True).select_option("taste")
    page.get_by_label("Goal for taste").wait_for()
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_text("Choose whether a lower or a higher score is better.").wait_for()
    page.get_by_label("Goal for taste").select_option("maximize")
    page.get_by_role("button", name="Import", exact=True).click()
    page.locator("#convergence").wait_for()
    expect(page.get_by_role("heading", level=1)).to_contain_text("bread")

    page.get_by_text("More", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export the whole study").click()
    page.get_by_role("link", name="New study").click()
    page.get_by_role("link", name="Import a study").click()
    page.get_by_label("File", exact=True).set_input_files(download.value.path())
    page.get_by_text("11 complete. The goal is to maximize taste.").wait_for()
    page.get_by_role("button", name="Import", exact=True).click()
    with page.expect_download() as best_download:
        page.get_by_role("link", name="Download best configuration").click()
    assert json.loads(best_download.value.path().read_text())["params"] == {"heat": 223, "salt": 2.25}


def test_browser_applies_last_of_rapid_score_changes(page, tmp_path):
    table = tmp_path / "bread.csv"
    table.write_text("heat,taste,salt\n" + "".join(f"{160 + run},{run / 7},{run / 4}\n" for run in range(12)))
    page.get_by_role("link", name="New study").click()
    page.get_by_role("link", name="Import a study").click()
    page.get_by_label("File", exact=True).wait_for()
    page.evaluate(
        """() => new MutationObserver((changes, observer) => {
            const score = document.querySelector("[name=score]");
            if (!score) return;
            observer.disconnect();
            for (score.value of ["heat", "taste"])
                score.dispatchEvent(new Event("change", { bubbles: true }));
        }).observe(document.getElementById("proposal"), { childList: true })"""
    )
    page.get_by_label("File", exact=True).set_input_files(table)
    expect(page.get_by_label("Goal for taste")).to_be_visible()


def test_browser_selects_study_from_optuna_database(page, optuna_study, tmp_path):
    url = f"sqlite:///{tmp_path / 'optuna.db'}"
    for name, trial_count in (("large", 6), ("small", 3)):
        optuna.create_study(storage=url, study_name=name).add_trials(optuna_study.trials[:trial_count])
    page.get_by_role("link", name="New study").click()
    page.get_by_role("link", name="Import a study").click()
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "optuna.db")
    page.get_by_label("Study", exact=True).select_option("small")
    page.get_by_text("3 complete.").wait_for()
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("small")
