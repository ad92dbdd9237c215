"""The hyperparameter importance figure."""

from typing import Any

from hpo_web.pages.figures import base
from hpo_web.pages.figures.base import Figure, Trace, create_axis, create_figure

MIN_BARS, MAX_BARS = 5, 10
MIN_IMPORTANCE = 0.01
UNCERTAIN_OPACITY = 0.35  # For a bar whose interval reaches zero.


def _create_bars(name: str, rows: list[dict[str, Any]], keys: tuple[str, str, str], color: str) -> Trace:
    """Create one bar per row. `keys` name the row's estimate and the lower and upper ends of its interval."""
    estimate, low, high = keys
    opacities = [1 if row[low] >= MIN_IMPORTANCE else UNCERTAIN_OPACITY for row in rows]

    def format_hover_text(row: dict[str, Any]) -> str:
        interval = base.format_label(f"{row[estimate]:.0%} ({row[low]:.0%} to {row[high]:.0%})")
        return f"{base.format_label(row['name'])}: {interval}<br>Active in {row['active']:,} trials"

    return {
        "type": "bar",
        "orientation": "h",
        "name": name,
        "x": [row[estimate] for row in rows],
        "y": list(range(len(rows))),
        "marker": {"color": color, "cornerradius": 3, "opacity": opacities},
        "error_x": {
            "array": [row[high] - row[estimate] for row in rows],
            "arrayminus": [row[estimate] - row[low] for row in rows],
            "color": base.MUTED,
            "thickness": 1,
            "width": 2,
        },
        "hovertext": [format_hover_text(row) for row in rows],
        "hoverinfo": "text",
    }


def _plot_no_signal(parameters: list[dict[str, Any]]) -> Figure:
    """Plot an empty chart that lists the hyperparameters that are active in the most trials."""
    rows = sorted(parameters, key=lambda row: -row["active"])[:MIN_BARS]
    return create_figure(
        [_create_bars("Whole space", rows, ("importance", "low", "high"), base.ACCENT)],
        *_create_axes(rows, range=[0, 1]),
        annotations=[base.create_annotation("No effect detected yet") | {"bgcolor": base.SURFACE}],
        showlegend=False,
        height=190,
    )


def _create_axes(rows: list[dict[str, Any]], **x_settings: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    name_ticks = base.create_category_ticks([row["name"] for row in rows])
    return (
        create_axis("Share of the explained variation", tickformat=".0%", fixedrange=True, **x_settings),
        create_axis(range=[len(rows) - 0.5, -0.5], showgrid=False, fixedrange=True, **name_ticks),
    )


def plot_importance(importance: dict[str, Any]) -> Figure:
    """Plot the result of the importance analysis as bars with error bars."""
    if not importance["signal"]:
        return _plot_no_signal(importance["parameters"])
    # Importances sum to one even without evidence, so local ones are shown only if one is clearly above zero.
    has_local_effect = any(row["near_low"] >= MIN_IMPORTANCE for row in importance["parameters"])

    def get_max_importance(row: dict[str, Any]) -> float:
        return max(row["importance"], has_local_effect * row["near"])

    ranked = sorted(importance["parameters"], key=get_max_importance, reverse=True)[:MAX_BARS]
    rows = ranked[:MIN_BARS] + [row for row in ranked[MIN_BARS:] if get_max_importance(row) >= MIN_IMPORTANCE]
    rows.sort(key=lambda row: -row["importance"])
    traces = [_create_bars("Whole space", rows, ("importance", "low", "high"), base.ACCENT)]
    if has_local_effect:
        traces.append(
            _create_bars("Near the optimum", rows, ("near", "near_low", "near_high"), base.COLOR_RAMP[1])
        )
    return create_figure(
        traces,
        *_create_axes(rows, rangemode="tozero"),
        bargap=0.3,
        bargroupgap=0.08,
        height=max(200, 90 + 32 * len(rows)),
    )
