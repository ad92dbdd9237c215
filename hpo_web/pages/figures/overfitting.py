"""Figures that compare validation and test scores. Each function returns None if there is no test score."""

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
from hpo_web.pages.figures.convergence import Y_HOVER_TEMPLATE, create_step_line, find_incumbents
from optimizer.analysis.convergence import thin, useful_axis


def _plot_incumbent_series(
    scores: TrialScores, series: list[tuple[str, np.ndarray, str]], title: str
) -> Figure | None:
    """Plot each (name, values, color) of `series` as a step line through the incumbents."""
    incumbents = find_incumbents(scores, np.arange(len(scores.value)))
    if not np.isfinite(scores.test_value[incumbents]).any():
        return None
    end = int(np.flatnonzero(~scores.has_display_state("running", "queued"))[-1])
    traces: list[Trace] = []
    for name, values, color in series:
        if np.isfinite(values[incumbents]).any():
            points = create_trial_markers(
                name,
                incumbents,
                values[incumbents],
                incumbents,
                f"{name} {Y_HOVER_TEMPLATE}",
                color=color,
                opacity=1,
                size=6,
            )
            traces.append(
                create_step_line(name, incumbents, values[incumbents], end, color=color)
                | {"legendgroup": name}
            )
            traces.append(points | {"showlegend": False, "legendgroup": name})
    return create_figure(
        traces, create_axis("Trial", showgrid=False, **base.create_integer_ticks(end)), create_axis(title)
    )


def plot_incumbent_scores(scores: TrialScores, metric: str) -> Figure | None:
    """Plot the incumbent's training, validation and test `scores` against trial number.

    `metric` is the title of the y axis.
    """
    series = [
        ("Train", scores.train_value, base.TRAIN_COLOR),
        ("Validation", scores.eligible_values, base.ACCENT),
        ("Test", scores.test_value, base.TEST_COLOR),
    ]
    figure = _plot_incumbent_series(scores, series, metric)
    y_range = useful_axis(scores.eligible_values, scores.direction)
    if figure and y_range:  # A very poor first trial would compress the rest of the plot.
        incumbents = find_incumbents(scores, np.arange(len(scores.value)))
        incumbent_values = scores.eligible_values[incumbents]
        incumbents = incumbents[(incumbent_values >= y_range.low) & (incumbent_values <= y_range.high)]
        visible_values = np.concatenate([values[incumbents] for _, values, _ in series])
        low, high = np.nanmin(visible_values), np.nanmax(visible_values)
        margin = 0.08 * ((high - low) or abs(high) or 1)
        figure["layout"]["yaxis"]["range"] = [low - margin, high + margin]
    return figure


def plot_generalization_gap(scores: TrialScores) -> Figure | None:
    """Plot how much worse the incumbent in `scores` is on test than on validation, against trial number."""
    series = [("Gap", scores.sign * (scores.test_value - scores.eligible_values), base.TEST_COLOR)]
    figure = _plot_incumbent_series(scores, series, "Gap (positive: test is worse)")
    if figure:
        figure["layout"]["showlegend"] = False
        figure["layout"]["yaxis"] |= {"zeroline": True, "zerolinecolor": base.MUTED, "rangemode": "tozero"}
    return figure


def plot_validation_against_test(scores: TrialScores, best_number: int | None) -> Figure | None:
    """Plot the test against the validation `scores` of complete trials, highlighting `best_number`."""
    has_both_scores = scores.has_display_state("complete") & np.isfinite(scores.test_value)
    x = np.where(has_both_scores, scores.value, np.nan)
    y = np.where(has_both_scores, scores.test_value, np.nan)
    highlighted = best_number if best_number is not None and has_both_scores[best_number] else None
    x_range, y_range = useful_axis(x, scores.direction), useful_axis(y, scores.direction)
    if not (x_range and y_range):
        return None
    low, high = min(x_range.low, y_range.low), max(x_range.high, y_range.high)
    if highlighted is not None:  # The recommended trial stays in range even if its test score is an outlier.
        margin = 0.05 * (high - low)
        best_scores = x[highlighted], y[highlighted]
        low, high = min(low, min(best_scores) - margin), max(high, max(best_scores) + margin)
    in_range = (np.minimum(x, y) >= low) & (np.maximum(x, y) <= high)
    sampled = thin(x, np.where(in_range, y, np.nan), scores.direction, base.MAX_POINTS)
    outliers = np.flatnonzero(has_both_scores & ~in_range)[:100]
    hover, inset = f"Validation %{{x:{base.SCORE_FORMAT}}}<br>Test {Y_HOVER_TEMPLATE}", 0.02 * (high - low)
    edge_x, edge_y = (values[outliers].clip(low + inset, high - inset) for values in (x, y))
    marker = {"symbol": "diamond", "color": base.WARNING, "opacity": 0.8}
    hover_texts = [
        f"Validation {base.format_label(x[number])}<br>Test {base.format_label(y[number])}"
        for number in outliers
    ]
    traces = [
        create_line("Equal", [low, high], [low, high], color=base.FAINT, dash="dash", width=1.5),
        create_trial_markers("Trials", x[sampled], y[sampled], sampled, hover),
        create_trial_markers("Off the scale", edge_x, edge_y, outliers, "%{text}", **marker)
        | {"text": hover_texts},
    ]
    if highlighted is not None:
        traces.append(
            base.create_highlight_marker("Recommended", x[highlighted], y[highlighted], highlighted, hover)
        )
    return create_figure(
        traces, create_axis("Validation", range=[low, high]), create_axis("Test", range=[low, high])
    )
