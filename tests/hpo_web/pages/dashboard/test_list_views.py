"""Searching, filtering and comparison in the study list."""

import pytest

from hpo_web.studies.transaction import lock_study
from tests.support.results import make_conditional_results

pytestmark = pytest.mark.django_db(transaction=True)


def test_list_is_searchable_and_shows_best_values(create_study_with_results, add_results, get_page):
    assert "No studies yet" in get_page(None).text
    result = make_conditional_results(1)[0]
    wide_study = create_study_with_results([result | {"value": 0.123456}], name="Wide net")
    deep_study = create_study_with_results(name="Deep net")
    assert get_page(None).rows == [deep_study.pk, wide_study.pk]
    page = get_page(None, "?q=NET+wide")
    assert page.rows == [wide_study.pk]
    assert "0.1235" in page.text
    assert 'class="sparkline"' in page.html
    add_results(wide_study, [make_conditional_results(2)[1] | {"value": 0.05}])
    assert "0.05" in get_page(None).text
    assert "No study matches" in get_page(None, "?q=%00narrow").text


def test_list_filters_by_tag_notes_and_archived(create_study_with_results, get_page):
    studies = plain, tagged, archived = [create_study_with_results() for _ in range(3)]
    changes = [
        {"notes": "Ärger with the GPU"},
        {"tags": ["Größe", "a&b"]},
        {"tags": ["a&b"], "archived": True},
    ]
    for study, fields in zip(studies, changes, strict=True):
        with lock_study(study.pk) as transaction:
            transaction.update_study(**fields)
    assert get_page(None).rows == [tagged.pk, plain.pk]
    assert get_page(None, "?q=ärger").rows == [plain.pk]
    assert get_page(None, "?q=GRÖSSE").rows == get_page(None, "?tag=a%26b").rows == [tagged.pk]
    assert get_page(None, "?archived=on").rows == [archived.pk]


def test_study_comparison_plots_best_so_far(create_study_with_results, get_page):
    studies = [create_study_with_results(make_conditional_results(9, seed)) for seed in (1, 2)]
    studies.append(create_study_with_results(direction="maximize"))
    query = "&".join(f"study={study.pk}" for study in studies)
    page = get_page(None, f"studies/compare/?{query}")
    best_values = [min(result["value"] for result in make_conditional_results(9, seed)) for seed in (1, 2)]
    assert [trace["y"][-1] for trace in page.figures["overlay"]["data"]] == best_values
    assert "cannot be ranked" in page.text
    assert "Nothing to compare" in get_page(None, "studies/compare/").text
