"""Benchmarks of the features whose cost depends on a table's size."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.features.environment import Environment
from benchmarks.tables import write_table
from hpo_web.compute.tasks import predictions
from optimizer.tables.reader import read_table
from tests.support.server import wait_until

ROWS = 20_000
EXCEL_ROWS = 2_000
TUNED_ROWS = 1_000
WIDE_ROWS, WIDE_COLUMNS = 200, 500
TRIAL_COUNT = 3


def _write_long_table(environment: Environment, row_count: int) -> Path:
    write_table(
        path := environment.directory / f"{row_count}.csv",
        environment.scale_size(row_count),
        environment.seed,
    )
    return path


def _write_files(environment: Environment) -> dict[str, Path]:
    numbers = np.random.default_rng(environment.seed).normal(
        size=(WIDE_ROWS, environment.scale_size(WIDE_COLUMNS))
    )
    wide_frame = (
        pd.DataFrame(numbers.round(4)).add_prefix("x").assign(y=np.where(numbers[:, 0] > 0, "yes", "no"))
    )
    names = ("long.csv", "long.csv.gz", "long.xlsx", "long.parquet", "wide.csv", "wide.parquet")
    files = {name: environment.directory / name for name in names}
    _write_long_table(environment, ROWS).rename(files["long.csv"])
    files["long.csv.gz"].write_bytes(gzip.compress(files["long.csv"].read_bytes(), 1))
    long_frame = pd.read_csv(files["long.csv"])
    long_frame.head(environment.scale_size(EXCEL_ROWS)).to_excel(files["long.xlsx"], index=False)
    long_frame.to_parquet(files["long.parquet"])
    wide_frame.to_csv(files["wide.csv"], index=False)
    wide_frame.to_parquet(files["wide.parquet"])
    return files


def measure_uploads(environment: Environment) -> None:
    """Measure reading, uploading and planning, for long and wide tables in each file format."""
    files = _write_files(environment)
    environment.server.post("/samples/iris")  # imports the readers
    for name, path in files.items():
        with environment.measure_step(f"read {name}", "library"):
            read_table(path)
        with environment.measure_step(f"upload {name}", "client"):
            dataset = environment.client.upload(path)
        if path.suffix == ".csv":
            with environment.measure_step(f"plan a study of {name}", "HTTP"):
                environment.server.post("/plan", {"dataset": dataset["id"], "target": "y"})
    for name in ("long.csv", "wide.csv"):
        environment.open_page("/datasets/new/")
        with environment.measure_step(f"upload and preview {name}", "browser"):
            environment.page.set_input_files("#file", files[name])
            environment.page.locator("#setup").wait_for()
            environment.page.wait_for_load_state()
        environment.page.locator("#plan .plan").wait_for()
        with (
            environment.measure_step(f"plan a study of {name}", "browser"),
            environment.page.expect_response("**/plan/"),
        ):
            environment.page.select_option("[name=target]", "y")


def measure_models(environment: Environment) -> None:
    """Measure a study on a table, from its first result to predictions with its final model."""
    table, new_rows, server = (
        _write_long_table(environment, TUNED_ROWS),
        _write_long_table(environment, ROWS),
        environment.server,
    )
    request = {"dataset": environment.client.upload(table)["id"], "target": "y", "seed": environment.seed}
    with environment.measure_step("first result", "client"):
        study = environment.client.create_study("timed", **request)
        wait_until(lambda: study.info()["counts"]["complete"])
        study.pause()
    study.resume()
    wait_until(lambda: study.info()["counts"]["complete"] >= TRIAL_COUNT)
    wait_until(lambda: not study.pause()["counts"]["running"])
    with environment.measure_step("ensemble and final model", "client"):
        study.stop()
        server.wait_until_finished(study.id)
    for name in ("overfitting", "outlook", "report.html", "study.zip"):
        with environment.measure_step(f"{name} of a study on a table", "HTTP"):
            environment.fetch_content(f"/api/v1/studies/{study.id}/{name}")

    (model := environment.directory / "model.joblib").write_bytes(
        environment.fetch_content(f"/studies/{study.id}/model.joblib")
    )
    output = environment.directory / "predictions.csv"
    with environment.measure_step("predict", "library"):
        predictions.predict(model, new_rows, output)
    with environment.measure_step("predict", "HTTP"), new_rows.open("rb") as file:
        server.api.post(f"/studies/{study.id}/predict", files={"file": file}).raise_for_status()
    environment.measure_command("predict", "predict", model, new_rows, "--output", output)
    environment.page.goto(f"{study.url}model/")
    with environment.measure_step("predict", "browser"), environment.page.expect_download():
        environment.page.set_input_files("#predict-file", new_rows)
        environment.page.get_by_role("button", name="Predict").click()
    environment.page.goto("about:blank")
    options = (
        "--target",
        "y",
        "--trials",
        2,
        "--seed",
        environment.seed,
        "--output",
        environment.directory / "tuned",
    )
    environment.measure_command("tune, 2 trials", "tune", table, *options)
