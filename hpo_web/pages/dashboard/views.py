"""The live pages of one study."""

from django.http import Http404
from django.shortcuts import get_object_or_404

from hpo_web.analyses import scheduler
from hpo_web.pages.dashboard.explorer import StudyExplorer
from hpo_web.pages.dashboard.polling import TemplateAndContext, live_study_view
from hpo_web.pages.dashboard.study_dashboard import StudyDashboard
from hpo_web.pages.dashboard.trial_table import TrialTable, compare_parameters
from hpo_web.pages.figures import base, curves
from hpo_web.pages.request_parsing import parse_ids


@live_study_view
def show_overview(dashboard: StudyDashboard) -> TemplateAndContext:
    """Return the template and context of the Overview tab of `dashboard`."""
    scheduler.prestart_pool()
    return "dashboard/overview.html", {}


@live_study_view
def show_header(dashboard: StudyDashboard) -> TemplateAndContext:
    """Return the template and context of the header of `dashboard`, which pages that are not live poll."""
    return "dashboard/study_base.html", {}


@live_study_view
def show_model(dashboard: StudyDashboard) -> TemplateAndContext:
    """Return the template and context of the Model tab of `dashboard`, for a study on a table only."""
    if not dashboard.study.task:
        raise Http404
    return "dashboard/model.html", {}


@live_study_view
def show_explorer(dashboard: StudyDashboard) -> TemplateAndContext:
    """Return the template and context of the Explore tab of `dashboard`."""
    return "dashboard/explore.html", {"explorer": StudyExplorer(dashboard)}


@live_study_view
def show_overfitting(dashboard: StudyDashboard) -> TemplateAndContext:
    """Return the template and context of the Overfitting tab of `dashboard`."""
    return "dashboard/overfitting.html", {}


@live_study_view
def list_trials(dashboard: StudyDashboard) -> TemplateAndContext:
    """Return the template and context of the Trials tab of `dashboard`."""
    return "dashboard/trials.html", {"table": TrialTable(dashboard)}


@live_study_view
def compare_trials(dashboard: StudyDashboard) -> TemplateAndContext:
    """Return the template and context that compare the trials in the `trial` query of `dashboard`."""
    numbers = parse_ids(dashboard.query, "trial")
    trials = list(
        dashboard.study.trials.filter(number__in=numbers[: len(base.SERIES_COLORS)]).order_by("number")
    )
    scores_by_trial = [dict(zip(dashboard.objective_labels, trial.values, strict=False)) for trial in trials]
    score_rows = [
        (label, [scores.get(label) for scores in scores_by_trial]) for label in dashboard.objective_labels
    ]
    test_values = [trial.test_value for trial in trials]
    metric_names = sorted({name for trial in trials for name in trial.metrics})
    return "dashboard/compare_trials.html", {
        "tab": "study-trials",
        "trials": trials,
        "is_truncated": len(numbers) > len(base.SERIES_COLORS),
        "scores": [(label, row, list(zip(trials, row, strict=True))) for label, row in score_rows],
        "has_discarded": any(trial.state == "discarded" for trial in trials),
        "test_values": test_values if any(value is not None for value in test_values) else [],
        "metrics": [(name, [trial.metrics.get(name) for trial in trials]) for name in metric_names],
        "parameters": compare_parameters(dashboard, trials),
        "curves": curves.plot_trial_curves(trials, dashboard.metric_label, dashboard.step_label),
    }


@live_study_view
def show_trial(dashboard: StudyDashboard, number: int) -> TemplateAndContext:
    """Return the template and context of the page of trial `number` in `dashboard`."""
    trial = get_object_or_404(dashboard.study.trials, number=number)
    return "dashboard/trial.html", {
        "tab": "study-trials",
        "trial": trial,
        "values": list(zip(dashboard.objective_labels, trial.values, strict=False)),
        "curve": curves.plot_trial_curves([trial], dashboard.metric_label, dashboard.step_label),
    }
