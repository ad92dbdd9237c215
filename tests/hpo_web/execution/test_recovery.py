"""Tests how a slot recovers from failures of the storage, the subprocess and the finalization."""

import errno
import time
from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.utils import timezone

import optimizer
from hpo_web.compute import tasks
from hpo_web.compute.messages import TrialProposal
from hpo_web.compute.process.errors import ProcessCrashed, RemoteError
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.compute.process.worker_process import WorkerProcess
from hpo_web.core import storage
from hpo_web.datasets import services
from hpo_web.execution.slot import Slot
from hpo_web.execution.supervision import RunningTrial
from hpo_web.studies.models import Study
from hpo_web.studies.services import claims, recommendation, trial_actions
from hpo_web.studies.transaction import StudyTransaction
from optimizer.space import compute_configuration_key
from tests.support.server import wait_until
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import make_customers, to_csv_bytes


@pytest.fixture
def study(owner):
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(make_customers())))
    return create_study(owner, dataset=dataset.pk, target="churn", workflow="linear", trials=2, folds=2)


def make_finalization_fail(monkeypatch, error):
    original_call = WorkerProcess.call

    def call_or_raise(process, watch, task, *args):
        if task is tasks.finalization.finalize_study:
            raise error
        return original_call(process, watch, task, *args)

    monkeypatch.setattr(WorkerProcess, "call", call_or_raise)


def test_externally_terminated_subprocess_requeues_trial(owner):
    space = {"fault": {"type": "categorical", "choices": ["terminated", "none"], "default": "terminated"}}
    study = create_study(owner, workflow="faults", space=space)
    run_until_idle(
        study, lambda: study.trials.filter(lease_expiry_count=1).exists() or study.trials.count() > 1
    )
    assert study.trials.values_list("state", "lease_expiry_count").get(number=0) == ("queued", 1)


def test_trial_time_limit_excludes_workflow_loading(owner, monkeypatch):
    get_config = RunningTrial.get_config
    monkeypatch.setattr(RunningTrial, "get_config", lambda self: time.sleep(2.2) or get_config(self))
    assert run_until_idle(create_study(owner, workflow="quadratic", trials=1, trial_seconds=2)).complete == 1


def test_missing_files_block_study_without_spending_budget(study):
    path, slot = storage.get_local_path(study.split), Slot("test", foreground_pool, lambda: False)
    moved_path = path.rename(path.with_suffix(".hidden"))
    slot.serve_queues(["default"])
    Study.objects.update(last_tick_at=timezone.now() - timedelta(seconds=4), seconds_spent=0)
    slot.serve_queues(["default"])
    study.refresh_from_db()
    assert (study.spent_trial_count, study.seconds_spent) == (0, 0)
    assert "file storage" in study.blocking_error

    moved_path.rename(path)
    assert not run_until_idle(study).blocking_error


@pytest.mark.parametrize(
    ("error", "expected_text"),
    [
        (RemoteError.from_exception(OSError("libgomp.so.1: cannot open shared object file")), "libgomp"),
        (ProcessCrashed(-11), "crashed"),
    ],
)
def test_failed_finalization_reports_error_and_deletes_outdated_model(
    study, monkeypatch, error, expected_text
):
    previous_model = run_until_idle(study).model
    trial_actions.exclude_trial(
        study, recommendation.get_recommended_trial(study).trial.number, "It saw the test rows."
    )
    make_finalization_fail(monkeypatch, error)
    study = run_until_idle(study)
    assert (study.state, study.model, default_storage.exists(previous_model)) == ("finished", "", False)
    assert expected_text in study.report["error"]


def test_finalization_is_retried_after_disk_full(study, monkeypatch):
    with monkeypatch.context() as patch:
        make_finalization_fail(
            patch, RemoteError.from_exception(OSError(errno.ENOSPC, "No space left on device"))
        )
        with pytest.raises(storage.StorageUnavailable):
            run_until_idle(study)
    assert run_until_idle(study).model


def test_lease_is_renewed_during_model_upload(study, monkeypatch, settings):
    settings.LEASE_SECONDS = 0.4
    store_file, renewals = storage.store_file, []
    get_lease_expiry = StudyTransaction.get_lease_expiry

    def store_after_renewal(prefix, content):
        renewals.clear()
        wait_until(lambda: renewals)
        return store_file(prefix, content)

    monkeypatch.setattr(
        StudyTransaction, "get_lease_expiry", lambda *args: renewals.append(1) or get_lease_expiry(*args)
    )
    monkeypatch.setattr(storage, "store_file", store_after_renewal)
    assert run_until_idle(study).model


def test_duplicate_suggestions_pause_study(owner, monkeypatch):
    proposals = iter([TrialProposal(optimizer.Trial(1, {"x": 3.0, "y": 3.0}))] * 20)
    monkeypatch.setattr(claims, "_request_proposal", lambda *_: next(proposals))
    study = run_until_idle(create_study(owner, workflow="quadratic", trials=3))
    assert (study.state, study.spent_trial_count) == ("paused", 1)
    assert "repeats" in study.reason


def test_configuration_key_of_large_float_survives_database_round_trip(owner):
    assert compute_configuration_key({"x": 1e23}) == compute_configuration_key({"x": 10**23})
    space = {
        "x": {"type": "float", "low": 1e22, "high": 1e23, "default": 1e23},
        "y": {"type": "float", "low": 0, "high": 1, "default": 0},
    }
    study = run_until_idle(create_study(owner, workflow="quadratic", space=space, trials=3))
    assert study.complete == 3
    assert all(trial.key == compute_configuration_key(trial.params) for trial in study.trials.all())


def test_delete_files_logs_errors_without_raising(study, monkeypatch, caplog):
    monkeypatch.setattr(default_storage, "delete", lambda name: 1 / 0)
    storage.delete_files(study.split)
    assert study.split in caplog.text
