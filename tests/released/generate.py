"""A script that writes the fixtures of one release, through its HTTP API and command line.

Run it in an environment where that release is installed, and never change its output afterwards:

    python tests/released/generate.py tests/released/COMMIT.tar.xz
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

COMMAND = [sys.executable, "-P", "-m", "hpo_web"]
FAMILY_TARGETS = {
    "gradient_boosting": "churn",
    "lightgbm": "spend",
    "xgboost": "segment",
    "random_forest": "churn",
    "extra_trees": "churn",
    "linear": "spend",
    "svm": "churn",
    "neighbors": "segment",
    "mlp": "spend",
    "neural": "spend",
}
FEATURES = ["joined", "comment", "plan", "tenure", "fee"]
SPACE = {
    "rate": {"type": "float", "low": 1e-4, "high": 1, "log": True},
    "model": {"type": "categorical", "choices": ["small", "large", None]},
    "layers": {"type": "int", "low": 1, "high": 4, "when": {"model": ["large"]}},
}
SECRET_TABLES = ("accounts_apitoken", "accounts_signinlink", "django_session", "execution_worker")


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    tenure, plan = rng.uniform(0, 60, row_count).round(1), rng.choice(["basic", "plus", "pro"], row_count)
    words = ["slow", "billing", "support", "happy", "cancel", "price", "fast", "router", "thanks", "again"]
    comments = [" ".join(rng.choice(words, 7)) for _ in range(row_count)]
    fee, days = rng.normal(50, 10, row_count).round(2), rng.integers(0, 900, row_count)
    risk = 1.5 - tenure / 15 + (plan == "basic") + np.char.count(comments, "cancel")
    return pd.DataFrame(
        {
            "customer_id": [f"C{seed}{number:04}" for number in rng.permutation(row_count)],
            "joined": pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D"),
            "comment": comments,
            "plan": plan,
            "tenure": tenure,
            "fee": np.where(rng.random(row_count) < 0.1, np.nan, fee),
            "churn": np.where(risk + rng.normal(0, 0.7, row_count) > 0.4, "yes", "no"),
            "segment": np.array(["new", "regular", "loyal"])[(tenure // 20.1).astype(int)],
            "spend": (fee * (1 + tenure / 30) + days / 50 + rng.normal(0, 8, row_count)).round(2),
        }
    ).to_csv(index=False)


class Api:
    def __init__(self, url, token):
        headers = {"Authorization": f"Bearer {token}"}
        self.client = httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=600, trust_env=False)

    def request(self, method, path, body=None, **options):
        response = self.client.request(method, path, json=body, **options)
        assert response.is_success, response.text
        return response

    def get(self, path):
        return self.request("GET", path).json()

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options).json()

    def wait_until(self, study_id, condition):
        while not condition(study := self.get(f"/studies/{study_id}")):
            time.sleep(0.02)
        return study

    def run_study(self, **fields):
        study_id = self.post("/studies", {"seed": 0, "past": "none"} | fields)["id"]
        return self.wait_until(study_id, lambda study: study["state"] == "finished")


def run_external_trial(api, study_id):
    trial = api.post(f"/studies/{study_id}/ask", {"worker": "example"})
    path = f"/studies/{study_id}/trials/{trial['number']}"
    value = (np.log10(trial["params"]["rate"]) + 2) ** 2 + trial["params"].get("layers", 0) / 10
    result = {"value": value, "test_value": value + 0.1, "train_value": value / 2, "metrics": {"size": 3.5}}
    curve = [[step, value + 1 / step] for step in range(1, 5)]
    api.post(f"{path}/files", files={"file": ("weights.bin", bytes(range(trial["number"] + 1)))})
    api.post(f"{path}/tell", result | {"curve": curve, "log": "Époque 4 terminée\n"})


def create_external_studies(api):
    fields = {"space": SPACE, "direction": "minimize", "metric": "loss", "seed": 0, "max_steps": 5}
    source_id = api.post("/studies", fields | {"name": "own code", "trials": 30})["id"]
    path = f"/studies/{source_id}"
    for _ in range(6):
        run_external_trial(api, source_id)
    edited_space = SPACE | {"dropout": {"type": "float", "low": 0, "high": 0.5, "step": 0.1}}
    api.request("PUT", f"{path}/space", {"space": edited_space})
    api.post("/spaces", {"name": "Saved space", "space": edited_space})
    for _ in range(3):
        run_external_trial(api, source_id)
    for result in ({"error": "MemoryError"}, {"value": 9.5, "discarded": True, "curve": [[1, 9.5]]}):
        api.post(f"{path}/trials/{api.post(f'{path}/ask')['number']}/tell", result)
    api.post(f"{path}/trials/1/exclude", {"reason": "The sensor was off."})
    api.request("PATCH", path, {"notes": "Notes with ünïcode.", "tags": ["fixture"]})
    api.post(f"{path}/ask", {"worker": "example"})
    target_id = api.post("/studies", fields | {"name": "transfer", "past": [source_id], "trials": 30})["id"]
    for _ in range(3):
        run_external_trial(api, target_id)


def record_study(api, study_id, directory):
    """Store the study's downloads and predictions, and its API responses by relative path."""
    path = f"/studies/{study_id}"
    study, trials = api.get(path), api.get(f"{path}/trials?limit=1000")["items"]
    responses = {"": {name: value for name, value in study.items() if name != "url"}}
    for suffix in (
        "/best",
        "/space/versions",
        "/sources",
        *(f"/trials/{trial['number']}" for trial in trials),
    ):
        responses[suffix] = api.get(path + suffix)
    downloads = ["study.zip"] if study["name"] in ("ensemble", "own code") else []
    downloads += ["best.py", "best.json", "model.joblib"] if study["report"] else []
    files = {name: api.request("GET", f"{path}/{name}").content for name in downloads}
    if study["report"]:
        upload = {"file": ("new.csv", (directory / "new.csv").read_bytes())}
        files["predictions.csv"] = api.request("POST", f"{path}/predict", files=upload).content
    (directory / study["name"]).mkdir()
    for name, content in (files | {"answers.json": json.dumps(responses, indent=1).encode()}).items():
        (directory / study["name"] / name).write_bytes(content)


def start_mid_run_study(api, table_fields, record_path):
    fields = {"name": "mid-run", "workflow": "mlp", "target": "churn", "trials": 6, "seed": 0}
    study_id = api.post("/studies", table_fields | fields)["id"]
    api.wait_until(study_id, lambda study: study["counts"]["complete"] >= 2 and study["counts"]["running"])
    record_path.write_text(json.dumps(api.get(f"/studies/{study_id}/trials?state=complete")["items"]))
    return study_id


@contextmanager
def run_server(data_directory):
    """Run a server, then kill it as in a power failure and delete the secrets from its database."""
    token = subprocess.check_output([*COMMAND, "token"], text=True).strip()
    with subprocess.Popen([*COMMAND, "serve", "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Api(f"http://127.0.0.1:{httpx.URL(server.stdout.readline().split()[-1]).port}", token)
        finally:
            server.kill()
    time.sleep(2)
    with closing(sqlite3.connect(data_directory / "hpo-web.sqlite3", isolation_level=None)) as database:
        assert database.execute("SELECT running FROM studies_study WHERE name = 'mid-run'").fetchone()[0]
        for table in SECRET_TABLES:
            database.execute(f"DELETE FROM {table}")
        database.execute("VACUUM")


def write_fixtures(data_directory, directory):
    """Write all fixtures. The backup precedes the model families, which would double its size."""
    (directory / "table.csv").write_text(make_table(100, seed=0))
    (directory / "new.csv").write_text(make_table(12, seed=1))
    with run_server(data_directory) as api:
        dataset = api.post("/datasets", files={"file": ("table.csv", (directory / "table.csv").read_bytes())})
        assert {"date", "text"} <= {column["kind"] for column in dataset["columns"]}
        table_fields = {"dataset": dataset["id"], "features": FEATURES, "validation": "kfold", "folds": 2}
        ensemble = api.run_study(name="ensemble", target="churn", trials=8, **table_fields)
        assert ensemble["report"]["recommended"] == "ensemble"
        create_external_studies(api)
        for study in api.get("/studies")["items"]:
            record_study(api, study["id"], directory)
        study_id = start_mid_run_study(api, table_fields, directory / "backup-mid-run.json")
    subprocess.run([*COMMAND, "backup", directory / "backup.zip"], check=True)
    with run_server(data_directory) as api:
        api.request("DELETE", f"/studies/{study_id}")
        for workflow, target in FAMILY_TARGETS.items():
            fields = table_fields | ({"validation": "holdout", "folds": None} if workflow == "neural" else {})
            study = api.run_study(name=workflow, workflow=workflow, target=target, trials=3, **fields)
            record_study(api, study["id"], directory)
        start_mid_run_study(api, table_fields, directory / "data-directory-mid-run.json")
    shutil.copytree(data_directory / "files", directory / "data-directory/files")
    shutil.copy(data_directory / "hpo-web.sqlite3", directory / "data-directory")


def main(output_path):
    with tempfile.TemporaryDirectory() as data_directory, tempfile.TemporaryDirectory() as directory:
        os.environ["HPO_WEB_DATA_DIR"] = data_directory
        write_fixtures(Path(data_directory), Path(directory))
        with tarfile.open(output_path, "x:xz", preset=9) as archive:
            archive.add(directory, ".")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
