"""Benchmarks of the features whose cost depends on a study's trial count."""

import pandas as pd

from benchmarks.dashboard import SPACE, generate_results
from benchmarks.features.environment import IS_LOADED_SCRIPT, Environment
from hpo_web.client import Study

TRIAL_COUNT = 1_000
ANALYSES = (
    "importance",
    "overfitting",
    "outlook",
    "slice?x=x0",
    "contour?x=x0&y=x1",
    "convergence",
    "pareto",
)
PAGES = {
    "Overview": "",
    "Trials": "trials/",
    "Trials, sorted and filtered": "trials/?sort=p:x3&max:p:x0=0.5",
    "One trial": "trials/7/",
    "Explore": "explore/",
    "Overfitting": "overfitting/",
    "Space": "space/",
    "Settings": "settings/",
}
EXPORTS = ("trials.csv", "best.json", "report.html", "study.zip")


def _create_study(environment: Environment) -> Study:
    study = environment.client.create_study("timed", SPACE, direction="minimize", seed=environment.seed)
    study.add(generate_results(environment.scale_size(TRIAL_COUNT), environment.seed))
    return study


def measure_start_up(environment: Environment) -> None:
    """Measure short commands and the start of the server."""
    environment.measure_command("help", "--help")
    environment.measure_command("first start", "migrate", "--data-dir", environment.directory / "new")
    study = _create_study(environment)
    environment.measure_command("list", "list")
    environment.measure_command("show", "show", study.id)
    environment.measure_command(
        "show, from a server",
        "show",
        study.id,
        "--url",
        environment.server.url,
        "--token",
        environment.server.token,
    )
    environment.server.stop()
    with environment.measure_step("serve, until it responds", "command"):
        environment.server.start()


def measure_analyses(environment: Environment) -> None:
    """Measure adding and reading trials, and each analysis."""
    study = environment.client.create_study("timed", SPACE, direction="minimize", seed=environment.seed)
    results = generate_results(environment.scale_size(TRIAL_COUNT), environment.seed)
    with environment.measure_step("add results", "client"):
        study.add(results)
    for feature in ("first ask and tell", "second ask and tell"):
        with environment.measure_step(feature, "client"):
            study.ask().tell(1.0, test_value=1.0)
    with environment.measure_step("all trials", "client"):
        list(study.trials())
    for name in ANALYSES:
        with environment.measure_step(name.partition("?")[0], "HTTP"):
            environment.fetch_content(f"/api/v1/studies/{study.id}/{name}")
    study.add(generate_results(1, environment.seed + 1))
    with environment.measure_step("overview analyses after a new result", "HTTP"):
        for name in ANALYSES[:3]:
            environment.fetch_content(f"/api/v1/studies/{study.id}/{name}")


def measure_pages(environment: Environment) -> None:
    """Measure each page over HTTP and in the browser, on separate studies so that nothing is cached."""
    study = _create_study(environment)
    with environment.measure_step("page: Studies", "HTTP"):
        environment.fetch_content("/")
    for name, path in PAGES.items():
        with environment.measure_step(f"page: {name}", "HTTP"):
            environment.fetch_content(f"/studies/{study.id}/{path}")
    study, _ = _create_study(environment), environment.page
    for name, path in PAGES.items():
        with environment.measure_step(f"page: {name}", "browser"):
            environment.open_page(f"/studies/{study.id}/{path}")
    environment.open_page(f"/studies/{study.id}/")
    with environment.measure_step("a new result, analyses included", "browser"):
        study.add([generate_results(1, environment.seed + 1)[0] | {"value": -1}])
        environment.wait_until_true("document.getElementById('convergence').data.at(-1).y[0] == -1")
        environment.wait_until_true(f"{IS_LOADED_SCRIPT} && !document.querySelector('.updating')")


def measure_export_and_import(environment: Environment) -> None:
    """Measure export, import and deletion of a study."""
    study = _create_study(environment)
    for name in EXPORTS:
        with environment.measure_step(f"export {name}", "HTTP"):
            environment.fetch_content(f"/api/v1/studies/{study.id}/{name}")
        environment.measure_command(
            f"export {name}", "export", study.id, "--output", environment.directory / name
        )
    environment.measure_command("export --json", "export", study.id, "--json")

    frame = pd.read_csv(environment.directory / "trials.csv")
    frame[["number", "value", *(f"params_{name}" for name in SPACE)]].assign(state="COMPLETE").to_csv(
        environment.directory / "optuna.csv", index=False
    )
    with environment.measure_step("import optuna.csv", "client"):
        environment.client.import_study(
            environment.directory / "optuna.csv", direction="minimize", accept_space=True
        )
    with environment.measure_step("import study.zip", "client"):
        environment.client.import_study(environment.directory / "study.zip")
    environment.measure_command("import study.zip", "import", environment.directory / "study.zip")
    environment.open_page("/studies/import/")
    with environment.measure_step("import study.zip", "browser"):
        environment.page.set_input_files("#file", environment.directory / "study.zip")
        environment.page.get_by_role("button", name="Import", exact=True).click()
        environment.page.locator("#study-header").wait_for()
    environment.page.goto("about:blank")
    with environment.measure_step("delete a study", "HTTP"):
        environment.server.api.delete(f"/studies/{study.id}").raise_for_status()


def measure_backup(environment: Environment) -> None:
    """Measure backup and restore."""
    _create_study(environment)
    environment.measure_command("backup", "backup", environment.directory / "backup.zip")
    environment.measure_command(
        "restore",
        "restore",
        environment.directory / "backup.zip",
        "--data-dir",
        environment.directory / "restored",
    )
