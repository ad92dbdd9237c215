"""The views that record the results of a manual study."""

import html

import pytest

from hpo_web.execution import lease_reaper
from hpo_web.studies.models import Study

OVEN_SPACE = (
    "heat: {type: int, low: 160, high: 230, step: 5}\nflour: {type: categorical, choices: [wheat, rye]}"
)


def get_text(response):
    return html.unescape(response.content.decode())


@pytest.fixture
def manual_url(owner_client):
    form_data = {"metric": "taste", "direction": "maximize", "space": OVEN_SPACE, "method": "random"}
    return owner_client.post("/studies/new/hand/", form_data).url


def test_manual_results_are_saved_once_and_invalid_input_is_kept(owner_client, manual_url):
    study = Study.objects.get()
    for _ in range(2):
        owner_client.post(manual_url + "results/", {"trial": [0], "suggest": study.revision})
    assert list(study.trials.values_list("state", "lease")) == [("running", None)] * 2
    lease_reaper.reclaim_expired_leases()
    form_data = {"trial": [0, 1], "t0-score0": " −7.5", "t0-note": "<b>dry</b>", "t1-score0": "0,5"}
    page = owner_client.post(manual_url + "results/", form_data).content.decode()
    assert 'value="0,5"' in page
    assert "with a point for decimals" in page
    assert "&lt;b&gt;dry" in page
    owner_client.post(manual_url + "results/", form_data | {"t1-score0": "", "t1-note": "burnt", "fail": 1})
    owner_client.post(manual_url + "results/", {"trial": [2], "skip": 2})
    assert list(study.trials.order_by("number").values_list("state", "value", "error")) == [
        ("complete", -7.5, ""),
        ("failed", None, "burnt"),
        ("cancelled", None, "The trial was skipped."),
        ("running", None, ""),
    ]


def test_custom_result_is_validated_and_added_once(owner_client, manual_url):
    form_data = {"own-parameter0": "182", "own-parameter1": 1, "own-score0": "9", "own-once": "a"}
    assert "a multiple of the step 5" in get_text(owner_client.post(manual_url + "own/", form_data))
    for _ in range(2):
        owner_client.post(manual_url + "own/", form_data | {"own-parameter0": "180"})
    added_trial = Study.objects.get().trials.get(state="complete")
    assert (added_trial.params, added_trial.value) == ({"heat": 180, "flour": "rye"}, 9)
