"""A parallel coordinates plot built from line traces.

Plotly's `parcoords` trace needs WebGL and `eval`, and cannot show an inactive hyperparameter. `layout.meta`
describes the axes, so that brush.js can convert a selected range to a filter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpo_web.pages.figures import base
from hpo_web.pages.figures.base import Figure, Trace, create_axis, create_figure, create_line, join_segments
from hpo_web.pages.trial_filters import TrialColumn
from optimizer.analysis.convergence import select_evenly_spaced, useful_axis
from optimizer.directions import get_direction_sign

MAX_LINES, BEST_LINE_COUNT, MAX_DIMMED_LINES = 250, 25, 100
MAX_TICKS = 12
INACTIVE_HEIGHT = -0.11  # The y coordinate of an inactive hyperparameter. Axes span 0 to 1.
RANK_BANDS = (  # name, upper rank quantile, color, opacity
    ("Best 10%", 0.1, base.COLOR_RAMP[4], 0.85),
    ("Better half", 0.5, base.COLOR_RAMP[2], 0.5),
    ("Worse half", 1, base.COLOR_RAMP[1], 0.5),
)


@dataclass(frozen=True)
class _ParallelAxis:
    column: TrialColumn
    low: float
    high: float

    @classmethod
    def from_column(
        cls, column: TrialColumn, complete_mask: np.ndarray, direction: str | None
    ) -> "_ParallelAxis":
        """Fit an axis to the complete trials. If `direction` is given, outliers are left out of the range."""
        if column.choices is not None:
            return cls(column, 0, len(column.choices) - 1)
        values = column.values[complete_mask & np.isfinite(column.values)]
        values = values[values > 0] if column.log else values
        if direction and (value_range := useful_axis(values, direction)):
            values = np.delete(values, value_range.outside)
        return cls(column, float(values.min()), float(values.max())) if len(values) else cls(column, 1, 1)

    def normalize_values(self, values: Any) -> np.ndarray:
        """Map `values` to y coordinates from 0 to 1, and NaN to `INACTIVE_HEIGHT`."""
        values = np.clip(values, self.low, self.high)
        if self.low == self.high:
            return np.where(np.isnan(values), INACTIVE_HEIGHT, 0.5)
        transform: Any = np.log if self.column.log else np.asarray
        fractions = (transform(values) - transform(self.low)) / (transform(self.high) - transform(self.low))
        return np.nan_to_num(fractions, nan=INACTIVE_HEIGHT).round(3)

    def get_ticks(self) -> list[tuple[float, str]]:
        """Return the y coordinate and the label of each tick."""
        if (choices := self.column.choices) is not None:
            indexes = select_evenly_spaced(len(choices), MAX_TICKS)
            return [
                (float(self.normalize_values(index)), base.format_label(choices[index], 18))
                for index in indexes
            ]
        return [
            (float(self.normalize_values(bound)), base.format_label(bound))
            for bound in sorted({self.low, self.high})
        ]

    def to_json(self) -> dict[str, Any]:
        """Describe the axis for brush.js, which converts a selection to a filter."""
        scale = {"low": self.low, "high": self.high, "log": self.column.log}
        return scale | {"key": self.column.key, "choice": self.column.choices is not None}

    def get_filter_ranges(self) -> list[tuple[float, float]]:
        """Return the y ranges that the column's filter selects."""
        column = self.column
        if column.selected_indexes or not column.description:
            return [(float(self.normalize_values(index)),) * 2 for index in column.selected_indexes]
        low = self.low if column.low is None else column.low
        high = self.high if column.high is None else column.high
        return [tuple(self.normalize_values([low, high]).tolist())]


def _plot_trials(
    axes: list[_ParallelAxis], complete_mask: np.ndarray, filter_mask: np.ndarray, direction: str
) -> list[Trace]:
    """Plot a sample of the complete trials: colored by rank if in `filter_mask`, otherwise dimmed."""
    numbers = np.flatnonzero(complete_mask)
    ranked = numbers[
        np.argsort(axes[-1].column.values[numbers] * get_direction_sign(direction), kind="stable")
    ]
    ranks, filtered_out = np.flatnonzero(filter_mask[ranked]), ranked[~filter_mask[ranked]]
    ranks = np.union1d(ranks[:BEST_LINE_COUNT], ranks[select_evenly_spaced(len(ranks), MAX_LINES)])

    def plot_lines(name: str, subset: np.ndarray, color: str, opacity: float) -> Trace:
        x = join_segments([range(len(axes))] * len(subset))
        y = join_segments(
            np.column_stack([axis.normalize_values(axis.column.values[subset]) for axis in axes]).tolist()
        )
        return create_line(name, x, y, color=color, width=1.2) | {"opacity": opacity}

    bands = np.searchsorted([quantile for _, quantile, _, _ in RANK_BANDS], ranks / len(ranked), side="right")
    traces = [
        plot_lines(
            "Filtered out",
            filtered_out[select_evenly_spaced(len(filtered_out), MAX_DIMMED_LINES)],
            base.FAINT,
            0.2,
        )
    ]
    for band, (name, _, color, opacity) in reversed(list(enumerate(RANK_BANDS))):
        traces.append(plot_lines(name, ranked[ranks[bands == band]], color, opacity) | {"legendrank": band})
    return traces


def _plot_ticks(axes: list[_ParallelAxis], complete_mask: np.ndarray) -> Trace:
    """Plot the tick labels of all axes, with "inactive" below those that a complete trial does not use."""
    ticks = [(index, *tick) for index, axis in enumerate(axes) for tick in axis.get_ticks()]
    for index, axis in enumerate(axes):
        if np.isnan(axis.column.values[complete_mask]).any():
            ticks.append((index, INACTIVE_HEIGHT, "inactive"))
    x, y, labels = zip(*ticks, strict=True)
    return base.create_scatter("markers+text", "", x, y, text=labels, hoverinfo="none", showlegend=False) | {
        "textposition": "middle right",
        "textfont": {"color": base.TEXT, "size": 11, "shadow": "auto"},
        "marker": {"color": base.MUTED, "size": 4},
        "unselected": {"marker": {"opacity": 1}, "textfont": {"color": base.TEXT}},
    }


def plot_parallel_coordinates(
    columns: Sequence[TrialColumn], complete_mask: np.ndarray, filter_mask: np.ndarray, direction: str
) -> Figure:
    """Plot one line per complete trial.

    Args:
        columns: One column for each axis. The last is the score, which colors the lines.
        complete_mask: Whether each trial is complete, indexed by trial number.
        filter_mask: Whether each trial passes the table's filters, indexed by trial number.
        direction: Whether to "minimize" or "maximize" the score.
    """
    axes = [
        _ParallelAxis.from_column(column, complete_mask, direction if column is columns[-1] else None)
        for column in columns
    ]
    x, y = join_segments([[index] * 2 for index in range(len(axes))]), join_segments([[0, 1]] * len(axes))
    axis_lines = create_line("", x, y, color=base.MUTED, width=1) | {"showlegend": False}
    ticks = _plot_ticks(axes, complete_mask)
    brush = {"type": "rect", "fillcolor": base.TEST_COLOR, "opacity": 0.5, "line": {"width": 0}}
    name_ticks = base.create_category_ticks([column.label for column in columns], max_length=20)
    return create_figure(
        [*_plot_trials(axes, complete_mask, filter_mask, direction), axis_lines, ticks],
        create_axis(
            range=[-0.5, len(axes) - 0.5], showgrid=False, showline=False, fixedrange=True, **name_ticks
        ),
        create_axis(range=[min(ticks["y"]) - 0.05, 1.05], visible=False, fixedrange=True),
        dragmode="select",
        height=380,
        shapes=[
            brush | {"x0": index - 0.04, "x1": index + 0.04, "y0": low - 0.015, "y1": high + 0.015}
            for index, axis in enumerate(axes)
            for low, high in axis.get_filter_ranges()
        ],
        meta=[axis.to_json() for axis in axes],
    )
