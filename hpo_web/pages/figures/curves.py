"""Learning curve figures."""

from collections.abc import Sequence

import numpy as np

from hpo_web.pages.figures import base
from hpo_web.pages.figures.base import (
    Figure,
    create_axis,
    create_figure,
    create_line,
    create_trial_markers,
    join_segments,
)
from hpo_web.pages.figures.convergence import Y_HOVER_TEMPLATE
from hpo_web.studies.models import Trial
from optimizer.analysis.convergence import select_evenly_spaced, useful_axis

MAX_POINTS_PER_STUDY_CURVE = 60
MAX_POINTS_PER_TRIAL_CURVE = 1_000


def _sample_curve(trial: Trial, max_points: int) -> np.ndarray:
    """Return at most `max_points` points of the trial's curve, as a row of steps and a row of scores."""
    points = [point for point in trial.curve if point[1] is not None]
    return np.array([points[index] for index in select_evenly_spaced(len(points), max_points)], dtype=float).T


def has_curve(trial: Trial) -> bool:
    """Return whether `trial` has at least one intermediate value."""
    return any(value is not None for _, value in trial.curve)


def plot_trial_curves(trials: Sequence[Trial], metric: str, step_label: str) -> Figure | None:
    """Plot the learning curve of each of `trials` in its own color, or return None if none has a curve.

    `step_label` and `metric` are the titles of the x and y axes.
    """
    traces: list[base.Trace] = [
        create_line(str(trial), *_sample_curve(trial, MAX_POINTS_PER_TRIAL_CURVE), color=color)
        | {"mode": "lines+markers", "marker": {"size": 6 if len(trial.curve) < 30 else 3}, "hoverinfo": "x+y"}
        for trial, color in zip(trials, base.SERIES_COLORS, strict=False)
        if has_curve(trial)
    ]
    if not traces:
        return None
    step_ticks = base.create_integer_ticks(max(trace["x"][-1] for trace in traces))
    return create_figure(
        traces,
        create_axis(step_label, showgrid=False, **step_ticks),
        create_axis(metric),
        showlegend=len(trials) > 1,
    )


def plot_study_curves(
    trials: Sequence[Trial], metric: str, step_label: str, direction: str, best_number: int | None
) -> Figure:
    """Plot learning curves, styled by trial state.

    Args:
        trials: The trials to plot, which must all have a curve.
        metric: The title of the y axis.
        step_label: The title of the x axis.
        direction: "minimize" or "maximize".
        best_number: The number of the recommended trial, if there is one.
    """
    curves = {trial.number: _sample_curve(trial, MAX_POINTS_PER_STUDY_CURVE) for trial in trials}

    def create_curves(name: str, numbers: list[int], **style: object) -> base.Trace:
        x, y = (join_segments([curves[number][row].tolist() for number in numbers]) for row in (0, 1))
        return create_line(name, x, y, **style)

    def get_trial_numbers(state: str) -> list[int]:
        return [trial.number for trial in trials if trial.state == state]

    def create_end_markers(name: str, numbers: list[int], **marker: object) -> base.Trace:
        x, y = ([curves[number][row, -1] for number in numbers] for row in (0, 1))
        return create_trial_markers(name, x, y, numbers, Y_HOVER_TEMPLATE, **marker)

    traces = [
        create_curves("Discarded", get_trial_numbers("discarded"), color=base.FAINT, width=1)
        | {"showlegend": False},
        create_curves("Complete", get_trial_numbers("complete"), width=1) | {"opacity": 0.45},
        create_curves("Running", get_trial_numbers("running"), color=base.TEST_COLOR),
        create_curves(
            "Recommended",
            [best_number] if best_number is not None and best_number in curves else [],
            color=base.TEXT,
            width=2.5,
        ),
        create_end_markers(
            "Discarded here", get_trial_numbers("discarded"), symbol="x", color=base.WARNING, opacity=0.9
        ),
        create_end_markers("Complete", get_trial_numbers("complete"), size=5) | {"showlegend": False},
    ]
    y_range = useful_axis(np.concatenate([curve[1] for curve in curves.values()]), direction)
    step_ticks = base.create_integer_ticks(max(curve[0, -1] for curve in curves.values()))
    y_settings = {"range": [y_range.low, y_range.high]} if y_range else {}
    return create_figure(
        traces, create_axis(step_label, showgrid=False, **step_ticks), create_axis(metric, **y_settings)
    )
