"""The Pareto front figure for two objectives."""

import numpy as np

from hpo_web.pages.figures import base
from hpo_web.pages.figures.base import Figure, create_axis, create_figure, create_line, create_trial_markers
from hpo_web.pages.figures.convergence import Y_HOVER_TEMPLATE
from optimizer.analysis.convergence import select_evenly_spaced, thin

MAX_FRONT_POINTS = 300
MIN_RATIO_FOR_LOG_SCALE = 100  # Durations and sizes often span more than this factor.


def _create_objective_axis(label: str, direction: str, values: np.ndarray) -> dict[str, object]:
    low, high = np.nanmin(values), np.nanmax(values)
    needs_log_scale = low > 0 and high > MIN_RATIO_FOR_LOG_SCALE * low
    title = f"{label[:38]}, {'higher' if direction == 'maximize' else 'lower'} is better"
    return create_axis(title, **(base.create_log_scale(low, high) if needs_log_scale else {}))


def plot_pareto_front(
    x: np.ndarray,
    y: np.ndarray,
    front: np.ndarray,
    selected_number: int,
    labels: list[str],
    directions: list[str],
) -> Figure:
    """Plot trials by two objectives, with their Pareto front.

    Args:
        x: The first objective's values, indexed by trial number.
        y: The second objective's values, indexed by trial number.
        front: The numbers of the Pareto-optimal trials, from the best in x to the best in y.
        selected_number: The number of the trial to highlight.
        labels: The titles of the x and y axes.
        directions: "minimize" or "maximize", for x and then for y.
    """
    x_label, y_label = map(base.format_label, labels)
    hover = f"{x_label} %{{x:{base.SCORE_FORMAT}}}<br>{y_label} {Y_HOVER_TEMPLATE}"
    dominated_y = y.copy()
    dominated_y[front] = np.nan
    dominated = thin(x, dominated_y, directions[1], base.MAX_POINTS)
    front = front[select_evenly_spaced(len(front), MAX_FRONT_POINTS)]
    traces = [
        create_trial_markers(
            "Other trials", x[dominated], y[dominated], dominated, hover, color=base.FAINT, opacity=0.8
        ),
        create_line("", x[front], y[front], shape="hv", width=1.5) | {"showlegend": False},
        create_trial_markers("Pareto front", x[front], y[front], front, hover, opacity=1, size=8),
        base.create_highlight_marker(
            "Selected", x[selected_number], y[selected_number], selected_number, hover
        ),
    ]
    return create_figure(
        traces,
        _create_objective_axis(labels[0], directions[0], x),
        _create_objective_axis(labels[1], directions[1], y),
    )
