"""Every page and analysis renders for studies with degenerate or extreme results."""

import pytest

from hpo_web.studies.services import ask_tell, lifecycle
from hpo_web.studies.transaction import LeaseOwner, lock_study

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.filterwarnings("error::RuntimeWarning")]
SPACE = {
    "x": {"type": "int", "low": 1, "high": 100, "log": True},
    "only": {"type": "categorical", "choices": [None]},
    "unused": {"type": "float", "low": 0, "high": 1, "when": {"x": {"min": 99}}},
}
PAGES = [
    *("?scale=log", "?along=wall", "?along=compute", "overfitting/", "explore/", "explore/?x=unused&y=only"),
    *("trials/?min:p:unused=0.5&sort=p:only&max:p:x=-1", "trials/0/", "trials/compare/?trial=0&trial=1"),
]


def assert_pages_render(get_page, study):
    for path in PAGES:
        text = get_page(study, path, analyzed=True).text
        assert "The analysis failed" not in text
        assert not {"nan", "inf", "None"} & set(text.replace(".", " ").split())
    assert get_page(study, "report.html").figures["convergence"]
    assert get_page(None, f"studies/compare/?study={study.pk}&along=compute").rows == [study.pk]


@pytest.mark.parametrize(
    ("make_outcome", "settings"),
    [
        pytest.param(lambda x: {"value": 0, "test_value": 0, "seconds": 0}, {}, id="all zero"),
        pytest.param(
            lambda x: {"value": 10.0 ** (24 * x - 150), "test_value": -1e149}, {}, id="extreme range"
        ),
        pytest.param(
            lambda x: {"value": x, "discarded": True}, {"direction": "maximize"}, id="all discarded"
        ),
        pytest.param(
            lambda x: {"value": x, "metrics": {"size": 9}}, {"limits": {"size": 1}}, id="over a limit"
        ),
        pytest.param(lambda x: {"value": x, "test_value": 1 if x == 7 else None}, {}, id="one test score"),
        pytest.param(lambda x: {"value": [1, -x, 0]}, {"direction": ["maximize"] * 3}, id="three objectives"),
    ],
)
def test_pages_render_with_degenerate_results(create_study_with_results, get_page, make_outcome, settings):
    results = [{"params": {"x": x, "only": None}} | make_outcome(x) for x in range(1, 13)]
    assert_pages_render(get_page, create_study_with_results(results, space=SPACE, **settings))


def test_pages_render_with_only_running_cancelled_or_excluded_trials(
    create_study_with_results, add_results, get_page
):
    study = create_study_with_results(space=SPACE, method="random")
    ask_tell.ask(study, LeaseOwner("laptop", 60))
    assert_pages_render(get_page, study)
    add_results(study, [{"params": {"x": 98, "only": None}, "value": 1, "test_value": 1}])
    with lock_study(study.pk) as transaction:
        transaction.update_trial(study.trials.get(number=1), excluded="Measurement error", cost=None)
    lifecycle.stop_study(study.pk)
    assert_pages_render(get_page, study)
    assert "No trial can be recommended" in get_page(study).text
