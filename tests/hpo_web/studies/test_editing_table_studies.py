"""Tests that the final model follows edits to a study that the server's workers run."""

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from hpo_web.datasets import services
from hpo_web.execution.supervision import RunningFinalization
from hpo_web.studies.models import Study
from hpo_web.studies.services import budgets, management, recommendation, space_edits, trial_actions
from hpo_web.studies.transaction import lock_study
from optimizer import InputError, Space
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import make_customers, to_csv_bytes

SPACE = {"regularization": {"type": "float", "low": 0.01, "high": 1, "log": True}}


@pytest.fixture
def create_table_study(owner):
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(make_customers())))
    settings = {"target": "churn", "workflow": "linear", "seed": 0, "folds": 2, "discarding": "none"}
    return lambda **fields: create_study(owner, dataset=dataset.pk, **settings | {"trials": 3} | fields)


def get_member_numbers(study):
    return {
        member["number"]
        for key in ("single", "ensemble")
        for member in (study.report[key] or {}).get("members", ())
    }


def list_stored_models():
    return set(default_storage.listdir("models")[1]) if default_storage.exists("models") else set()


def test_previous_model_is_served_until_extended_study_is_finalized(create_table_study, owner_client):
    study = run_until_idle(create_table_study())
    for trials in (4, 5, 6, 7):  # more finalizations than MAX_LEASE_EXPIRIES
        previous_model = study.model
        budgets.extend_budget(study, trials=1)
        assert owner_client.get(f"{study.get_absolute_url()}model.joblib").status_code == 200
        assert (
            b"last time that the study ended" in owner_client.get(f"{study.get_absolute_url()}model/").content
        )
        study = run_until_idle(study)
        assert (study.state, study.spent_trial_count, "error" in study.report) == ("finished", trials, False)
        assert (default_storage.exists(previous_model), default_storage.exists(study.model)) == (False, True)


def test_final_model_omits_excluded_trial_until_restored(create_table_study):
    study = run_until_idle(create_table_study())
    best_number, original_report = recommendation.get_recommended_trial(study).trial.number, study.report
    trial_actions.exclude_trial(study, best_number, "A leak")
    study = run_until_idle(study)
    assert (study.state, study.spent_trial_count, best_number in get_member_numbers(study)) == (
        "finished",
        3,
        False,
    )

    for number in range(3):
        trial_actions.exclude_trial(study, number, "A leak")
    study = run_until_idle(study)
    assert (study.model, "excluded" in study.report["error"]) == ("", True)

    for number in range(3):
        trial_actions.restore_trial(study, number)
    assert run_until_idle(study).report["test"] == original_report["test"]


@pytest.mark.parametrize("action", ["exclude", "delete"])
def test_model_outdated_during_finalization_is_deleted(create_table_study, monkeypatch, action):
    study, upload_model = create_table_study(), RunningFinalization._upload_model
    existing_models, pending_actions = list_stored_models(), iter([action])

    def upload_then_edit_study(finalization, path):
        name = upload_model(finalization, path)
        match next(pending_actions, None):
            case "exclude":
                trial_actions.exclude_trial(
                    study, recommendation.get_recommended_trial(study).trial.number, "A leak"
                )
            case "delete":
                management.delete_study(study.pk)
        return name

    monkeypatch.setattr(RunningFinalization, "_upload_model", upload_then_edit_study)
    if action == "delete":
        with pytest.raises(Study.DoesNotExist):
            run_until_idle(study)
    else:
        study = run_until_idle(study)
        assert study.trials.get(excluded="A leak").number not in get_member_numbers(study)
    assert len(list_stored_models() - existing_models) == (action == "exclude")


def test_enqueued_trial_runs_after_time_budget_is_spent(create_table_study):
    study = run_until_idle(create_table_study(space=SPACE, trials=2, seconds=600))
    with lock_study(study.pk) as transaction:
        transaction.update_study(seconds_spent=600)
    number = trial_actions.enqueue_trial(study, {"regularization": 0.123}).number
    study = run_until_idle(study)
    assert (study.state, study.trials.get(number=number).state) == ("finished", "complete")
    assert study.report["refit_rows"] == study.task["shape"]["rows"]


def test_cancelled_trial_is_replaced_within_budget(owner):
    space = {"fault": {"type": "categorical", "choices": ["none", "hang"], "default": "hang"}}
    study = create_study(owner, workflow="faults", space=space, trials=1)

    def cancel_first_trial():
        if study.trials.filter(number=0, state="running").exists():
            trial_actions.cancel_trial(study, 0)

    assert run_until_idle(study, cancel_first_trial).state == "finished"
    assert [trial.state for trial in study.trials.order_by("number")] == ["cancelled", "complete"]


def test_space_edit_is_validated_and_does_not_rerun_baseline(create_table_study):
    study = run_until_idle(create_table_study(trials=1))
    for spec in (
        {"depth": {"type": "int", "low": 1, "high": 2}},
        {"regularization": {"type": "float", "low": -1, "high": 1}},
    ):
        with pytest.raises(InputError, match=next(iter(spec))):
            space_edits.update_space(study, Space(spec))
    wider_space = Space({"regularization": {"type": "float", "low": 1e-6, "high": 1e3, "log": True}})
    study = run_until_idle(budgets.extend_budget(space_edits.update_space(study, wider_space), trials=3))
    values = [trial.params["regularization"] for trial in study.trials.filter(state="complete")]
    assert len(set(values)) == 4


def test_clone_keeps_split_after_original_is_deleted(
    create_table_study, owner, django_capture_on_commit_callbacks
):
    study = run_until_idle(create_table_study(trials=1))
    baseline = study.trials.get()
    clone = management.clone_study(study, owner, management.CloneRequest(start=True))
    with django_capture_on_commit_callbacks(execute=True):
        management.delete_study(study.pk)
    assert not default_storage.exists(study.split)
    assert not default_storage.exists(study.model)
    cloned_baseline = run_until_idle(clone).trials.get()
    assert (cloned_baseline.params, cloned_baseline.value) == (baseline.params, baseline.value)
