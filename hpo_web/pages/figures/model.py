"""Figures of the final model's errors on the test set."""

from typing import Any

import numpy as np

from hpo_web.pages.figures import base
from hpo_web.pages.figures.base import Figure, create_axis, create_figure, create_line

MAX_ANNOTATED_CLASSES = 15  # With more classes, the counts do not fit in the cells.


def plot_confusion_matrix(classes: list[Any], counts: list[list[int]]) -> Figure:
    """Plot `counts`, indexed by true and then predicted class in the order of `classes`.

    Each cell is shaded by its fraction of the true class.
    """
    matrix = np.array(counts)
    heatmap = {
        "type": "heatmap",
        "z": matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1),
        "text": counts,
        "texttemplate": "%{text:,}" if len(classes) <= MAX_ANNOTATED_CLASSES else "",
        "textfont": {"size": 13},
        "zmin": 0,
        "zmax": 1,
        "colorscale": [[0, "var(--surface-muted)"], [1, base.ACCENT]],
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "hovertemplate": "True %{y}, predicted %{x}<br>%{text:,} rows, %{z:.0%} of the class<extra></extra>",
    }
    ticks = base.create_category_ticks(classes, max_length=16) | {
        "showgrid": False,
        "showline": False,
        "fixedrange": True,
    }
    y = create_axis("True class", autorange="reversed", **ticks)
    return create_figure([heatmap], create_axis("Predicted class", **ticks), y, showlegend=False)


def plot_residuals(actual: list[float], predicted: list[float]) -> Figure:
    """Plot `actual` minus `predicted` against `predicted`."""
    x = np.array(predicted, dtype=float)
    residuals, marker = np.array(actual, dtype=float) - x, {"color": base.ACCENT, "size": 6, "opacity": 0.5}
    hover = f"Predicted %{{x:{base.SCORE_FORMAT}}}<br>Residual %{{y:{base.SCORE_FORMAT}}}<extra></extra>"
    points = base.create_scatter("markers", "Test rows", x, residuals, marker=marker, hovertemplate=hover)
    zero_line = create_line(
        "No error", [np.nanmin(x), np.nanmax(x)], [0, 0], color=base.MUTED, dash="dash", width=1.5
    )
    return create_figure(
        [points, zero_line], create_axis("Predicted"), create_axis("Actual minus predicted"), showlegend=False
    )
