"""The views that edit a study, through Django's test client."""

import re
from html import unescape

import numpy as np
from django.core.files.base import ContentFile

from hpo_web.analyses import scheduler
from hpo_web.compute.messages import TrialOutcome
from hpo_web.datasets import services
from hpo_web.studies.models import Study
from hpo_web.studies.services import ask_tell, lifecycle, space_edits, trial_actions
from hpo_web.studies.transaction import lock_study
from optimizer import Space, Trial
from tests.support.server import TIMEOUT_SECONDS
from tests.support.studies import create_study
from tests.support.tables import make_customers, to_csv_bytes


def get_text(response):
    assert response.status_code == 200
    return unescape(response.content.decode())


def get_advice_forms(client, study):
    """Return the hidden fields of each advice form on the overview, keyed by its button label."""
    scheduler.request_analysis(Study.objects.get(pk=study.pk), "outlook", wait_seconds=TIMEOUT_SECONDS)
    forms = re.findall(
        r'<form[^>]*advice/">(.*?)</form>', get_text(client.get(study.get_absolute_url())), re.S
    )
    return {
        re.search(r"<button.*?>(.*?)<", form)[1]: dict(re.findall(r'name="(\w+)" value="(.*?)"', form))
        for form in forms
    }


def test_advice_widens_range_and_continues_study(
    transactional_db, create_external_study, owner_client, reload_study
):
    study = create_external_study(space={"x": {"type": "float", "low": 2, "high": 4}}, trials=31)
    ask_tell.add_results(study, [({"x": x}, TrialOutcome((-x,))) for x in np.linspace(2, 3.99, 30).tolist()])
    assert list(get_advice_forms(owner_client, study)) == ["Widen to 5"]
    lifecycle.stop_study(study.pk)
    assert list(get_advice_forms(owner_client, study)) == ["Widen to 5 and continue"]

    ask_tell.add_results(study, [({"x": 4.0}, TrialOutcome((-4,)))])
    advice = get_advice_forms(owner_client, study)
    assert list(advice) == ["Widen to 5 and continue", "Add 20 trials"]
    for label in ("Add 20 trials", "Add 20 trials", "Widen to 5 and continue", "Widen to 5 and continue"):
        owner_client.post(f"{study.get_absolute_url()}advice/", advice[label])
    study = reload_study(study)
    assert (study.state, study.budget_trials, study.space_version) == ("running", 51, 2)
    assert study.space.spec["x"]["high"] == 5


def test_advice_does_not_widen_beyond_workflow_limit(transactional_db, owner, owner_client):
    dataset = services.create_dataset(owner, "customers.csv", ContentFile(to_csv_bytes(make_customers())))
    advice_counts = []
    for high in (1_000, 2_000):  # 2,000 is the workflow's upper limit.
        space = {"text_components": {"type": "int", "low": 10, "high": high}}
        study = create_study(owner, dataset=dataset.pk, target="churn", workflow="linear", space=space)
        with lock_study(study.pk) as transaction:
            sizes = np.linspace(10, high, 30).round().astype(int).tolist()
            trial_fields = [
                {"state": "complete", "value": 1 / size - size / high, "cost": 1 / size - size / high}
                for size in sizes
            ]
            transaction.add_trials(
                [
                    (Trial(0, {"text_components": size}), fields)
                    for size, fields in zip(sizes, trial_fields, strict=True)
                ]
            )
        advice_counts.append(len(get_advice_forms(owner_client, study)))
    assert advice_counts == [1, 0]


def test_pages_and_analyses_reflect_space_edit_and_exclusion(
    transactional_db, create_external_study, run_trials, owner_client, reload_study
):
    study = run_trials(run_trials(create_external_study(), 25), score=lambda params: -1234.5)
    new_spec = {
        "x": {"type": "ordinal", "choices": ["<b>", 0.5]},
        "kind": {"type": "int", "low": 1, "high": 99},
    }
    space_edits.update_space(study, Space(new_spec))
    run_trials(study, 3, score=lambda params: params["kind"])
    trial_actions.exclude_trial(study, 25, "<i>A leak")
    study, url = reload_study(study), study.get_absolute_url()
    for name, *arguments in (
        ("importance",),
        ("outlook",),
        ("overfitting",),
        ("slice", "x"),
        ("contour", "x", "kind"),
    ):
        result = scheduler.request_analysis(study, name, *arguments, wait_seconds=TIMEOUT_SECONDS).result
        assert "failed" not in result.get("error", "")
        assert "1234.5" not in str(result)
    for page in (
        "",
        "trials/",
        "trials/0/",
        "trials/25/",
        "explore/",
        "overfitting/",
        "space/",
        "settings/",
        "queue/",
        "queue/?from=0",
        "report.html",
    ):
        response = owner_client.get(url + page)
        assert response.status_code == 200
        assert b"<i>A leak" not in response.content
    assert "Removed: <del>int 1 to 8, default 2, when kind is b" in get_text(owner_client.get(f"{url}space/"))


def test_queue_form_preserves_types_and_requires_activated_hyperparameters(
    create_external_study, owner_client
):
    study = create_external_study()
    url = f"{study.get_absolute_url()}queue/"
    assert "param.depth" not in get_text(owner_client.post(url, {"param.kind": "a"}))
    form_data = {"param.kind": "b", "param.x": ".25", "queue": ""}
    assert 'name="param.depth" value="2"' in get_text(owner_client.post(url, form_data))
    error_page = get_text(owner_client.post(url, form_data | {"param.depth": "9"}))
    assert "9 is outside the range 1 to 8" in error_page
    assert 'value=".25"' in error_page
    assert not study.trials.exists()
    for kind in ("b", "1.0", '"1"', "null"):
        owner_client.post(url, form_data | {"param.kind": kind, "param.depth": "3"})
    queued_params = [trial.params for trial in study.trials.order_by("number")]
    assert [repr(params["kind"]) for params in queued_params] == ["'b'", "1.0", "'1'", "None"]
    assert [params.get("depth") for params in queued_params] == [3, None, None, None]


def test_settings_show_field_error_and_keep_input(
    transactional_db, create_external_study, run_trials, owner_client, reload_study
):
    study = run_trials(create_external_study(trials=3, seconds=1000), 3)
    url, budget = f"{study.get_absolute_url()}settings/", {"form": "budget", "minutes": "16.6667"}
    error_page = get_text(owner_client.post(url, budget | {"trials": "2"}))
    assert re.search(r'value="2".*?id="id_trials_error"><li>The study already has 3', error_page, re.S)
    owner_client.post(url, budget | {"trials": "5"})
    owner_client.post(
        url, {"form": "description", "name": "New", "tags": "a, b,,a", "notes": "<b>One\r\nTwo"}
    )
    study = reload_study(study)
    assert (study.state, study.budget_trials, study.budget_seconds) == ("running", 5, 1000)
    assert (study.name, study.tags, study.notes) == ("New", ["a", "b"], "<b>One\nTwo")
    assert b"&lt;b&gt;One" in owner_client.get(study.get_absolute_url()).content


def test_concurrent_space_edit_warns_before_overwriting(create_external_study, owner_client, reload_study):
    study = create_external_study()
    url, space_text = f"{study.get_absolute_url()}space/", "x: {type: int, low: 1, high: 3}"
    space_edits.widen_bound(study, "x", "high", 2)
    warning_page = get_text(owner_client.post(url, {"space": space_text, "based_on": 1}))
    assert "changed in the meantime" in warning_page
    assert space_text in warning_page
    owner_client.post(
        url, {"space": space_text, "based_on": re.search(r'name="based_on" value="(\d)"', warning_page)[1]}
    )
    assert (reload_study(study).space_version, list(reload_study(study).space.spec)) == (3, ["x"])


def test_delete_requires_confirmation(create_external_study, owner_client):
    url = f"{create_external_study().get_absolute_url()}delete/"
    assert "cannot be undone" in get_text(owner_client.get(url))
    assert Study.objects.exists()
    assert "Deleted Untitled study" in get_text(owner_client.post(url, follow=True))
    assert not Study.objects.exists()
