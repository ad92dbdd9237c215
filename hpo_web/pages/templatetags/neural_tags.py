"""Template tags for the figures of the neural workflow."""

from typing import Any

import numpy as np
from django import template

from hpo_web.analyses import trial_columns
from hpo_web.pages.dashboard.study_dashboard import StudyDashboard
from hpo_web.pages.figures import network, pareto, uncertainty
from hpo_web.pages.figures.base import Figure
from hpo_web.studies.models import Study, Trial
from optimizer import InputError
from optimizer.neural.blueprint import build_blueprint
from optimizer.neural.space import resolve_settings
from optimizer.selection.pareto import find_pareto_front
from optimizer.workflows.task import Task

register = template.Library()


@register.simple_tag
def get_network_diagram(study: Study, trial: Trial) -> network.NetworkDiagram | None:
    """Return the diagram of the network of `trial` in `study`, or None if it cannot be built."""
    assert study.task
    task = Task.from_dict(study.task)
    try:
        return network.build_diagram(
            build_blueprint(task, resolve_settings(task, trial.params)), task.is_classification
        )
    except InputError:  # The network exceeds the parameter limit, which the trial's error reports.
        return None


@register.simple_tag
def plot_score_by_size(dashboard: StudyDashboard) -> Figure | None:
    """Plot score against parameter count for the study in `dashboard`.

    Returns:
        The figure, or None if the recommended trial is not among the points.
    """
    scores = dashboard.scores
    parameter_counts = trial_columns.load_metric_values(dashboard.study, "parameters")
    values = np.where(parameter_counts > 0, scores.eligible_values, np.nan)
    numbers = np.flatnonzero(np.isfinite(values))
    if dashboard.best_number is None or dashboard.best_number not in numbers:
        return None
    front = numbers[find_pareto_front(np.column_stack([parameter_counts, scores.sign * values])[numbers])]
    labels, directions = ["Parameters", dashboard.metric_label], ["minimize", scores.direction]
    figure = pareto.plot_pareto_front(
        parameter_counts, values, front, dashboard.best_number, labels, directions
    )
    figure["data"][-1]["name"] = "Recommended"
    figure["layout"]["xaxis"]["tickformat"] = "~s"
    return figure


@register.simple_tag
def get_uncertainty_figures(study: Study) -> dict[str, Any]:
    """Return the calibration figure of `study` and, for one or two features, its prediction figures."""
    if not study.task or not (uncertainty_report := (study.report or {}).get("uncertainty")):
        return {}
    is_classification = study.task["kind"] == "classification"
    figures = {
        "calibration": uncertainty.plot_calibration(
            **uncertainty_report["calibration"], is_classification=is_classification
        )
    }
    if not (grid := uncertainty_report["map"]):
        return figures
    if study.is_opened_by_link:  # A read-only link must not expose rows of the table.
        grid = grid | {"points": [[] for _ in grid["points"]], "truth": []}
    title, predictions = uncertainty.plot_predictions(grid, study.task["target"])
    return figures | {
        "title": title,
        "predictions": predictions,
        "uncertainty": uncertainty.plot_uncertainty(grid),
    }
