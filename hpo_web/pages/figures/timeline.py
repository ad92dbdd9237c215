"""The timeline figure of which worker ran which trial."""

from collections import defaultdict
from dataclasses import dataclass

from hpo_web.core.formatting import format_duration
from hpo_web.pages.figures import base
from hpo_web.pages.figures.base import Figure, create_axis, create_figure
from hpo_web.pages.figures.convergence import select_time_unit

STATE_COLORS = {
    "complete": base.ACCENT,
    "running": base.TRAIN_COLOR,
    "failed": base.DANGER,
    "lost": base.WARNING,
}
MAX_LABELED_LANES = 24


@dataclass(frozen=True)
class TrialInterval:
    """The time that a trial ran on a worker. `start` and `end` are seconds since the earliest start."""

    number: int
    display_state: str
    worker: str
    start: float
    end: float


def assign_lanes(intervals: list[TrialInterval]) -> dict[int, tuple[str, int]]:
    """Map each trial number in `intervals` to its worker and a track on which no trials overlap."""
    track_ends_by_worker: defaultdict[str, list[float]] = defaultdict(list)
    lane_by_trial = {}
    for interval in sorted(intervals, key=lambda interval: interval.start):
        track_ends = track_ends_by_worker[interval.worker]
        track = next(
            (index for index, end in enumerate(track_ends) if end <= interval.start), len(track_ends)
        )
        track_ends[track : track + 1] = [interval.end]
        lane_by_trial[interval.number] = interval.worker, track
    return lane_by_trial


def plot_worker_timeline(intervals: list[TrialInterval]) -> Figure:
    """Plot one bar for each of `intervals`, colored by state, with a row for each track of each worker."""
    lane_by_trial = assign_lanes(intervals)
    row_by_lane = {lane: row for row, lane in enumerate(sorted(set(lane_by_trial.values())))}
    unit_seconds, unit = select_time_unit(max(interval.end for interval in intervals))
    traces = []
    for display_state in sorted({interval.display_state for interval in intervals}):
        state_intervals = [interval for interval in intervals if interval.display_state == display_state]
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                "name": display_state.capitalize(),
                "base": [interval.start / unit_seconds for interval in state_intervals],
                "x": [(interval.end - interval.start) / unit_seconds for interval in state_intervals],
                "y": [row_by_lane[lane_by_trial[interval.number]] for interval in state_intervals],
                "width": 0.6,
                "customdata": [interval.number for interval in state_intervals],
                "hovertext": [
                    f"Trial {interval.number}<br>{format_duration(interval.end - interval.start)}"
                    for interval in state_intervals
                ],
                "hoverinfo": "text",
                "marker": {"color": STATE_COLORS.get(display_state, base.FAINT), "line": {"width": 0}},
            }
        )
    names = [(worker if len(worker) < 20 else f"…{worker[-18:]}") or "Unnamed" for worker, _ in row_by_lane]
    ticks = (
        base.create_category_ticks(names)
        if len(row_by_lane) <= MAX_LABELED_LANES
        else {"showticklabels": False}
    )
    y_axis = create_axis(range=[len(row_by_lane) - 0.5, -0.5], showgrid=False, fixedrange=True, **ticks)
    height = 100 + min(36 * len(row_by_lane), 420)
    return create_figure(
        traces, create_axis(f"Time ({unit})", rangemode="tozero"), y_axis, barmode="overlay", height=height
    )
