"""The views that set up external and plug-in studies."""

import html
import re
import shlex

import pytest
from django.template.loader import render_to_string

from hpo_web.studies.models import Study
from tests.support.studies import create_study, run_until_idle

OVEN_SPACE = (
    "heat: {type: int, low: 160, high: 230, step: 5}\nflour: {type: categorical, choices: [wheat, rye]}"
)


def get_text(response):
    return html.unescape(response.content.decode())


def test_form_creates_external_study(owner_client):
    assert "/studies/new/code/" in get_text(owner_client.get("/datasets/new/"))
    form_data = {"name": "Mine", "metric": "loss", "space": OVEN_SPACE, "max_steps": 20, "trial_seconds": 90}
    error_page = get_text(owner_client.post("/studies/new/code/", form_data))
    assert "Choose whether a lower or a higher score" in error_page
    assert OVEN_SPACE in error_page
    assert owner_client.post("/studies/new/code/", form_data | {"direction": "minimize"}).status_code == 302
    study = Study.objects.get()
    assert (study.runner, study.metric, study.budget_trials, study.trial_seconds) == (
        "caller",
        "loss",
        None,
        90,
    )
    assert study.search["max_steps"] == 20


def test_search_options_request_renders_options_without_creating_study(owner_client):
    form_data = {"space": OVEN_SPACE, "direction": "minimize", "discarding": "halving"}
    response = owner_client.post("/studies/new/code/", form_data, headers={"HX-Target": "search-options"})
    assert "Reduction factor" in get_text(response)
    assert not Study.objects.exists()


@pytest.mark.parametrize(
    ("name", "flags"), [("lr", ["--lr", "{lr}"]), ("$(reboot) <b>", ["--config", "{params_file}"])]
)
def test_code_snippets_run_and_escape_user_text(owner, api, rf, name, flags):
    space = {name: {"type": "float", "low": 0, "high": 1}}
    study = create_study(owner, space=space, direction="minimize", max_steps=5, limits={"it's": 1})
    panel = render_to_string("dashboard/partials/connection_instructions.html", {"study": study}, rf.get("/"))
    agent, python, http = map(html.unescape, re.findall("<pre><code>(.*?)</code>", panel, re.DOTALL))
    assert shlex.split(agent)[2:] == [
        str(study.pk),
        "--url",
        "http://testserver",
        "--",
        "python",
        "train.py",
        *flags,
    ]
    compile(python, "snippet", "exec")
    ask, tell = map(shlex.split, http.splitlines())
    assert api.post(ask[-1], "", "application/json").status_code == 200
    assert api.post(tell[-3], tell[-1], "application/json").json()["state"] == "complete"


def test_plugin_is_listed_and_run_by_workers(owner_client):
    assert "?workflow=quadratic" in get_text(owner_client.get("/studies/new/plugin/"))
    space = owner_client.get("/studies/new/plugin/?workflow=quadratic").context["form"]["space"].value()
    owner_client.post(
        "/studies/new/plugin/?workflow=quadratic", {"space": space, "trials": 3, "method": "random"}
    )
    study = run_until_idle(Study.objects.get())
    assert (study.plugin, study.state, study.complete) == ("quadratic", "finished", 3)
