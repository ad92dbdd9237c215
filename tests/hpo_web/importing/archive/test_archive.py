"""Export and import of study archives, and validation of invalid ones."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from django.core.files.base import ContentFile
from django.forms.models import model_to_dict

from hpo_web.compute.messages import TrialOutcome
from hpo_web.core import storage
from hpo_web.datasets import services
from hpo_web.datasets.models import Dataset
from hpo_web.importing.archive import records
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.services import ask_tell, attachments, budgets, management, space_edits, trial_actions
from hpo_web.teams import projects
from optimizer import Space
from tests.support.results import CONDITIONAL_SPACE
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import make_customers, to_csv_bytes

# Fields that are specific to one server, or are recomputed on import.
LOCAL_TRIAL_FIELDS = {"id", "study", "revision", "lease"}
LOCAL_STUDY_FIELDS = {
    *("id", "owner", "project", "job", "dataset", "test_dataset", "split", "model", "blocking_error"),
    *("last_tick_at", "revision", "results_revision", "config_version"),
    *("finalization_attempt", "finalization_lease", "finalization_worker"),
}


def export_archive(api, study):
    return b"".join(api.get(f"/api/v1/studies/{study.pk}/study.zip"))


def read_attachments(trial):
    return {
        attachment.name: storage.get_local_path(attachment.stored_file).read_bytes()
        for attachment in trial.attachments.all()
    }


def snapshot_study(study):
    study = Study.objects.get(pk=study.pk)
    trials = [
        model_to_dict(trial, exclude=LOCAL_TRIAL_FIELDS) | {"files": read_attachments(trial)}
        for trial in study.trials.order_by("number")
    ]
    spaces = list(study.spaces.order_by("version").values_list("parameters", "constraints", "created"))
    fields = model_to_dict(study, exclude=LOCAL_STUDY_FIELDS)
    return fields | {"trials": trials, "spaces": spaces, "created": study.created}


def modify_archive(archive, changes):
    """Return a copy of `archive`. `changes` maps a member's name to a function of its content."""
    output = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(archive)) as original,
        zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as modified,
    ):
        for name in dict.fromkeys([*original.namelist(), *changes]):
            content = original.read(name) if name in original.namelist() else b""
            modified.writestr(name, changes.get(name, bytes)(content))
    return output.getvalue()


def set_field(path, value):
    """Return a change that sets the dotted `path` to `value` in the first JSON line of a member."""

    def apply_change(content):
        documents = [json.loads(line) for line in content.splitlines()]
        *parent_keys, last_key = [0, *(int(key) if key.isdecimal() else key for key in path.split("."))]
        container = documents
        for key in parent_keys:
            container = container[key]
        container[last_key] = value
        return "\n".join(map(json.dumps, documents))

    return apply_change


@pytest.fixture
def populated_study(owner):
    study = create_study(
        owner, space=CONDITIONAL_SPACE, direction="maximize", limits={"size": 5}, trials=50, by_hand=True
    )
    for outcome in (
        TrialOutcome(
            (0.5,), test_value=0.4, train_value=0.9, noise=0.1, folds=(0.4, 0.6), metrics={"size": 3}
        ),
        TrialOutcome((0.9,), metrics={"size": 9}),
        TrialOutcome((0.8,), metrics={"size": 1}),
        TrialOutcome((0.1,), discarded=True),
        TrialOutcome(error="Traceback: <boom>"),
    ):
        progress = ask_tell.TrialProgress([(1, None), (2, 0.1)], "Grüße\n")
        trial = ask_tell.ask(study, "oven", request_id=str(outcome)[:150])
        ask_tell.tell(study, trial.number, outcome, progress)
    trial_actions.exclude_trial(study, 2, "A typo")
    attachments.attach_file(study, 0, ContentFile(b"\0weights", "model.pkl"))
    study = space_edits.update_space(
        study, Space(CONDITIONAL_SPACE | {"extra": {"type": "int", "low": 0, "high": 2**53}})
    )
    ask_tell.ask(study)
    management.update_metadata(
        study.pk, management.MetadataUpdate(name="Bread", notes="Line 1\nLine 2", tags=["a", "b"])
    )
    return management.update_metadata(study.pk, management.MetadataUpdate(archived=True))


def test_lease_expiry_count_is_stored_under_the_key_losses(api, import_study, populated_study):
    populated_study.trials.filter(number=0).update(lease_expiry_count=2)
    archive = export_archive(api, populated_study)
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        assert json.loads(members.read("trials.jsonl").splitlines()[0])["losses"] == 2
    assert import_study(archive).trials.get(number=0).lease_expiry_count == 2


def test_archive_round_trip_preserves_all_fields(api, import_study, populated_study, owner):
    project = projects.create_project(owner, "Bakers")
    copy = import_study(export_archive(api, populated_study), project=project.pk)
    assert snapshot_study(copy) == snapshot_study(populated_study)
    assert (copy.project, copy.trials.count(), copy.spaces.count()) == (project, 6, 2)
    management.delete_study(populated_study.pk)
    assert snapshot_study(copy)["trials"][0]["files"] == {"model.pkl": b"\0weights"}


def test_every_model_field_is_exported_or_declared_local():
    derived_fields = {"key", "cost", "next_number", "space_version", *Trial.State.values}
    for model, exported_fields, local_fields in (
        (Trial, records.TrialRecord.__annotations__, LOCAL_TRIAL_FIELDS),
        (Study, records.StudyRecord.model_fields, LOCAL_STUDY_FIELDS),
    ):
        assert {
            field.name for field in model._meta.concrete_fields
        } - derived_fields - local_fields <= exported_fields.keys()


def test_invalid_archive_is_rejected_and_creates_no_study(api, post_import, populated_study, settings):
    archive, manifest, trials = (
        export_archive(api, populated_study),
        records.MANIFEST_MEMBER,
        records.TRIALS_MEMBER,
    )
    settings.MAX_TABLE_BYTES = 100_000
    for changes, expected_message in (
        ({manifest: set_field("format", 99)}, "newer hpo-web"),
        ({manifest: set_field("study.owner", 7)}, "study.owner"),
        ({manifest: set_field("study.model", "models/other")}, "study.model"),
        ({manifest: set_field("study.search.method", "os:system")}, "search settings"),
        ({manifest: set_field("study.search.surprise", 1)}, "search settings"),
        ({manifest: set_field("study.runner", "workers")}, "table or plug-in"),
        ({manifest: set_field("spaces.0.parameters.1.1.low", -1)}, "version 1 of its space"),
        ({manifest: set_field("attachments.0.trial", 99)}, "refers to a missing trial"),
        ({manifest: set_field("trials", 7)}, "6 of its 7 trials"),
        ({manifest: lambda _: b"[" * 50_000}, "not JSON"),
        ({trials: set_field("value", float("nan"))}, "NaN is not JSON"),
        ({trials: set_field("other_values", [1])}, "2 score(s)"),
        ({trials: set_field("params.rate", {"a": 1})}, "params.rate"),
        ({trials: set_field("space_version", 3)}, "invalid space_version"),
        ({trials: set_field("number", 4)}, "out of sequence"),
        ({"attachments/0": lambda _: bytes(150_000)}, "exceeds the upload limit"),
        ({"../padding": lambda _: bytes(500_000)}, "decompresses to more than"),
    ):
        response = post_import(modify_archive(archive, changes))
        assert response.status_code == 422 and expected_message in response.json()["detail"][0]["message"], (
            expected_message
        )
    assert post_import(archive[:200] + bytes(50) + archive[250:]).status_code == 422
    assert Study.objects.count() == 1


def test_plugin_study_requires_registration_and_is_imported_paused(api, post_import, import_study, owner):
    archive = export_archive(api, create_study(owner, workflow="quadratic", trials=3))
    assert import_study(archive).state == "paused"
    response = post_import(
        modify_archive(archive, {records.MANIFEST_MEMBER: set_field("study.plugin", "os:system")})
    )
    assert "not registered here" in response.json()["detail"][0]["message"]


def test_table_study_keeps_split_and_is_refitted(api, owner_client, post_import, import_study, owner):
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(make_customers(120))))
    source = run_until_idle(
        create_study(owner, dataset=dataset.pk, target="churn", workflow="linear", trials=3, seed=0)
    )
    archive = export_archive(api, source)

    def replace_arrays(content, **replacements):
        output = io.BytesIO()
        np.savez(output, **dict(np.load(io.BytesIO(content))) | replacements)
        return output.getvalue()

    for changes, expected_message in (
        ({records.SPLIT_MEMBER: lambda content: replace_arrays(content, test=np.arange(120))}, "used twice"),
        ({"arrays/0.npz": lambda content: replace_arrays(content, extra=np.array([{}]))}, "allow_pickle"),
        ({records.SPLIT_MEMBER: lambda _: pickle.dumps(1)}, "not an .npz file"),
        ({records.MANIFEST_MEMBER: set_field("study.task.target", "other")}, "lacks a column"),
        ({records.MANIFEST_MEMBER: set_field("study.task.workflow", "os:system")}, "unknown workflow"),
        ({records.MANIFEST_MEMBER: set_field("study.report.scores", {"bogus": 1})}, "bogus"),
        ({records.TRIALS_MEMBER: set_field("params.surprise", 1)}, "parameter named 'surprise'"),
    ):
        assert (
            expected_message in post_import(modify_archive(archive, changes)).json()["detail"][0]["message"]
        )
    assert (Study.objects.count(), Dataset.objects.count()) == (1, 1)

    copy = import_study(modify_archive(archive, {"model.joblib": lambda _: b"never loaded"}))
    assert (copy.state, copy.model, copy.report) == ("finishing", "", source.report)
    assert (
        storage.get_local_path(copy.split).read_bytes() == storage.get_local_path(source.split).read_bytes()
    )
    assert owner_client.get(f"/studies/{copy.pk}/model/").status_code == 200
    copy = run_until_idle(copy)
    assert copy.model and copy.report["test"] == source.report["test"]
    assert snapshot_study(copy)["trials"] == snapshot_study(source)["trials"]
    expected, actual = (
        run_until_idle(budgets.extend_budget(study, trials=1)).trials.get(number=3)
        for study in (source, copy)
    )
    assert (actual.params, actual.value) == (expected.params, expected.value)
