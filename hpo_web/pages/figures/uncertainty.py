"""Figures of a deep ensemble's calibration, predictions and uncertainty, built from the final report."""

from typing import Any

import numpy as np

from hpo_web.pages.figures import base
from hpo_web.pages.figures.base import Figure, Trace, create_axis, create_figure, create_line
from optimizer.confidence_intervals import Z_90

PredictionGrid = dict[str, Any]  # The report's "map" entry; see `optimizer.neural.diagnostics`.
COLOR_SCALE = [[index / (len(base.COLOR_RAMP) - 1), color] for index, color in enumerate(base.COLOR_RAMP)]


def plot_calibration(
    claimed: list[float], observed: list[float], rows: list[int], is_classification: bool
) -> Figure:
    """Plot a reliability diagram: `observed` frequency against `claimed` probability.

    `rows` holds the number of test rows behind each point, which sets the width of its binomial interval.
    `is_classification` selects the axis titles.
    """
    x, percent_axis = np.array(claimed), {"tickformat": ".0%", "range": [0, 1.03]}
    hover = "Predicted %{x:.0%}, observed %{y:.0%}<br>%{text:,} rows<extra></extra>"
    points = base.create_scatter("lines+markers", "Test rows", x, observed, text=rows, hovertemplate=hover)
    points |= {"line": {"color": base.ACCENT, "width": 2}, "marker": {"size": 7}}
    ideal = create_line(
        "Perfect calibration, with 90% intervals", [0, 1], [0, 1], color=base.MUTED, dash="dash"
    )
    half_widths = Z_90 * np.sqrt(x * (1 - x) / rows)
    intervals = ideal | {"x": x, "y": x, "mode": "markers", "showlegend": False, "marker": {"opacity": 0}}
    intervals["error_y"] = {"array": half_widths, "color": base.FAINT, "width": 3}
    titles = ("Confidence in the predicted class", "Observed accuracy")
    titles = titles if is_classification else ("Nominal coverage", "Observed coverage")
    x_axis, y_axis = (create_axis(title, **percent_axis) for title in titles)
    return create_figure([ideal, intervals, points], x_axis, y_axis)


def _create_row_markers(name: str, x: Any, y: Any, color: str, **marker: Any) -> Trace:
    marker = {"color": color, "size": 5} | marker
    return base.create_scatter("markers", name, x, y, marker=marker, hoverinfo="skip")


def _create_curve(name: str, x: Any, y: Any, **style: Any) -> Trace:
    hover = f"{name} %{{y:{base.SCORE_FORMAT}}}<br>at %{{x:{base.SCORE_FORMAT}}}<extra></extra>"
    return create_line(name, x, y, **style) | {"hoverinfo": "all", "hovertemplate": hover}


def _create_class_markers(grid: PredictionGrid, x: Any, y: Any, **marker: Any) -> list[Trace]:
    """Create one marker trace per class. Colors repeat if there are more classes than colors."""
    y_true, traces = np.array(grid["truth"]), []
    for index, label in enumerate(grid["classes"]):
        color, in_class = base.SERIES_COLORS[index % len(base.SERIES_COLORS)], y_true == index
        traces.append(
            _create_row_markers(
                base.format_label(label, 24), np.array(x)[in_class], np.array(y)[in_class], color, **marker
            )
        )
    return traces


def _create_heatmap(grid: PredictionGrid, key: str, **style: Any) -> Trace:
    x_values, y_values = grid["axes"]
    values = np.reshape(grid[key], (len(y_values), len(x_values)))
    return {"type": "heatmap", "x": x_values, "y": y_values, "z": values, "showscale": False} | style


def _create_continuous_heatmap(grid: PredictionGrid, key: str, title: str) -> Trace:
    colorbar = {"thickness": 10, "outlinewidth": 0}
    hover = f"{title} %{{z:{base.SCORE_FORMAT}}}<extra></extra>"
    style = {"colorscale": COLOR_SCALE, "zsmooth": "best", "showscale": True}
    return _create_heatmap(grid, key, **style, colorbar=colorbar, hovertemplate=hover)


def _create_axes(grid: PredictionGrid, *extra_axes: dict[str, Any]) -> list[dict[str, Any]]:
    pairs = zip(grid["features"], grid["axes"], strict=True)
    return [
        *(create_axis(name, range=[coordinates[0], coordinates[-1]]) for name, coordinates in pairs),
        *extra_axes,
    ]


def _plot_surface(grid: PredictionGrid, key: str) -> Figure:
    x, y = grid["points"]
    row_markers = _create_row_markers("Training rows", x, y, base.TEST_COLOR, size=3)
    return create_figure(
        [_create_continuous_heatmap(grid, key, key.title()), row_markers], *_create_axes(grid)
    )


def _plot_prediction_bands(grid: PredictionGrid, target: str) -> Figure:
    (x,), no_legend = grid["axes"], {"showlegend": False}
    traces = [
        create_line("", x, grid["lower"], width=0) | no_legend,
        create_line("90% interval", x, grid["upper"], width=0)
        | {"fill": "tonexty", "fillcolor": base.ACCENT_BAND},
        _create_row_markers(
            "Training rows", grid["points"][0], grid["truth"], base.MUTED, size=3, opacity=0.6
        ),
        _create_curve("Prediction", x, grid["prediction"]),
    ]
    return create_figure(traces, *_create_axes(grid, create_axis(target)))


def _plot_classes_1d(grid: PredictionGrid) -> Figure:
    (x,), (row_x,) = grid["axes"], grid["points"]
    markers = _create_class_markers(grid, row_x, grid["truth"], opacity=0.4)
    traces = [
        create_line("Predicted class", x, grid["prediction"], shape="hvh", color=base.MUTED),
        *(trace | {"showlegend": False} for trace in markers),
    ]
    return create_figure(
        traces, *_create_axes(grid, create_axis(**base.create_category_ticks(grid["classes"])))
    )


def _plot_decision_boundary(grid: PredictionGrid) -> Figure:
    class_count = len(grid["classes"])
    colors = [base.SERIES_COLORS[index % len(base.SERIES_COLORS)] for index in range(class_count)]
    color_scale = [
        [(index + end) / class_count, colors[index]] for index in range(class_count) for end in (0, 1)
    ]
    regions = _create_heatmap(
        grid, "prediction", colorscale=color_scale, zmin=-0.5, zmax=class_count - 0.5, opacity=0.25
    )
    regions |= {
        "text": _create_heatmap(grid, "confidence")["z"],
        "hovertemplate": "%{text:.0%} confidence<extra></extra>",
    }
    return create_figure([regions, *_create_class_markers(grid, *grid["points"])], *_create_axes(grid))


def plot_predictions(grid: PredictionGrid, target: str) -> tuple[str, Figure]:
    """Return a title and a figure of the predictions of `target` in `grid`, over one or two features."""
    has_one_feature = len(grid["features"]) == 1
    if "classes" in grid:
        figure = _plot_classes_1d(grid) if has_one_feature else _plot_decision_boundary(grid)
        return "Decision boundary", figure
    if has_one_feature:
        return "Prediction bands", _plot_prediction_bands(grid, target)
    return "Predictions", _plot_surface(grid, "prediction")


def plot_uncertainty(grid: PredictionGrid) -> Figure:
    """Plot the uncertainty in `grid`: epistemic over two features, or epistemic and aleatoric along one."""
    if len(grid["features"]) == 2:
        return _plot_surface(grid, "epistemic")
    (x,), unit = grid["axes"], "Entropy (nats)" if "classes" in grid else "Standard deviation"
    curves = [
        _create_curve("Aleatoric", x, grid["aleatoric"]),
        _create_curve("Epistemic", x, grid["epistemic"], color=base.TEST_COLOR),
    ]
    return create_figure(curves, *_create_axes(grid, create_axis(unit, rangemode="tozero")))
