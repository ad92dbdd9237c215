"""Convergence figures: scores against trial number or time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpo_web.analyses.trial_columns import TrialScores
from hpo_web.pages.figures import base
from hpo_web.pages.figures.base import (
    Figure,
    Trace,
    create_axis,
    create_figure,
    create_line,
    create_trial_markers,
)
from optimizer.analysis.convergence import improvements, select_evenly_spaced, thin, useful_axis

X_AXIS_LABELS = {"trial": "Trial", "wall": "Wall time", "compute": "Compute time"}
MAX_TRIAL_MARKERS = 1_500  # SVG redraws this many markers without visible lag.
MAX_SPECIAL_MARKERS = 200
MAX_INCUMBENTS = 500
Y_HOVER_TEMPLATE = f"%{{y:{base.SCORE_FORMAT}}}"
UNSCORED_STYLES = (
    ("discarded", "circle-open", base.MUTED),
    ("failed", "x", base.DANGER),
    ("lost", "diamond-open", base.WARNING),
    ("excluded", "square-open", base.WARNING),
)
TIME_UNITS = ((2 * 3600, 3600, "h"), (300, 60, "min"), (0, 1, "s"))  # minimum seconds, unit seconds, name


def _compute_x_values(scores: TrialScores, x_axis: str) -> np.ndarray:
    """Return each trial's x coordinate. On a time axis it is NaN for a trial that has not ended."""
    if x_axis == "trial":
        return np.arange(len(scores.value), dtype=float)
    if x_axis == "wall":
        return scores.elapsed
    order, cumulative_seconds = np.argsort(scores.elapsed, kind="stable"), np.empty(len(scores.value))
    cumulative_seconds[order] = np.nancumsum(scores.seconds[order])
    return np.where(np.isfinite(scores.elapsed), cumulative_seconds, np.nan)


def select_time_unit(max_seconds: float) -> tuple[int, str]:
    """Return the length in seconds and the name of the unit for a time axis that ends at `max_seconds`."""
    return next(
        (unit_size, name) for min_seconds, unit_size, name in TIME_UNITS if max(max_seconds, 0) >= min_seconds
    )


def _create_x_axis(x_axis: str, end: float) -> tuple[int, dict[str, Any]]:
    """Return the divisor that converts x coordinates to the axis's unit, and the axis."""
    if x_axis == "trial":
        span = max(end, 4)
        return 1, create_axis(
            "Trial", showgrid=False, range=[-0.02 * span, 1.02 * span], **base.create_integer_ticks(span)
        )
    unit_size, unit = select_time_unit(end)
    return unit_size, create_axis(f"{X_AXIS_LABELS[x_axis]} ({unit})", showgrid=False, rangemode="tozero")


def find_incumbents(scores: TrialScores, x: np.ndarray) -> np.ndarray:
    """Return the numbers of the trials in `scores` that improved on the best score, in the order of `x`."""
    order = np.argsort(x, kind="stable")
    incumbents = order[improvements(scores.eligible_values[order], scores.direction)]
    return incumbents[select_evenly_spaced(len(incumbents), MAX_INCUMBENTS)]


def create_step_line(name: str, x: np.ndarray, y: np.ndarray, end: float, **style: Any) -> Trace:
    """Create a step line through `x` and `y`, with its last value extended to x = `end`.

    `name` and `style` are as for `create_line`.
    """
    return create_line(name, np.r_[x, end] if len(x) else x, np.r_[y, y[-1:]], shape="hv", **style)


def _sample_trial_numbers(mask: np.ndarray) -> np.ndarray:
    numbers = np.flatnonzero(mask)
    return numbers[select_evenly_spaced(len(numbers), MAX_SPECIAL_MARKERS)]


def plot_convergence(
    scores: TrialScores,
    metric: str,
    x_axis: str,
    log_scale: bool,
    baseline_number: int | None,
    best_number: int | None,
) -> Figure:
    """Plot each trial's score, the best score so far, the baseline and the recommended trial.

    Args:
        scores: The study's trials.
        metric: The title of the y axis.
        x_axis: A key of `X_AXIS_LABELS`.
        log_scale: Whether the y axis is logarithmic.
        baseline_number: The number of the baseline trial, if there is one.
        best_number: The number of the recommended trial, if there is one.
    """
    x, values = _compute_x_values(scores, x_axis), scores.value
    is_complete = scores.has_display_state("complete")
    ended_x = x[~scores.has_display_state("running", "queued", "cancelled") & np.isfinite(x)]
    if not len(ended_x):
        return base.create_empty_figure("Results appear here as trials end.")
    unit_size, horizontal_axis = _create_x_axis(x_axis, ended_x.max())
    x, end = x / unit_size, ended_x.max() / unit_size
    baseline_value = (
        values[baseline_number] if baseline_number is not None and is_complete[baseline_number] else None
    )
    y_range = useful_axis(np.where(is_complete, values, np.nan), scores.direction, baseline_value)
    low, high = (y_range.low, y_range.high) if y_range else (0.0, 1.0)
    if best_number is not None:  # Its mean over reruns can lie outside the range of single scores.
        best_value = float(scores.eligible_values[best_number])
        low, high = min(low, best_value), max(high, best_value)
    vertical_axis = create_axis(metric, range=[low, high], visible=bool(y_range))
    if log_scale:
        low, high = values[is_complete].min(), values[is_complete].max()
        margin = high**0.05 / low**0.05
        low, high = low / margin, high * margin
        vertical_axis |= base.create_log_scale(low, high) | {"range": np.log10([low, high])}
    in_range = (values >= low) & (values <= high)
    visible_values = np.where(is_complete & in_range, values, np.nan)

    sampled = thin(
        x, np.log(visible_values) if log_scale else visible_values, scores.direction, MAX_TRIAL_MARKERS
    )
    outliers, incumbents = _sample_trial_numbers(is_complete & ~in_range), find_incumbents(scores, x)
    traces = [
        create_trial_markers("Complete", x[sampled], values[sampled], sampled, Y_HOVER_TEMPLATE),
        base.create_outlier_markers(x[outliers], values[outliers], outliers, low, high),
        create_step_line("Best so far", x[incumbents], scores.eligible_values[incumbents], end, width=2.5),
    ]
    if baseline_value is not None:
        baseline_y = float(np.clip(baseline_value, low, high))
        name = "Baseline"
        if baseline_y != baseline_value:
            name += f" ({base.format_label(float(baseline_value))}, off the scale)"
        x_range = horizontal_axis.get("range", [0, end])
        traces.append(
            create_line(name, x_range, [baseline_y, baseline_y], color=base.MUTED, dash="dash", width=1.5)
        )
    if best_number is not None:
        traces.append(
            base.create_highlight_marker(
                "Recommended", x[best_number], best_value, best_number, Y_HOVER_TEMPLATE
            )
        )
    figure = create_figure(traces, horizontal_axis, vertical_axis)
    _add_unscored_strip(figure, scores, x)
    return figure


def _add_unscored_strip(figure: Figure, scores: TrialScores, x: np.ndarray) -> None:
    """Add a strip, on the worse side of the y axis, for trials that ended without a final score.

    Discarded trials belong here, because their last intermediate value could be mistaken for the best score.
    """
    traces = []
    for display_state, symbol, color in UNSCORED_STYLES:
        if len(numbers := _sample_trial_numbers(scores.has_display_state(display_state))):
            name = display_state.capitalize()
            marker = {"symbol": symbol, "color": color, "opacity": 0.9}
            trace = create_trial_markers(
                name, x[numbers], np.zeros(len(numbers)), numbers, "%{text}", **marker
            )
            values = scores.value[numbers].tolist()
            hover_texts = [
                name if np.isnan(value) else f"{name} at {base.format_label(value)}" for value in values
            ]
            traces.append(trace | {"yaxis": "y2", "text": hover_texts})
    if not traces:
        return
    layout, is_strip_on_top = figure["layout"], scores.direction == "minimize"
    strip_domain, main_domain = ([0.93, 1], [0, 0.91]) if is_strip_on_top else ([0, 0.07], [0.09, 1])
    if not layout["yaxis"]["visible"]:
        strip_domain, is_strip_on_top, layout["height"] = [0, 1], False, 130
    figure["data"] += traces
    layout["yaxis"]["domain"] = main_domain
    layout["xaxis"]["anchor"] = "y" if is_strip_on_top else "y2"
    layout["yaxis2"] = create_axis(
        domain=strip_domain, range=[-1, 1], fixedrange=True, showgrid=False, showline=False
    )
    layout["yaxis2"] |= base.create_category_ticks(["no score"])
    background = {"type": "rect", "layer": "below", "fillcolor": "var(--surface-muted)", "line": {"width": 0}}
    layout["shapes"] = [background | {"xref": "paper", "yref": "y2", "x0": 0, "x1": 1, "y0": -1, "y1": 1}]


def plot_convergence_comparison(
    studies: Sequence[tuple[str, TrialScores]], metric: str, x_axis: str
) -> Figure:
    """Plot the best score so far of `studies`, each given as its name and its scores.

    `metric` is the title of the y axis, and `x_axis` is a key of `X_AXIS_LABELS`.
    """
    x_by_study = [_compute_x_values(scores, x_axis) for _, scores in studies]
    incumbents_by_study = [
        find_incumbents(scores, x) for (_, scores), x in zip(studies, x_by_study, strict=True)
    ]
    if not any(map(len, incumbents_by_study)):
        return base.create_empty_figure("None of these studies has a result yet.")
    unit_size, horizontal_axis = _create_x_axis(x_axis, np.nanmax(np.concatenate(x_by_study)))
    traces: list[Trace] = []
    for (name, scores), x, numbers, color in zip(
        studies, x_by_study, incumbents_by_study, base.SERIES_COLORS, strict=False
    ):
        if len(numbers):
            label = base.format_label(name, 40)
            y, end = scores.eligible_values[numbers], np.nanmax(x) / unit_size
            trace = create_step_line(label, x[numbers] / unit_size, y, end, color=color)
            hover = {"hoverinfo": "all", "hovertemplate": f"{label}<br>{Y_HOVER_TEMPLATE}<extra></extra>"}
            traces.append(trace | hover | {"mode": "lines+markers", "marker": {"size": 4}})
    vertical_axis = create_axis(f"Best {metric}" if metric else "Best score")
    if len({scores.direction for _, scores in studies}) == 1:
        direction = studies[0][1].direction
        y_range = useful_axis(np.concatenate([trace["y"] for trace in traces]), direction)
        if y_range and all(y_range.low <= trace["y"][-1] <= y_range.high for trace in traces):
            vertical_axis["range"] = [y_range.low, y_range.high]
    return create_figure(traces, horizontal_axis, vertical_axis)
