"""The figures and selections of the Explore page."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from hpo_web.analyses import trial_columns
from hpo_web.core.formatting import format_duration
from hpo_web.pages.dashboard.study_dashboard import StudyDashboard
from hpo_web.pages.figures import curves, pareto, surfaces, timeline
from hpo_web.pages.figures.base import Figure
from hpo_web.studies.models import Trial
from optimizer.analysis.convergence import select_evenly_spaced
from optimizer.selection.pareto import find_pareto_front

MAX_CURVES = 150
MAX_RUNNING_CURVES = 20
MAX_TIMELINE_TRIALS = 400
MAX_LISTED_PARETO_POINTS = 12


@dataclass(frozen=True)
class FigurePanel:
    """A figure and the message shown above it."""

    figure: Figure | None
    message: str


@dataclass(frozen=True)
class ParetoFrontPanel:
    """The Pareto front of the first objective (y) against another objective (x).

    Attributes:
        figure: The scatter plot of all eligible trials.
        front_size: The number of Pareto-optimal trials.
        sample_points: The trial number, y value and x value of a sample of the front.
        x_label: The label of the other objective.
        selected_trial: The trial in the `pick` query parameter, or else the best in the first objective.
        selected_values: The label and the selected trial's value of each objective.
        is_on_front: Whether the selected trial is Pareto-optimal.
    """

    figure: Figure
    front_size: int
    sample_points: list[tuple[int, float, float]]
    x_label: str
    selected_trial: Trial
    selected_values: list[tuple[str, float]]
    is_on_front: bool


class StudyExplorer:
    """The template context of the Explore page. Each property is computed on first use."""

    def __init__(self, dashboard: StudyDashboard) -> None:
        self.dashboard, self.study = dashboard, dashboard.study
        self._directions = [objective["direction"] for objective in self.study.objectives]

    @cached_property
    def parameter_names(self) -> list[str]:
        """The names of the hyperparameters in the current search space."""
        return list(self.study.space.spec)

    @cached_property
    def _ranked_parameters(self) -> list[str]:
        """Hyperparameter names, sorted: active in the recommended trial, non-parents, then by importance."""
        importances = {
            row["name"]: row["importance"] for row in self.dashboard.importance.get("parameters", [])
        }
        active_params = self.dashboard.best.trial.params if self.dashboard.best else {}
        spec = self.study.space.spec
        parents = {name for parameter_spec in spec.values() for name in parameter_spec.get("when") or ()}

        def get_rank(name: str) -> tuple[bool, bool, float, bool]:
            is_inactive = name not in active_params
            return is_inactive, name in parents, -importances.get(name, 0), "choices" in spec[name]

        return sorted(spec, key=get_rank)

    @cached_property
    def x_parameter(self) -> str:
        """The hyperparameter that the `x` query parameter selects, by default the highest-ranked one."""
        return self.dashboard.get_query_choice("x", self._ranked_parameters)

    @cached_property
    def y_parameter(self) -> str | None:
        """The hyperparameter that the `y` query parameter selects, or None if the space has only one."""
        other_names = [name for name in self._ranked_parameters if name != self.x_parameter]
        return self.dashboard.get_query_choice("y", other_names) if other_names else None

    def _get_surface_analysis(self, name: str, *parameters: str | None) -> dict[str, Any]:
        # The default hyperparameters depend on the importance analysis, so wait for its result.
        if not (self.dashboard.importance or "x" in self.dashboard.query):
            return {}
        return self.dashboard.get_analysis(name, *parameters, self.dashboard.objective_index)

    @cached_property
    def slice(self) -> dict[str, Any]:
        """The slice analysis along `x_parameter`, with a "figure" entry if it can be plotted."""
        result = self._get_surface_analysis("slice", self.x_parameter)
        if result.get("range"):
            return result | {"figure": surfaces.plot_slice(result, self.dashboard.objective_label)}
        return result

    @cached_property
    def contour(self) -> dict[str, Any]:
        """The contour analysis over both hyperparameters, with a "figure" entry if it can be plotted."""
        result = self._get_surface_analysis("contour", self.x_parameter, self.y_parameter)
        direction = self._directions[self.dashboard.objective_index]
        if result.get("range"):
            figure = surfaces.plot_contour(result, self.dashboard.objective_label, direction)
            return result | {"figure": figure}
        return result

    def _get_latest_numbers(self, mask: np.ndarray, limit: int) -> list[int]:
        return np.flatnonzero(mask)[-limit:].tolist()

    @cached_property
    def curves(self) -> FigurePanel | None:
        """The learning curves of a sample of trials, or None if none of them has a curve."""
        dashboard, scores = self.dashboard, self.dashboard.scores
        ended_numbers = np.flatnonzero(scores.has_display_state("complete", "discarded"))
        sampled_numbers = ended_numbers[select_evenly_spaced(len(ended_numbers), MAX_CURVES)].tolist()
        running_numbers = self._get_latest_numbers(scores.has_display_state("running"), MAX_RUNNING_CURVES)
        numbers = [*sampled_numbers, *running_numbers, dashboard.best_number]
        candidates = self.study.trials.filter(number__in=numbers).only(
            "study", "number", "state", "curve", "seconds"
        )
        trials = [trial for trial in candidates if curves.has_curve(trial)]
        if not trials:
            return None
        message = self._describe_savings(trials)
        if len(ended_numbers) > len(sampled_numbers):
            message += f" This is based on a subsample of {len(sampled_numbers)} trials."
        figure = curves.plot_study_curves(
            trials, dashboard.metric_label, dashboard.step_label, scores.direction, dashboard.best_number
        )
        return FigurePanel(figure, message)

    def _describe_savings(self, trials: list[Trial]) -> str:
        """Describe the steps and time that early discarding saved, estimated from `trials`."""
        discarded_trials = [trial for trial in trials if trial.state == Trial.State.DISCARDED]
        if not discarded_trials:
            return "No trial has been discarded early."
        scores = self.dashboard.scores
        max_steps = self.study.search.get("max_steps") or max(trial.curve[-1][0] for trial in trials)
        step_fraction = fmean(
            min(1, max(trial.curve[-1][0], 1) / max(max_steps, 1)) for trial in discarded_trials
        )
        discarded_count = int(scores.has_display_state("discarded").sum())
        total_count = int(scores.has_display_state("complete", "discarded").sum())
        message = (
            f"{discarded_count:,} of {total_count:,} trials were discarded, "
            f"on average after {step_fraction:.0%} of their steps. "
            f"That saved {(1 - step_fraction) * discarded_count / total_count:.0%} of all steps"
        )
        spent_seconds = np.nansum(scores.seconds[scores.has_display_state("discarded")])
        saved_seconds = spent_seconds * (1 / step_fraction - 1)
        if saved_seconds >= 1:
            message += f": about {format_duration(saved_seconds)}, if all steps take equally long"
        return f"{message}."

    @cached_property
    def timeline(self) -> FigurePanel | None:
        """The worker timeline of the latest trials, or None if no trial has started."""
        numbers = self._get_latest_numbers(
            ~self.dashboard.scores.has_display_state("queued"), MAX_TIMELINE_TRIALS
        )
        trials = self.study.trials.filter(number__in=numbers, started__isnull=False)
        fields = ["number", "state", "excluded", "lease_expiry_count", "worker", "started", "finished"]
        rows: list[Any] = list(trials.values_list(*fields, named=True))
        if not rows:
            return None
        first_start = min(row.started for row in rows)
        now = self.study.last_tick_at or first_start
        intervals = [
            timeline.TrialInterval(
                row.number,
                trial_columns.get_display_state(row.state, row.excluded, row.lease_expiry_count),
                row.worker,
                (row.started - first_start).total_seconds(),
                (max(row.finished or now, row.started) - first_start).total_seconds(),
            )
            for row in rows
        ]
        span_seconds = max(interval.end for interval in intervals)
        busy_seconds = sum(interval.end - interval.start for interval in intervals)
        concurrency = busy_seconds / span_seconds if span_seconds else 0
        scope = f"the latest {len(intervals)} trials" if len(numbers) == MAX_TIMELINE_TRIALS else "the study"
        duration = format_duration(span_seconds)
        message = f"Over {scope}, which took {duration}, {concurrency:.1f} trials ran at a time on average."
        return FigurePanel(timeline.plot_worker_timeline(intervals), message)

    @cached_property
    def pareto_front(self) -> ParetoFrontPanel | None:
        """The Pareto front panel, or None without a second objective or an eligible trial."""
        dashboard, x_index = self.dashboard, self.dashboard.objective_index or 1
        if len(dashboard.objective_labels) < 2:
            return None
        eligible, mean_values = trial_columns.get_eligible_values(self.study)
        if not len(eligible):
            return None
        values = np.full((self.study.next_number, len(dashboard.objective_labels)), np.nan)
        values[eligible.numbers] = mean_values
        x, y = values[:, x_index], values[:, 0]
        directions = [self._directions[x_index], self._directions[0]]
        front = eligible.numbers[find_pareto_front(eligible.costs[:, [0, x_index]])][::-1]
        requested_number = dashboard.query.get("pick", "")[:12]
        selected_number = int(requested_number) if requested_number.isdecimal() else len(y)
        if selected_number >= len(y) or not np.isfinite(y[selected_number]):
            selected_number = int(front[-1])
        listed_numbers = front[select_evenly_spaced(len(front), MAX_LISTED_PARETO_POINTS)][::-1].tolist()
        selected_trial = self.study.trials.get(number=selected_number)
        labels = [dashboard.objective_labels[x_index], dashboard.metric_label]
        return ParetoFrontPanel(
            pareto.plot_pareto_front(x, y, front, selected_number, labels, directions),
            len(front),
            [(number, float(y[number]), float(x[number])) for number in listed_numbers],
            dashboard.objective_labels[x_index],
            selected_trial,
            list(zip(dashboard.objective_labels, values[selected_number].tolist(), strict=True)),
            selected_number in front,
        )
