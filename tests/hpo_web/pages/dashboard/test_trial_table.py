"""Paging, sorting, filtering and comparison in the trial table."""

import pytest

from tests.support.results import make_conditional_results

pytestmark = pytest.mark.django_db(transaction=True)


def test_trials_are_paged_sorted_and_filtered(create_study_with_results, get_page):
    results = make_conditional_results(70)
    study = create_study_with_results([*results, results[0] | {"value": -1, "discarded": True}])
    assert get_page(study, "trials/").rows == list(range(70, 20, -1))
    assert get_page(study, "trials/?page=2").rows == list(range(20, -1, -1))
    ranked = sorted(range(70), key=lambda number: results[number]["value"])
    assert get_page(study, "trials/?sort=value").rows == ranked[:50]

    params = [result["params"] for result in results]
    expected = [n for n in range(70) if params[n]["model"] == "svm" and params[n]["rate"] <= 0.01]
    page = get_page(study, "trials/?is:p:model=0&max:p:rate=0.01&sort=-p:C&state=complete")
    assert page.rows == sorted(expected, key=lambda number: -params[number]["C"])
    assert f"{len(expected)} of 71 trials" in page.text
    assert len(page.figures["parallel"]["layout"]["shapes"]) == 2
    lines = [trace for name, trace in page.get_traces("parallel").items() if name and name != "Filtered out"]
    assert sum(trace["x"].count(None) for trace in lines) == len(expected)


@pytest.mark.parametrize(
    "query",
    [
        "sort=test_value",
        "sort=test&max:test=0",
        "min:value=abc&page=x",
        "max:value=nan&is:p:model=9&state=%00",
    ],
)
def test_test_score_and_invalid_parameters_do_not_sort_or_filter(create_study_with_results, get_page, query):
    study = create_study_with_results(make_conditional_results(5))
    assert get_page(study, f"trials/?{query}").rows == [4, 3, 2, 1, 0]


def test_filter_distinguishes_choices_that_compare_equal(create_study_with_results, get_page):
    choices = [None, "None", 0, False, ""]
    results = [{"params": {"items": choice}, "value": 1} for choice in choices]
    study = create_study_with_results(results, space={"items": {"type": "categorical", "choices": choices}})
    rows_by_choice = [get_page(study, f"trials/?is:p:items={index}").rows for index in range(5)]
    assert rows_by_choice == [[0], [1], [2], [3], [4]]
    assert "Hyperparameters itemsfalse" in get_page(study, "trials/3/").text


def test_trial_comparison_lists_hyperparameters_and_dims_equal_ones(create_study_with_results, get_page):
    shared_params = {"rate": 0.5, "dropout": 0.25}
    branch_params = [{"model": "svm", "C": 7}, {"model": "mlp", "layers": 3}]
    study = create_study_with_results(
        [{"params": shared_params | params, "value": 1} for params in branch_params]
    )
    page = get_page(study, f"trials/compare/?trial=1&trial=0&trial=x&trial={'9' * 30}")
    assert "modelsvmmlprate0.50.5C7–layers–3" in page.text
    assert '<tr class="muted"><th scope="row">rate' in page.html
    assert "Nothing to compare" in get_page(study, "trials/compare/").text
