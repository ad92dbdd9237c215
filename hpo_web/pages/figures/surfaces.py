"""Slice and contour figures of the surrogate's prediction. See `optimizer.analysis.slices`."""

from typing import Any

import numpy as np

from hpo_web.pages.figures import base
from hpo_web.pages.figures.base import (
    Figure,
    Trace,
    create_axis,
    create_figure,
    create_line,
    create_trial_markers,
)
from hpo_web.pages.figures.convergence import Y_HOVER_TEMPLATE

JITTER = 0.22  # The maximum offset of a marker on a categorical axis, so that markers do not overlap.


def _create_parameter_axis(scale: dict[str, Any]) -> dict[str, Any]:
    if scale["kind"] == "choice":
        ticks = base.create_category_ticks(scale["labels"], scale["steps"], max_length=18)
        axis_range = [scale["steps"][0] - 0.5, scale["steps"][-1] + 0.5]
        return create_axis(scale["name"], showgrid=False, range=axis_range, **ticks)
    ticks = base.create_log_scale(scale["steps"][0], scale["steps"][-1]) if scale["kind"] == "log" else {}
    return create_axis(scale["name"], showgrid=False, **ticks)


def _add_jitter(
    scale: dict[str, Any], positions: list[float], numbers: np.ndarray, stride: float
) -> np.ndarray:
    """Add jitter on a categorical axis. It depends on the trial number, so it is stable across updates."""
    return np.array(positions) + (scale["kind"] == "choice") * JITTER * (2 * (numbers * stride % 1) - 1)


def _compute_curve_points(scale: dict[str, Any], values: list[float | None]) -> tuple[list[Any], list[Any]]:
    """Return the x and y coordinates of a curve. On a categorical axis each choice is a separate segment."""
    if scale["kind"] != "choice":
        return scale["steps"], values
    segments = [[step - 0.35, step + 0.35] for step in scale["steps"]]
    return base.join_segments(segments), base.join_segments([[value] * 2 for value in values])


def _create_band(name: str, scale: dict[str, Any], low: list[Any], high: list[Any], color: str) -> Trace:
    """Create a filled band from `low` to `high`, with one polygon for each run of finite values."""
    x, bottom, top = (
        np.array(coordinates, dtype=float)
        for coordinates in (*_compute_curve_points(scale, low), _compute_curve_points(scale, high)[1])
    )
    finite_indexes = np.flatnonzero(np.isfinite(bottom + top))
    runs = np.split(finite_indexes, np.flatnonzero(np.diff(finite_indexes) > 1) + 1)
    outline_x = base.join_segments([[*x[run], *x[run[::-1]]] for run in runs])
    outline_y = base.join_segments([[*bottom[run], *top[run[::-1]]] for run in runs])
    return create_line(name, outline_x, outline_y, width=0) | {"fill": "toself", "fillcolor": color}


def _compute_score_range(result: dict[str, Any], mean: Any) -> tuple[float, float]:
    """Return the range of scores to show.

    A converged search has a narrow range of scores, so the interquartile range of `mean` is included.
    """
    values = np.array(mean, dtype=float)
    finite_values = values[np.isfinite(values)]
    bounds = [*result["range"], *(np.quantile(finite_values, [0.25, 0.75]) if len(finite_values) else ())]
    return min(bounds), max(bounds)


def plot_slice(result: dict[str, Any], metric: str) -> Figure:
    """Plot the trials and the surrogate's prediction along one hyperparameter, with expected improvement.

    `result` is the output of the slice analysis, and `metric` is the label of the score.
    """
    scale, points, prediction = result["x"], result["points"], result["belief"]
    numbers, values = np.array(points["number"]), np.array(points["value"])
    low, high = _compute_score_range(result, prediction["mean"] if prediction else [])
    x, discarded = _add_jitter(scale, points["x"], numbers, 0.618), np.array(points["discarded"])
    traces = []
    if prediction:
        epistemic_bounds = [
            value for bounds in prediction["epistemic"].values() for value in bounds if value is not None
        ]
        margin = 0.15 * (high - low)
        low = max(low - margin, min([low, *epistemic_bounds]))
        high = min(high + margin, max([high, *epistemic_bounds]))
        zeros = [None if value is None else 0 for value in prediction["acquisition"]]
        traces = [
            _create_band("With aleatoric noise", scale, **prediction["total"], color="var(--plot-noise)"),
            _create_band("Epistemic uncertainty", scale, **prediction["epistemic"], color=base.ACCENT_BAND),
            create_line("Mean", *_compute_curve_points(scale, prediction["mean"]), width=2.5),
            _create_band("Expected improvement", scale, zeros, prediction["acquisition"], base.TEST_COLOR)
            | {"yaxis": "y2", "opacity": 0.6, "showlegend": False},
        ]
    in_range = (values >= low) & (values <= high)
    hover = (
        Y_HOVER_TEMPLATE
        if scale["kind"] == "choice"
        else f"%{{x:{base.SCORE_FORMAT}}} gave {Y_HOVER_TEMPLATE}"
    )
    complete_marker = {"color": base.TEXT, "size": 5 if len(x) < 300 else 3, "opacity": 0.5}
    discarded_marker = {"color": base.MUTED, "symbol": "circle-open", "size": 6}
    for name, mask, marker in (
        ("Trials", in_range & ~discarded, complete_marker),
        ("Discarded, estimated", in_range & discarded, discarded_marker),
    ):
        trace = create_trial_markers(name, x[mask], values[mask], numbers[mask], hover, **marker)
        traces.append(trace | {"showlegend": name != "Trials"})
    traces.append(base.create_outlier_markers(x[~in_range], values[~in_range], numbers[~in_range], low, high))
    acquisition_axis = create_axis(domain=[0, 0.14], range=[0, 1.05], fixedrange=True, showgrid=False)
    acquisition_axis |= base.create_category_ticks(["EI"], [0.5])
    score_axis = create_axis(metric, range=[low, high], domain=[0.18 * bool(prediction), 1])
    return create_figure(
        traces,
        _create_parameter_axis(scale) | {"anchor": "y2" if prediction else "y"},
        score_axis,
        yaxis2=acquisition_axis,
        height=420,
    )


def plot_contour(result: dict[str, Any], metric: str, direction: str) -> Figure:
    """Plot the trials and the surrogate's predicted mean over two hyperparameters.

    `result` is the output of the contour analysis, `metric` is the label of the score, and `direction`
    orients the color scale.
    """
    x_scale, y_scale, points = result["x"], result["y"], result["points"]
    numbers, traces = np.array(points["number"]), []
    if result["mean"]:
        mean = np.array(result["mean"], dtype=float)
        ramp = base.COLOR_RAMP[:4] if direction == "maximize" else base.COLOR_RAMP[3::-1]
        is_smooth = all(scale["kind"] != "choice" and len(scale["steps"]) > 2 for scale in (x_scale, y_scale))
        surface = {
            "type": "contour" if is_smooth else "heatmap",
            "x": x_scale["steps"],
            "y": y_scale["steps"],
            "z": mean.clip(*_compute_score_range(result, mean)),
            "text": mean,
            "colorscale": [[index / (len(ramp) - 1), color] for index, color in enumerate(ramp)],
            "colorbar": {
                "title": {"text": base.format_label(metric, 30), "side": "right"},
                "thickness": 10,
                "outlinewidth": 0,
            },
            "hovertemplate": f"Predicted: %{{text:{base.SCORE_FORMAT}}}<extra></extra>",
        }
        traces.append(surface | ({"ncontours": 14, "line": {"width": 0}} if is_smooth else {}))
    x = _add_jitter(x_scale, points["x"], numbers, 0.618)
    y = _add_jitter(y_scale, points["y"], numbers, 0.414)
    marker = {"color": base.TEXT, "opacity": 0.7, "size": 6 if len(x) < 300 else 3}
    trial_markers = create_trial_markers("Trials", x, y, numbers, f"%{{text:{base.SCORE_FORMAT}}}", **marker)
    trial_markers["text"] = points["value"]
    best_marker = base.create_highlight_marker(
        "Best trial shown", result["at"][0], result["at"][1], result["through"], "Best trial shown"
    )
    traces += [trial_markers | {"cliponaxis": False}, best_marker]
    axes = [_create_parameter_axis(x_scale), _create_parameter_axis(y_scale)]
    for axis, scale in zip(axes, (x_scale, y_scale), strict=True):
        if scale["kind"] != "choice" and len(scale["steps"]) > 12:  # Otherwise Plotly pads the axis.
            bounds = np.array([scale["steps"][0], scale["steps"][-1]])
            bounds = np.log10(bounds) if scale["kind"] == "log" else bounds
            axis["range"] = bounds + np.ptp(bounds) * np.array([-1e-6, 1e-6])  # Includes trials on a bound.
    return create_figure(traces, axes[0], axes[1], height=420)
