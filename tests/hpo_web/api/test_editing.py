"""Tests of the routes that edit a study and its trials, on studies of an external worker."""

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from hpo_web.accounts.models import User
from hpo_web.compute.messages import TrialOutcome
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.services import ask_tell, attachments, lifecycle, recommendation, trial_heartbeats
from hpo_web.studies.transaction import lock_study


def get_error(response):
    return response["detail"][0]


def set_seconds_spent(study, seconds):
    with lock_study(study.pk) as transaction:
        transaction.update_study(seconds_spent=seconds)


def test_extended_study_continues_without_repeating_configurations(
    create_external_study, run_trials, call_api
):
    study = run_trials(create_external_study(trials=3), 3)
    assert study.state == "finished"
    response = call_api("post", f"/studies/{study.pk}/extend", {"trials": 2})
    assert (response["state"], response["budget_trials"], response["reason"]) == ("running", 5, "")
    study = run_trials(study, 2)
    assert (study.state, study.reason) == ("finished", "The budget of 5 trials is spent.")
    assert study.trials.values("key").distinct().count() == 5


def test_budget_cannot_shrink_below_spent_trials(create_external_study, run_trials, call_api):
    path = f"/studies/{run_trials(create_external_study(trials=10), 3).pk}/budget"
    assert get_error(call_api("patch", path, {"trials": 2}, 422))["field"] == "trials"
    assert call_api("patch", path, {"trials": 3})["state"] == "finished"
    assert call_api("patch", path, {"parallel": 2})["state"] == "finished"
    assert call_api("patch", path, {"trials": None})["state"] == "running"


def test_more_trials_require_more_seconds_when_time_is_spent(create_external_study, run_trials, call_api):
    study = run_trials(create_external_study(trials=5, seconds=600), 2)
    set_seconds_spent(study, 600)
    assert (
        get_error(call_api("patch", f"/studies/{study.pk}/budget", {"trials": 9}, 422))["field"] == "seconds"
    )
    response = call_api("post", f"/studies/{study.pk}/extend", {"trials": 4})
    assert (response["state"], response["budget_trials"]) == ("running", 9)
    assert response["budget_seconds"] > 600 + 4 * 300


def test_extending_does_not_add_a_missing_limit(create_external_study, run_trials, call_api):
    call_api("post", f"/studies/{create_external_study().pk}/extend", {"trials": 1}, 409)
    study = run_trials(create_external_study(seconds=600))
    response = call_api("post", f"/studies/{study.pk}/extend", {"trials": 1})
    assert response["budget_trials"] is None
    assert response["budget_seconds"] > 600


def test_budget_change_is_rejected_while_stop_condition_holds(create_external_study, run_trials, call_api):
    study = run_trials(create_external_study(trials=9, stop={"target": 2}))
    call_api("post", f"/studies/{study.pk}/ask", status=409)
    path = f"/studies/{study.pk}/budget"
    assert "remove its stop conditions" in get_error(call_api("patch", path, {"trials": 20}, 409))["message"]
    call_api("patch", path, {"trials": 20, "drop_stop_rules": True})
    assert run_trials(study, 2).state == "running"


def test_exhausted_space_continues_with_only_the_added_choice(create_external_study, run_trials, call_api):
    space = {"x": {"type": "ordinal", "choices": [1, 2]}}
    study = run_trials(create_external_study(space=space, trials=9), 2)
    call_api("post", f"/studies/{study.pk}/ask", status=409)
    error = get_error(call_api("post", f"/studies/{study.pk}/extend", {"trials": 1}, 409))
    assert "widen its space" in error["message"]
    call_api("put", f"/studies/{study.pk}/space", {"space": {"x": {"type": "ordinal", "choices": [0, 1, 2]}}})
    call_api("post", f"/studies/{study.pk}/extend", {"trials": 1})
    assert call_api("post", f"/studies/{study.pk}/ask")["params"] == {"x": 0}


@pytest.mark.parametrize("method", ["auto", "tpe", "forest", "cmaes", "grid", "evolution"])
def test_trials_outside_edited_space_are_kept_and_search_continues(
    create_external_study, run_trials, call_api, method
):
    study = run_trials(create_external_study(method=method, trials=40), 12)
    space = {
        "kind": {"type": "categorical", "choices": ["b", "c"]},
        "x": {"type": "float", "low": 2, "high": 3},
        "added": {"type": "int", "low": 1, "high": 50, "log": True},
    }
    assert call_api("put", f"/studies/{study.pk}/space", {"space": space})["space_version"] == 2
    study = run_trials(study, 3)
    for trial in study.trials.filter(number__gte=12):
        assert (study.space.build_space().check(trial.params), trial.space_version) == (trial.params, 2)
    assert recommendation.get_recommended_trial(study).trial.space_version == 1
    versions = call_api("get", f"/studies/{study.pk}/space/versions")
    assert [list(version["space"]) for version in versions] == [
        ["kind", "x", "depth"],
        ["kind", "x", "added"],
    ]


def test_outdated_infeasible_or_unchanged_edit_adds_no_version(create_external_study, call_api):
    study = create_external_study()
    path, spec = f"/studies/{study.pk}/space", study.space.spec
    equivalent_spec = spec | {"x": spec["x"] | {"log": False}}
    assert call_api("put", path, {"space": equivalent_spec})["space_version"] == 1
    infeasible_constraints = [{"sum": {"x": 1}, "min": 2}]
    error = get_error(call_api("put", path, {"space": spec, "constraints": infeasible_constraints}, 422))
    assert error["field"] == "constraints"
    for _ in range(2):
        response = call_api("post", f"{path}/widen", {"parameter": "depth", "side": "high", "bound": 12})
        assert response["space_version"] == 2
    assert call_api("put", path, {"space": spec, "based_on": 1}, 409)["reason"] == "outdated"
    call_api("post", f"{path}/widen", {"parameter": "kind", "side": "high", "bound": 12}, 422)


@pytest.mark.parametrize("ended_by", ["trials", "time", "stop"])
def test_finished_study_runs_only_the_queued_configuration(
    create_external_study, run_trials, call_api, reload_study, ended_by
):
    study = run_trials(create_external_study(trials=2 if ended_by == "trials" else 9, seconds=600), 2)
    if ended_by == "time":
        set_seconds_spent(study, 600)
    if ended_by == "stop":
        lifecycle.stop_study(study.pk)
    assert reload_study(study).state == "finished"
    params = {"kind": "b", "x": 0.0, "depth": 3}
    number = call_api("post", f"/studies/{study.pk}/queue", {"params": params}, 201)["number"]
    study = run_trials(study)
    assert (study.state, study.spent_trial_count) == ("finished", 3)
    assert study.budget_trials == (3 if ended_by == "trials" else 9)
    best_trial = recommendation.get_recommended_trial(study).trial
    assert (best_trial.number, best_trial.params) == (number, params)


def test_queue_replicates_repeats_and_rejects_out_of_range_values(
    create_external_study, run_trials, call_api
):
    study = run_trials(create_external_study())
    path, params = f"/studies/{study.pk}/queue", study.trials.get().params
    assert [call_api("post", path, {"params": params}, 201)["replicate"] for _ in range(2)] == [1, 2]
    error = get_error(call_api("post", path, {"params": params | {"x": 7}}, 422))
    assert "outside the range" in error["message"]


def test_queued_configuration_is_not_discarded(create_external_study, call_api, reload_study):
    study = create_external_study(max_steps=4, discarding="median")

    def run_trial(score):
        trial = ask_tell.ask(reload_study(study))
        for step in range(1, 5):
            progress = ask_tell.TrialProgress([(step, score)])
            _, should_continue = trial_heartbeats.record_heartbeat(study, trial.number, None, None, progress)
            if not should_continue:
                return "discarded"
        return ask_tell.tell(study, trial.number, TrialOutcome((score,))).state

    assert [run_trial(1 - number / 100) for number in range(8)] == ["complete"] * 8
    assert run_trial(9) == "discarded"
    discarded_trial = study.trials.get(number=8)
    assert (
        call_api("post", f"/studies/{study.pk}/queue", {"params": discarded_trial.params}, 201)["continues"]
        == 8
    )
    assert run_trial(9) == "complete"


def test_cancelled_trial_uses_no_budget_and_retried_trial_keeps_its_number(
    create_external_study, run_trials, call_api, reload_study
):
    study = create_external_study(trials=1)
    first_trial = ask_tell.ask(study)
    assert call_api("post", f"/studies/{study.pk}/trials/0/cancel")["state"] == "cancelled"
    assert not trial_heartbeats.record_heartbeat(study, 0, first_trial.attempt, None, ask_tell.NO_PROGRESS)[1]
    study = run_trials(study, score=lambda params: float("nan"))
    assert (study.state, study.failed) == ("finished", 1)
    call_api("post", f"/studies/{study.pk}/trials/1/cancel", status=409)

    retried_trial = call_api("post", f"/studies/{study.pk}/trials/1/retry")
    assert (retried_trial["state"], retried_trial["error"]) == ("queued", "")
    study = run_trials(study)
    assert (study.state, study.complete, study.failed, study.next_number) == ("finished", 1, 0, 2)
    call_api("post", f"/studies/{study.pk}/trials/1/retry", status=409)


def test_trial_is_excluded_with_reason_and_restored(create_external_study, run_trials, call_api):
    study = run_trials(run_trials(create_external_study(direction="maximize"), 4), score=lambda params: 99)
    path = f"/studies/{study.pk}"
    assert get_error(call_api("post", f"{path}/trials/4/exclude", {"reason": " "}, 422))["field"] == "reason"
    assert call_api("post", f"{path}/trials/4/exclude", {"reason": "A leak"})["excluded"] == "A leak"
    expected_value = max(trial.value for trial in study.trials.exclude(number=4))
    assert call_api("get", f"{path}/best")["value"] == expected_value
    assert call_api("get", f"{path}/trials?sort=best")["items"][-1]["number"] == 4
    call_api("post", f"{path}/trials/4/restore")
    assert call_api("get", f"{path}/best")["value"] == 99
    ask_tell.ask(study)
    call_api("post", f"{path}/trials/5/exclude", {"reason": "Too soon"}, 409)


def test_patch_updates_name_notes_tags_and_archived(create_external_study, call_api):
    path = f"/studies/{create_external_study(name='Old').pk}"
    response = call_api("patch", path, {"notes": "a\0b", "tags": [" gpu ", "gpu", "", "v  2"]})
    assert (response["name"], response["notes"], response["tags"]) == ("Old", "a\ufffdb", ["gpu", "v 2"])
    call_api("patch", path, {"name": "  "}, 422)
    response = call_api("patch", path, {"name": "New", "archived": True})
    assert (response["name"], response["archived"], response["state"]) == ("New", True, "paused")
    assert response["tags"] == ["gpu", "v 2"]


def test_clone_has_latest_space_and_reproduces_study_with_same_seed(
    create_external_study, run_trials, call_api
):
    study = create_external_study(name="First", trials=4)
    call_api("post", f"/studies/{study.pk}/space/widen", {"parameter": "x", "side": "high", "bound": 5})
    run_trials(study, 4)
    paused = call_api("post", f"/studies/{study.pk}/clone", status=201)
    assert (paused["name"], paused["state"], paused["space"]["x"]["high"]) == ("Copy of First", "paused", 5)
    clone_id = call_api("post", f"/studies/{study.pk}/clone", {"seed": 0, "start": True}, 201)["id"]
    clone = Study.objects.get(pk=clone_id)
    assert run_trials(clone, 4).state == "finished"
    expected_params = [trial.params for trial in study.trials.order_by("number")]
    assert [trial.params for trial in clone.trials.order_by("number")] == expected_params


def test_delete_removes_trials_and_attachments(
    create_external_study, call_api, django_capture_on_commit_callbacks
):
    study, other_study = create_external_study(), create_external_study()
    ask_tell.ask(study)
    ask_tell.ask(other_study)
    stored_file = attachments.attach_file(study, 0, ContentFile(b"weights", "model.bin")).stored_file
    with django_capture_on_commit_callbacks(execute=True):
        call_api("delete", f"/studies/{study.pk}", status=204)
    call_api("post", f"/studies/{study.pk}/trials/0/tell", {"value": 1}, 404)
    assert not default_storage.exists(stored_file)
    assert list(Trial.objects.values_list("study", flat=True)) == [other_study.pk]


def test_saved_spaces_preserve_order_and_types_and_require_unique_names(call_api):
    space = {
        "z": {"type": "categorical", "choices": [1.0, "1", True, None]},
        "2": {"type": "int", "low": 0, "high": 1},
    }
    saved_space = call_api("post", "/spaces", {"name": "Mine", "space": space}, 201)
    stored_space = call_api("get", f"/spaces/{saved_space['id']}")["space"]
    assert (stored_space, list(stored_space)) == (space, ["z", "2"])
    assert repr(stored_space["z"]["choices"]) == "[1.0, '1', True, None]"
    assert get_error(call_api("post", "/spaces", {"name": " Mine ", "space": space}, 422))["field"] == "name"
    call_api("put", f"/spaces/{saved_space['id']}", {"name": "Renamed", "space": space})
    assert [item["name"] for item in call_api("get", "/spaces")["items"]] == ["Renamed"]
    call_api("delete", f"/spaces/{saved_space['id']}", status=204)
    assert call_api("get", "/spaces")["count"] == 0


def test_other_user_cannot_edit_study_or_saved_space(
    create_external_study, run_trials, call_api, client, reload_study
):
    study = run_trials(create_external_study())
    space_id = call_api("post", "/spaces", {"name": "Mine", "space": study.space.spec}, 201)["id"]
    client.force_login(User.objects.create(username="outsider"))
    pages = ["settings", "archive", "clone", "delete", "advice", "space", "queue", "trials/0/steer/exclude"]
    paths = [
        *(f"/studies/{study.pk}/{page}/" for page in pages),
        f"/spaces/{space_id}/",
        f"/spaces/{space_id}/delete/",
    ]
    assert {client.post(path, {"reason": "x"}).status_code for path in paths} == {404}
    assert client.get("/spaces/editor/saved/").json()["spaces"] == []
    assert reload_study(study).revision == study.revision
