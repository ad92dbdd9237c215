"""The content of a study's pages, through Django's test client."""

import gzip
import json
from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from hpo_web.accounts.models import User
from hpo_web.compute.messages import TrialOutcome
from hpo_web.core.formatting import format_number
from hpo_web.datasets.models import Dataset
from hpo_web.execution.models import Worker
from hpo_web.pages.figures.importance import plot_importance
from hpo_web.studies.services import ask_tell, lifecycle
from hpo_web.studies.transaction import MAX_LEASE_EXPIRIES, LeaseOwner, lock_study
from tests.support.results import make_conditional_results
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import make_customers, to_csv_bytes

pytestmark = pytest.mark.django_db(transaction=True)
LINE_SPACE = {"x": {"type": "float", "low": 0, "high": 100}}


def make_results(*values):
    return [{"params": {"x": index}, "value": value} for index, value in enumerate(values)]


@pytest.mark.parametrize("sign", [1, -1])
def test_convergence_shows_trials_best_so_far_and_clipped_outliers(create_study_with_results, get_page, sign):
    values = [sign * value for value in (5, 3, 4, 1e9, 2, 6, 2.5)]
    results = [*make_results(*values, None), {"params": {"x": 50}, "value": 0, "discarded": True}]
    page = get_page(
        create_study_with_results(results, space=LINE_SPACE, direction="minimize" if sign > 0 else "maximize")
    )
    traces = page.get_traces("convergence")
    assert traces["Complete"]["customdata"] == [0, 1, 2, 4, 5, 6]
    assert traces["Best so far"]["x"] == [0, 1, 4, 8]
    assert traces["Best so far"]["y"] == [sign * value for value in (5, 3, 2, 2)]
    assert traces["Recommended"]["customdata"] == [4]
    low, high = page.figures["convergence"]["layout"]["yaxis"]["range"]
    assert high - low < 5
    assert traces["Off the scale"]["customdata"] == [3]
    assert low < traces["Off the scale"]["y"][0] < high
    assert [traces[name]["customdata"] for name in ("Failed", "Discarded")] == [[7], [8]]
    assert traces["Failed"]["yaxis"] == traces["Discarded"]["yaxis"] == "y2"


def test_convergence_supports_compute_time_and_log_scale(create_study_with_results, get_page):
    study = create_study_with_results(
        [result | {"seconds": 10} for result in make_results(100, 1, 0.001)], space=LINE_SPACE
    )
    page = get_page(study, "?along=compute&scale=log")
    assert page.get_traces("convergence")["Complete"]["x"] == [10, 20, 30]
    assert page.figures["convergence"]["layout"]["yaxis"]["type"] == "log"


def test_recommendation_states_tie_breaking_rule(create_study_with_results, get_page):
    text = get_page(create_study_with_results(make_results(2, *[1] * 9), space=LINE_SPACE)).text
    assert "Recommended: trial 1 9 trials tie for the best score; this is the earliest" in text


def test_repeated_configuration_is_recommended_by_mean(create_study_with_results, get_page):
    results = [
        {"params": {"x": x}, "value": value} for x, value in [(1, 0), (2, 1), (1, 5), (2, 2), (2, None)]
    ]
    text = get_page(create_study_with_results(results, space=LINE_SPACE)).text
    assert "Best score 1.5" in text
    assert "Recommended: trial 1 It has the best mean score, over 2 runs." in text


def test_lost_trial_is_not_shown_as_failed(create_study_with_results, get_page):
    study = create_study_with_results(make_results(1), space=LINE_SPACE, method="random")
    for _ in range(MAX_LEASE_EXPIRIES):
        study.refresh_from_db()
        trial = ask_tell.ask(study, LeaseOwner("laptop", 60))
        with lock_study(study.pk) as transaction:
            transaction.requeue_trial(trial, lease_expired=True)
        assert "Trial 1 lost" in get_page(study, "trials/1/").text
        assert get_page(study, "trials/?state=lost").rows == [1]
    assert "Error" not in get_page(study, "trials/1/").text
    assert {"Lost", "Failed"} & set(get_page(study).get_traces("convergence")) == {"Lost"}


def test_status_shows_what_study_is_waiting_for(owner, create_study_with_results, get_page):
    study = create_study(owner, workflow="quadratic", trials=5)
    assert "Waiting for a worker: none is running" in get_page(study).text
    Worker.record_heartbeat("one", 1, [study.queue])
    assert "Waiting for a worker to start the next task" in get_page(study).text
    other_study = create_study(owner, workflow="quadratic", trials=5)
    with lock_study(other_study.pk) as transaction:
        transaction.start_queued_trial(LeaseOwner("one/0", 60))
    assert "all are busy with other studies" in get_page(study).text
    assert "Running 1 trial." in get_page(other_study).text
    Worker.objects.update(last_heartbeat_at=timezone.now() - timedelta(hours=1))
    assert "none is running" in get_page(other_study).text
    assert "to ask for the next trial" in get_page(create_study_with_results()).text


def test_study_with_only_failures_shows_cause(owner, get_page):
    study = run_until_idle(create_study(owner, workflow="broken", trials=30, method="random"))
    text = get_page(study).text
    assert "10 consecutive trials failed" in text
    assert "No trial has succeeded" in text
    assert "Traceback" in get_page(study, "trials/3/").text


def test_title_shows_progress(create_study_with_results, get_page):
    study = create_study_with_results(make_results(1, 2), space=LINE_SPACE, trials=8)
    assert "<title>25% · Study" in get_page(study).html
    lifecycle.stop_study(study.pk)
    assert "<title>Finished · Study" in get_page(study).html


def test_controls_redirect_only_within_study(create_study_with_results, owner_client, get_page):
    study = create_study_with_results()
    page_url = f"{study.get_absolute_url()}explore/"
    assert owner_client.post(f"/studies/{study.pk}/control/pause/", {"next": page_url}).url == page_url
    assert "Resume" in get_page(study).text
    response = owner_client.post(f"/studies/{study.pk}/control/resume/", {"next": "/datasets/"})
    assert response.url == study.get_absolute_url()


def test_analyses_are_summarized_and_plots_use_only_active_trials(create_study_with_results, get_page):
    results = make_conditional_results(80)
    svm_results = [result for result in results if result["params"]["model"] == "svm"]
    study = create_study_with_results([result for result in results if result not in svm_results[5:]])
    page = get_page(study, analyzed=True)
    assert "“rate” matters most" in page.text
    assert page.figures["importance"]["layout"]["yaxis"]["ticktext"][0] == "rate"
    assert "The evidence is weaker here" in get_page(study, "overfitting/", analyzed=True).text

    page = get_page(study, "explore/?x=C&y=rate", analyzed=True)
    assert f"active in 5 of {study.complete} trials" in page.text
    assert [len(trace["x"]) for trace in page.figures["contour"]["data"]] == [
        5,
        1,
    ]  # Only markers, no surface.
    page = get_page(study, "explore/?x=rate&y=dropout", analyzed=True)
    assert page.figures["contour"]["data"][0]["type"] == "contour"
    assert {"Mean", "Epistemic uncertainty", "With aleatoric noise", "Expected improvement"} <= set(
        page.get_traces("slice")
    )


def test_importance_without_signal_shows_message_and_no_bars(create_study_with_results, get_page):
    page = get_page(
        create_study_with_results([result | {"value": 1} for result in make_conditional_results(12)]),
        analyzed=True,
    )
    assert "No hyperparameter shows an effect yet" in page.text
    assert [set(trace["x"]) for trace in page.figures["importance"]["data"]] == [{0}]


def test_learning_curves_show_discarded_trials_and_savings(create_study_with_results, get_page):
    study = create_study_with_results(space=LINE_SPACE, method="random", max_steps=10)
    for last_step in (10, 2):
        trial = ask_tell.ask(study, LeaseOwner("laptop", 60))
        curve = [[step, None if step == 1 else 1 / step] for step in range(1, last_step + 1)]
        with lock_study(study.pk) as transaction:
            transaction.finish_trial(
                trial,
                TrialOutcome((1 / last_step,), discarded=last_step < 10, seconds=last_step),
                curve=curve,
            )
    page = get_page(study, "explore/")
    assert "after 20% of their steps. That saved 40% of all steps: about 8.0 s" in page.text
    assert page.get_traces("curves")["Discarded here"]["x"] == [2]
    assert page.get_traces("timeline")["Discarded"]["customdata"] == [1]


def test_pareto_trial_can_be_selected_and_downloaded(create_study_with_results, get_page, owner_client):
    results = make_results([0.9, 50], [0.8, 10], [0.7, 20], [0.5, 1], [0.8, 11])
    study = create_study_with_results(
        results, space=LINE_SPACE, direction=["maximize", "minimize"], objectives=["size"]
    )
    assert get_page(study, "explore/").get_traces("pareto")["Pareto front"]["customdata"] == [3, 1, 0]
    assert "Selected: trial 0" in get_page(study, "explore/?pick=99").text
    assert "Selected: trial 1 value 0.8; size 10." in get_page(study, "explore/?pick=1").text
    configuration = json.loads(owner_client.get(f"/studies/{study.pk}/trials/1.json").text)
    assert (configuration["params"], configuration["values"]) == ({"x": 1}, {"value": 0.8, "size": 10})


@pytest.mark.parametrize(
    ("target", "error_figure_title"), [("churn", "Confusion matrix"), ("tenure", "Residuals")]
)
def test_final_model_is_shown_and_predicts(owner, owner_client, get_page, target, error_figure_title):
    owner_client.post(
        "/datasets/new/", {"file": ContentFile(to_csv_bytes(make_customers()), "customers.csv")}
    )
    study = create_study(owner, dataset=Dataset.objects.get().pk, target=target, workflow="linear", trials=3)
    assert "When the search ends" in get_page(study, "model/").text
    study = run_until_idle(study)
    page = get_page(study, "model/")
    for expected in (
        "Untuned baseline",
        "Best single model",
        "Ensemble",
        "90% interval",
        "scikit-learn",
        error_figure_title,
    ):
        assert expected in page.text
    assert page.figures["mistakes"]["data"]
    overview = get_page(study, analyzed=True)
    assert overview.get_traces("convergence")["Baseline"]["y"][0] == study.trials.get(number=0).value
    findings = overview.text.partition("Convergence")[0]
    assert study.report["verdict"] in findings
    assert f"Final model, on test {format_number(study.report['test']['value'])}"[:-1] in findings
    assert overview.text.count("the defaults") == 1
    assert overview.text.count("Download best configuration") == 1

    url = f"/studies/{study.pk}/predict/"
    response = owner_client.post(
        url, {"file": ContentFile(to_csv_bytes(make_customers(20, seed=1)), "new.csv")}
    )
    assert response.getvalue().count(b"\n") == 21
    error_response = owner_client.post(
        url, {"file": ContentFile(b"a,b\n1,2\n3,4\n", "other.csv")}, follow=True
    )
    assert "No predictions were made" in error_response.text


def test_other_user_cannot_read_study(create_study_with_results):
    study, other_client = (
        create_study_with_results(make_results(1), space=LINE_SPACE, name="Secret"),
        Client(),
    )
    other_client.force_login(User.objects.create(username="stranger"))
    paths = [
        "",
        "header/",
        "explore/",
        "overfitting/",
        "trials/",
        "trials/0/",
        "trials/0.json",
        "report.html",
    ]
    for path in [*paths, "trials/compare/?trial=0", "best.json", "trials.csv"]:
        assert other_client.get(study.get_absolute_url() + path).status_code == 404
    for url in ("/", f"/studies/compare/?study={study.pk}"):
        assert "Secret" not in other_client.get(url).text


def test_close_scores_are_shown_with_enough_digits(create_study_with_results, get_page):
    results = [{"params": {"x": x}, "value": 0.412341 + x * 2e-6} for x in (0, 1)]
    study = create_study_with_results(results, space={"x": {"type": "float", "low": 0, "high": 1}})
    for path in ("trials/", "trials/compare/?trial=0&trial=1"):
        text = get_page(study, path).text
        assert "0.412341" in text
        assert "0.412343" in text


def test_plotly_is_served_compressed_and_immutable(client):
    compressed = client.get(reverse("plotly"), headers={"Accept-Encoding": "gzip"})
    assert "immutable" in compressed.headers["Cache-Control"]
    assert gzip.decompress(compressed.content) == client.get(reverse("plotly")).content


@pytest.mark.parametrize(("near_low", "trace_count"), [(0, 1), (0.2, 2)])
def test_importance_omits_negligible_hyperparameters_and_uncertain_local_effects(near_low, trace_count):
    zero_row = dict.fromkeys(("importance", "low", "high", "near", "near_low", "near_high", "active"), 0)
    top_row = zero_row | {"name": "a", "importance": 1, "near": 1, "near_low": near_low}
    rows = [top_row, *(zero_row | {"name": name} for name in "bcdefghij")]
    traces = plot_importance({"signal": True, "parameters": rows})["data"]
    assert [len(trace["x"]) for trace in traces] == [5] * trace_count


def test_best_so_far_includes_retries_and_averages_reruns(create_study_with_results, get_page):
    runs = [(0, 5), (1, float("nan")), (1, 3), (0, 2)]
    results = [{"params": {"x": x}, "value": value} for x, value in runs]
    study = create_study_with_results(results, space={"x": {"type": "float", "low": 0, "high": 1}})
    assert get_page(study).get_traces("convergence")["Best so far"]["y"] == [3.5, 3, 3]
