"""Tests of `hpo-web tune` and `hpo-web predict`, run as subprocesses."""

import json
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from hpo_web.cli.options import format_fix_options
from tests.support.server import COMMAND
from tests.support.tables import make_customers, to_csv_bytes


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.setenv("HPO_WEB_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("HPO_WEB_SLOTS", "1")
    (tmp_path / "customers.csv").write_bytes(to_csv_bytes(make_customers()))
    return lambda line: subprocess.run(
        [*COMMAND, *line.split()], cwd=tmp_path, capture_output=True, text=True
    )


def test_tune_and_predict(run_cli, tmp_path):
    space = "regularization: {type: float, low: 0.1, high: 9}"
    (tmp_path / "space.yaml").write_text(space, encoding="utf-16")  # PowerShell's encoding for redirects
    options = "--trials 3 --workflow linear --drop fee --seed 1 --space space.yaml"
    tune_result = run_cli(f"tune customers.csv --target Churn --output out {options}")
    assert tune_result.returncode == 0, tune_result.stderr
    assert "Dropped customer_id" in tune_result.stderr
    best = json.loads((tmp_path / "out/best.json").read_text())
    trials = pd.read_csv(tmp_path / "out/trials.csv")
    assert len(trials) == 3
    assert best["value"] == pytest.approx(trials.value[trials.state == "complete"].min())

    new_rows = make_customers(50, seed=4).replace("pro", "unseen")
    (tmp_path / "new.csv").write_bytes(to_csv_bytes(new_rows[["plan", "tenure"]]))
    assert run_cli("predict out/model.joblib new.csv --output predicted.csv").returncode == 0
    assert (pd.read_csv(tmp_path / "predicted.csv").prediction == new_rows.churn).mean() > 0.75

    for line, cause in (
        ("predict new.csv new.csv --output x.csv", "no model"),
        ("predict out/model.joblib new.csv --output new.csv", "overwrite"),
    ):
        result = run_cli(line)
        assert result.returncode != 0
        assert cause in result.stderr
        assert "Traceback" not in result.stderr


def test_tune_reports_misspelled_target_and_offers_fixes_for_ambiguous_dates(run_cli, tmp_path):
    misspelled_result = run_cli("tune customers.csv --target churm --output out")
    assert misspelled_result.returncode != 0
    assert "churn" in misspelled_result.stderr.splitlines()[-1]
    (tmp_path / "dates.csv").write_bytes(
        to_csv_bytes(make_customers().assign(joined=["03/04/2024", "05/06/2024"] * 120))
    )
    ambiguous_result = run_cli("tune dates.csv --target churn --output out")
    assert ambiguous_result.returncode != 0
    assert """--reading '{"day_first": true}'""" in ambiguous_result.stderr


def test_tune_reports_target_placeholder_and_accepts_test_reading_options(run_cli, tmp_path):
    table = make_customers()
    table.loc[:7, "tenure"] = -999
    (tmp_path / "train.csv").write_bytes(to_csv_bytes(table))
    (tmp_path / "test.csv").write_bytes(to_csv_bytes(make_customers(20, seed=1)) + b"C1,2\n")
    command = "tune train.csv --target tenure --output out --trials 1 --workflow linear"
    failed_result = run_cli(command)
    assert failed_result.returncode != 0
    assert """--reading '{"keep_values": {"tenure": ["-999"]}}'""" in failed_result.stderr
    command += ' --reading {"missing":{"tenure":["-999"]}} --test-file test.csv'
    assert """--test-reading '{"ragged": "drop"}'""" in run_cli(command).stderr
    tune_result = run_cli(command + ' --test-reading {"ragged":"drop"}')
    assert tune_result.returncode == 0, tune_result.stderr
    assert json.loads((tmp_path / "out/best.json").read_text())["test_value"] < 30


def test_fix_option_is_quoted_as_one_shell_argument():
    fields = {"kinds": {"owner's $(age)": "number"}}
    [line] = format_fix_options([("Read it as numbers", fields)])
    assert json.loads(shlex.split(line)[-1]) == fields


def test_help_does_not_import_django_or_numpy():
    program = "import sys, hpo_web.cli as c; c.main(['--help'], standalone_mode=False); print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "hpo_web.cli" in module_names
    assert not {"django", "numpy", "pydantic"} & set(module_names)
