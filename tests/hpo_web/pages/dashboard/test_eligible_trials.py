"""The library, the API and the pages agree on which trials are eligible, and on their values."""

import base64
import random
from statistics import fmean

import numpy as np
import pytest

from hpo_web.analyses import trial_columns
from hpo_web.pages.dashboard import study_list
from hpo_web.pages.dashboard.explorer import StudyExplorer
from hpo_web.pages.dashboard.study_dashboard import StudyDashboard
from hpo_web.studies.reader import StudyReader
from hpo_web.studies.services import trial_actions
from optimizer import Optimizer
from optimizer.analysis.findings import Findings
from optimizer.selection.eligibility import rank_trials

SPACE = {"x": {"type": "int", "low": 0, "high": 99}}


def generate_results(rng):
    """Generate results with few distinct scores and configurations, so ties and reruns are common."""
    configuration_count = rng.choice([2, 6, 20])
    return [
        {
            "params": {"x": rng.randrange(configuration_count)},
            "value": [rng.randrange(8) / 10, rng.randrange(8) / 10],
            "metrics": {"memory": 2 if rng.random() < 0.1 else 0},
        }
        | rng.choices([{}, {"error": "Out of memory"}, {"discarded": True}], [7, 2, 1])[0]
        for _ in range(rng.randint(1, 20))
    ]


def get_y_values(trace):
    y = trace["y"]
    return (
        np.frombuffer(base64.b64decode(y["bdata"]), y["dtype"]).tolist() if isinstance(y, dict) else list(y)
    )


def assert_consumers_agree(study, api):
    directions = [objective["direction"] for objective in study.objectives]
    optimizer = Optimizer(study.space.build_space(), "random", directions)
    optimizer.record(StudyReader(study).read_changes((-1, -1))[0])
    history, best = optimizer.history, optimizer.best
    eligible = history.get_eligible_trials()
    values = dict(zip(eligible.numbers.tolist(), (eligible.costs * history.signs).tolist(), strict=True))
    for number, mean_values in values.items():
        runs = study.trials.filter(key=history.get_trial(number).key, state="complete", excluded="")
        assert number == min(run.number for run in runs)
        assert all(run.metrics["memory"] <= 1 for run in runs)
        assert mean_values == pytest.approx([fmean(run.values[index] for run in runs) for index in (0, 1)])

    page_values = trial_columns.load_trial_scores(study).eligible_values
    assert {number: page_values[number] for number in np.flatnonzero(np.isfinite(page_values))} == {
        number: mean_values[0] for number, mean_values in values.items()
    }
    ensemble_numbers = [trial.number for trial in rank_trials(optimizer.trials, history.signs[0])]
    assert sorted(ensemble_numbers) == list(values)
    api_best, convergence, front = (
        api.get(f"/api/v1/studies/{study.pk}/{route}").json() for route in ("best", "convergence", "pareto")
    )
    expected_front = [(trial.number, list(trial.values)) for trial in optimizer.pareto_front]
    assert [(trial["number"], trial["values"]) for trial in front] == expected_front
    assert all(values[number] == mean_values for number, mean_values in expected_front)
    assert all(step["value"] == values[step["number"]][0] for step in convergence)
    dashboard = StudyDashboard(study)
    if best is None:
        assert (values, convergence, dashboard.best) == ({}, [], None)
        return

    no_scores = np.full(len(history), np.nan)
    recommendation = Findings(history, no_scores, no_scores).recommendation
    assert {
        (api_best["number"], api_best["value"]),
        (convergence[-1]["number"], convergence[-1]["value"]),
        (recommendation.number, recommendation.value),
        (dashboard.best_number, dashboard.best.value),
        (ensemble_numbers[0], study_list.summarize_study(study).best_value),
    } == {(best.number, best.value)}
    assert api_best["rule"] == recommendation.rule
    assert front[0]["value"] == best.value
    step_line = next(
        trace for trace in dashboard.convergence_figure["data"] if trace["name"] == "Best so far"
    )
    assert get_y_values(step_line)[:-1] == pytest.approx([step["value"] for step in convergence])
    assert StudyExplorer(dashboard).pareto_front.sample_points == [
        (number, *mean_values) for number, mean_values in expected_front
    ]


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_library_api_and_pages_agree_on_random_studies(create_study_with_results, api, direction):
    rng = random.Random(direction)
    for _ in range(30):
        study = create_study_with_results(
            generate_results(rng),
            space=SPACE,
            direction=[direction, "minimize"],
            objectives=["latency"],
            limits={"memory": 1},
        )
        for trial in study.trials.filter(value__isnull=False).order_by("number"):
            if rng.random() < 0.1:
                trial_actions.exclude_trial(study, trial.number, "A measurement error")
        study.refresh_from_db()
        assert_consumers_agree(study, api)


def test_convergence_uses_mean_of_repeated_configuration(create_study_with_results, api):
    results = [{"params": {"x": x}, "value": value} for x, value in [(0, 5), (1, 1), (2, 3), (1, 7)]]
    study = create_study_with_results(results, space=SPACE)
    steps = api.get(f"/api/v1/studies/{study.pk}/convergence").json()
    assert [(step["number"], step["value"]) for step in steps] == [(0, 5), (1, 4), (2, 3)]
    assert [trial["number"] for trial in api.get(f"/api/v1/studies/{study.pk}/pareto").json()] == [2]


def test_trial_comparison_marks_discarded_score(create_study_with_results, get_page):
    results = [{"params": {"x": 0}, "value": 0.5}, {"params": {"x": 1}, "value": 0.25, "discarded": True}]
    page = get_page(create_study_with_results(results, space=SPACE), "trials/compare/?trial=0&trial=1")
    assert "(0.25" in page.text
    assert "(0.5" not in page.text
    assert "cannot be compared with final scores" in page.text
