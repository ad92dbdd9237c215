"""Tests the handling of libraries that fail to import, and the summary of failed trials."""

import subprocess
import traceback
from contextlib import closing

import pytest
from django.core.files.base import ContentFile

import optimizer
from hpo_web.compute.messages import TrialOutcome
from hpo_web.compute.process.pool import ProcessPool
from hpo_web.datasets import services
from hpo_web.execution.slot import Slot
from hpo_web.studies.services.failures import get_cause, summarize_failures
from hpo_web.studies.transaction import LeaseOwner, lock_study
from tests.support.server import COMMAND
from tests.support.studies import create_study
from tests.support.tables import make_customers, to_csv_bytes


@pytest.fixture
def break_lightgbm(tmp_path, monkeypatch):
    """Return a function after which importing LightGBM in a new process fails, as it does without OpenMP."""
    pytest.importorskip("lightgbm")
    (tmp_path / "lightgbm.py").write_text("import ctypes; ctypes.CDLL('libgomp-absent.so.1')")
    return lambda: monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")


def test_tune_omits_unimportable_family_and_suggests_fix(break_lightgbm, tmp_path, monkeypatch):
    def run_tune(*options):
        arguments = ["tune", "table.csv", "--target", "churn", "--output", "out", "--data-dir", "data"]
        return subprocess.run([*COMMAND, *arguments, *options], cwd=tmp_path, capture_output=True, text=True)

    break_lightgbm()
    monkeypatch.delenv("DATABASE_URL", raising=False)
    (tmp_path / "table.csv").write_bytes(to_csv_bytes(make_customers()))
    auto_result, lightgbm_result = (
        run_tune("--trials", "4", "--folds", "2"),
        run_tune("--workflow", "lightgbm"),
    )
    assert (auto_result.returncode, lightgbm_result.returncode) == (0, 2)
    assert "LightGBM is not searched" in auto_result.stderr
    assert "OpenMP runtime" in auto_result.stderr
    assert "OpenMP runtime" in lightgbm_result.stderr
    assert "lightgbm" not in (tmp_path / "out/trials.csv").read_text()


def test_worker_with_unimportable_library_spends_no_budget(break_lightgbm, owner):
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(make_customers())))
    study = create_study(owner, dataset=dataset.pk, target="churn", workflow="lightgbm")
    break_lightgbm()
    with closing(ProcessPool(1)) as pool:
        Slot("broken", pool, lambda: False).serve_queues([study.queue])
    study.refresh_from_db()
    assert study.spent_trial_count == 0
    assert "OpenMP runtime" in study.blocking_error


def test_summary_counts_failures_by_cause(owner, owner_client):
    study = create_study(owner, workflow="quadratic")
    template = "Traceback (most recent call last):\n  File 'a.py'\nValueError: {} rows\nSee the <b>FAQ</b>."
    with lock_study(study.pk) as transaction:
        for index, error in enumerate(["", template.format(12), "Out of <time>.", template.format(7)]):
            trial = transaction.start_trial(
                optimizer.Trial(0, {"x": index / 10, "y": 0.0}), LeaseOwner("test", 20)
            )
            transaction.finish_trial(trial, TrialOutcome((1.0,), error=error))
    expected = ["3 of 4 trials failed.", "Trial 2 and 1 more: ValueError: 12 rows", "Trial 3: Out of <time>."]
    assert summarize_failures(transaction.study) == expected
    assert "Trial 3: Out of &lt;time&gt;." in owner_client.get(study.get_absolute_url()).text


def test_tune_prints_failure_summary(tmp_path, monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    (tmp_path / "table.csv").write_bytes(to_csv_bytes(make_customers(3_000)))
    arguments = ["tune", "table.csv", "--target", "churn", "--output", "out", "--data-dir", "data"]
    options = ["--workflow", "mlp", "--folds", "50", "--trials", "2", "--trial-seconds", "0.01"]
    result = subprocess.run([*COMMAND, *arguments, *options], cwd=tmp_path, capture_output=True, text=True)
    assert "2 of 2 trials failed.\nTrial 0 and 1 more: The process was killed at its time" in result.stdout


@pytest.mark.parametrize("error_type", [Exception, StopIteration, type("Diverged", (Exception,), {})])
def test_cause_is_last_exception_of_chain(error_type):
    with pytest.raises(error_type) as exc_info:
        raise error_type("the loss is NaN\nLower the rate.") from KeyError("loss")
    cause = get_cause("".join(traceback.format_exception(exc_info.value)))
    assert cause.endswith(f"{error_type.__name__}: the loss is NaN")
