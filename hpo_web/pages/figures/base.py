"""Styles, axes and traces that all figures share, and the escaping of user text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpo_web.core.formatting import format_number, format_parameter

Figure = dict[str, Any]
Trace = dict[str, Any]

ACCENT, ACCENT_BAND = "var(--accent)", "var(--plot-band)"
TEST_COLOR, TRAIN_COLOR, FAINT = "var(--plot-test)", "var(--plot-train)", "var(--plot-faint)"
TEXT, MUTED, BORDER, SURFACE = "var(--text)", "var(--muted)", "var(--line)", "var(--surface)"
DANGER, WARNING = "var(--danger)", "var(--warning)"
SERIES_COLORS = [f"var(--series-{index})" for index in range(1, 9)]
COLOR_RAMP = [f"var(--ramp-{index})" for index in range(1, 6)]  # From worst to best.
SCORE_FORMAT = ".6~g"
MAX_POINTS = 1_000

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})


def format_label(value: Any, max_length: int = 60) -> str:
    """Format `value`, truncate it to `max_length` characters, and escape it.

    Plotly would otherwise interpret tags, `%{..}` and `$..$`.
    """
    text = format_parameter(value)
    return (text if len(text) <= max_length else f"{text[: max_length - 1]}…").translate(_ENTITIES)


def create_axis(title: str = "", **settings: Any) -> dict[str, Any]:
    """Create a Plotly axis with the shared style, overridden by `settings`. `title` is escaped."""
    return {
        "title": {"text": format_label(title) if title else "", "standoff": 8},
        "gridcolor": BORDER,
        "linecolor": BORDER,
        "zeroline": False,
        "ticks": "",
        "automargin": True,
        "exponentformat": "e",
        "ticklabelstandoff": 4,
    } | settings


def create_category_ticks(
    labels: Sequence[Any], positions: Sequence[float] | None = None, max_length: int = 24
) -> dict[str, Any]:
    """Create axis settings that show `labels` at `positions`, which default to 0, 1, 2 and so on.

    A Plotly category axis is not used, because it merges labels that have the same text. Each label is
    truncated to `max_length` characters.
    """
    ticks = list(range(len(labels)) if positions is None else positions)
    return {"tickvals": ticks, "ticktext": [format_label(label, max_length) for label in labels]}


def create_integer_ticks(span: float) -> dict[str, Any]:
    """Create axis settings with ticks only at integers, for an axis of length `span`."""
    return {"tickformat": ",d"} | ({"dtick": 1} if span < 8 else {})


def create_log_scale(low: float, high: float) -> dict[str, Any]:
    """Create settings for a log axis from `low` to `high`, with fewer ticks than Plotly's default."""
    decades = np.log10(high) - np.log10(low)
    ticks = {"dtick": math.ceil(decades / 7)} if decades > 2.2 else {"dtick": "D2"} if decades > 1 else {}
    return {"type": "log", "minorloglabels": "complete", "tickformat": ",.6~g"} | ticks


def create_figure(
    traces: Sequence[Trace], x_axis: dict[str, Any], y_axis: dict[str, Any], **layout: Any
) -> Figure:
    """Create a figure of the nonempty `traces` with the axis settings `x_axis` and `y_axis`.

    `layout` overrides the shared layout.
    """
    return {
        "data": [trace for trace in traces if "x" not in trace or len(trace["x"])],
        "layout": {
            "xaxis": x_axis,
            "yaxis": y_axis,
            "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": MUTED},
            "margin": {"l": 8, "r": 12, "t": 30, "b": 8},
            "paper_bgcolor": SURFACE,
            "plot_bgcolor": SURFACE,
            "showlegend": True,
            "legend": {
                "orientation": "h",
                "x": 0,
                "y": 1.01,
                "yanchor": "bottom",
                "traceorder": "normal",
                "bgcolor": "rgba(0, 0, 0, 0)",
            },
            "hovermode": "closest",
            "hoverlabel": {"bgcolor": SURFACE, "bordercolor": FAINT, "font": {"color": TEXT}},
            "modebar": {"bgcolor": SURFACE, "color": FAINT, "activecolor": TEXT},
        }
        | layout,
    }


def create_annotation(message: str) -> dict[str, Any]:
    """Create an annotation that shows `message` in the center of a figure."""
    return {"text": message, "showarrow": False, "xref": "paper", "yref": "paper", "font": {"size": 14}}


def create_empty_figure(message: str) -> Figure:
    """Create a placeholder figure that shows only `message`."""
    hidden_axis = create_axis(visible=False, fixedrange=True)
    return create_figure([], hidden_axis, hidden_axis, annotations=[create_annotation(message)], height=160)


def create_scatter(mode: str, name: str, x: Any, y: Any, **attributes: Any) -> Trace:
    """Create a Plotly scatter trace of `y` against `x`, with the legend entry `name`.

    `mode` combines "lines", "markers" and "text" with "+". `attributes` are added to the trace.
    """
    return {"type": "scatter", "mode": mode, "name": name, "x": x, "y": y} | attributes


def create_trial_markers(name: str, x: Any, y: Any, trial_numbers: Any, hover: str, **marker: Any) -> Trace:
    """Create a trace with one marker per trial. A click on a marker opens the trial's page.

    Args:
        name: The legend entry.
        x: The horizontal coordinate of each trial.
        y: The vertical coordinate of each trial.
        trial_numbers: The number of each trial, in the same order.
        hover: The Plotly hover template that follows the trial's number.
        **marker: Overrides of Plotly's `marker` attributes.
    """
    size, opacity = (4, 0.4) if len(trial_numbers) > 300 else (7, 0.55)
    marker = {"color": ACCENT, "size": size, "opacity": opacity} | marker
    template = f"Trial %{{customdata}}<br>{hover}<extra></extra>"
    return create_scatter(
        "markers", name, x, y, customdata=trial_numbers, marker=marker, hovertemplate=template
    )


def create_line(name: str, x: Any, y: Any, **style: Any) -> Trace:
    """Create a line of `y` against `x`, with the legend entry `name` and no hover text.

    `style` overrides Plotly's `line` attributes.
    """
    return create_scatter("lines", name, x, y, line={"color": ACCENT, "width": 2} | style, hoverinfo="skip")


def create_highlight_marker(name: str, x: float, y: float, trial_number: int, hover: str) -> Trace:
    """Create a ring around the marker of trial `trial_number` at (`x`, `y`).

    `name` and `hover` are as for `create_trial_markers`.
    """
    style = {"symbol": "circle-open", "size": 15, "opacity": 1, "color": TEXT, "line": {"width": 2}}
    return create_trial_markers(name, [x], [y], [trial_number], hover, **style) | {"cliponaxis": False}


def create_outlier_markers(x: Any, values: np.ndarray, trial_numbers: Any, low: float, high: float) -> Trace:
    """Create arrows at `x` for the trials `trial_numbers`, whose `values` are outside the y range.

    The arrows are at the edges of the range, `low` and `high`, and show the actual values on hover.
    """
    inset = 0.02 * (high - low)
    arrows = np.where(values > high, "triangle-up", "triangle-down").tolist()
    y_positions = values.clip(low + inset, high - inset)
    trace = create_trial_markers(
        "Off the scale", x, y_positions, trial_numbers, "%{text}", symbol=arrows, color=WARNING, opacity=0.8
    )
    return trace | {"text": [format_number(value) for value in values.tolist()]}


def join_segments(segments: Sequence[Sequence[Any]]) -> list[Any]:
    """Join the coordinates in `segments` with None, because one trace renders much faster than many."""
    return [value for segment in segments for value in (*segment, None)]
