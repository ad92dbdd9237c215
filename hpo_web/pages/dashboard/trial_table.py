"""The trial table. It is sorted and filtered in memory, so that only one page of trials is loaded.

The query string holds `sort=KEY` or `sort=-KEY`, `state=DISPLAY_STATE`, and for each column `min:KEY`,
`max:KEY` or `is:KEY`. The test score cannot be sorted or filtered, so that it is not used to select a trial.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from django.core.paginator import Page, Paginator

from hpo_web.analyses import trial_columns
from hpo_web.core.formatting import format_parameter
from hpo_web.pages.dashboard.study_dashboard import StudyDashboard
from hpo_web.pages.figures import parallel
from hpo_web.pages.figures.base import Figure
from hpo_web.pages.trial_filters import TrialColumn
from hpo_web.studies.models import Trial
from optimizer.number_format import count_distinguishing_digits

ROWS_PER_PAGE = 50
MAX_LOADED_PARAMETERS = 64  # In addition to those that the query string names.
MAX_VISIBLE_COLUMNS = 30
MAX_PARALLEL_AXES = 9
MAX_DISTINGUISHED_SCORES = 10


@dataclass(frozen=True)
class ColumnHeader:
    """The header of a sortable column."""

    label: str
    aria_sort: str  # The value of the `aria-sort` attribute, or empty.
    next_sort: str  # The `sort` query parameter that a click sets.


def _format_cell(trial: Trial, name: str, inactive_text: str) -> str:
    return format_parameter(trial.params[name]) if name in trial.params else inactive_text


class TrialTable:
    """The template context of the trial table and its parallel coordinates plot."""

    def __init__(
        self, dashboard: StudyDashboard, default_sort: str = "-number", rows_per_page: int = ROWS_PER_PAGE
    ) -> None:
        self.dashboard, self.study, self.query = dashboard, dashboard.study, dashboard.query
        self._default_sort, self._rows_per_page = default_sort, rows_per_page

    @cached_property
    def objective_columns(self) -> list[TrialColumn]:
        """One column for each objective, with the keys `value`, `value2` and so on."""
        dashboard = self.dashboard
        additional_values = (
            list(trial_columns.load_other_values(self.study).T) if len(dashboard.objective_labels) > 1 else []
        )
        labels = dashboard.objective_labels
        keys = ["value", *(f"value{number}" for number in range(2, len(labels) + 1))]
        columns = zip(keys, labels, [dashboard.scores.value, *additional_values], strict=True)
        return [TrialColumn(key, label, values, self.query) for key, label, values in columns]

    @cached_property
    def duration_column(self) -> TrialColumn:
        """The column of trial durations, in seconds."""
        return TrialColumn("seconds", "Seconds", self.dashboard.scores.seconds, self.query)

    @cached_property
    def parameter_columns(self) -> list[TrialColumn]:
        """The columns of the first `MAX_LOADED_PARAMETERS` hyperparameters and any that the query names."""
        spec = self.study.space.spec
        sort_key = self.query.get("sort", "").removeprefix("-")
        queried_keys = {sort_key} | {key.partition(":")[2] for key in self.query}
        names = [
            name
            for index, name in enumerate(spec)
            if index < MAX_LOADED_PARAMETERS or f"p:{name}" in queried_keys
        ]
        return [
            TrialColumn(
                f"p:{name}", name, values, self.query, spec[name].get("choices"), spec[name].get("log", False)
            )
            for name, values in zip(
                names, trial_columns.load_parameter_values(self.study, names).T, strict=True
            )
        ]

    @property
    def filterable_columns(self) -> list[TrialColumn]:
        """The objective, duration and hyperparameter columns."""
        return [*self.objective_columns, self.duration_column, *self.parameter_columns]

    @property
    def filtered_columns(self) -> list[TrialColumn]:
        """The columns for which the query string has a filter."""
        return [column for column in self.filterable_columns if column.description]

    @property
    def state_filter(self) -> str:
        """The display state that the `state` query parameter selects, or "" for all states."""
        return self.dashboard.get_query_choice("state", ["", *trial_columns.DISPLAY_STATES])

    @cached_property
    def filter_mask(self) -> np.ndarray:
        """A boolean array, indexed by trial number, of the trials that pass all filters."""
        mask = self.dashboard.scores.has_display_state(
            *([self.state_filter] if self.state_filter else trial_columns.DISPLAY_STATES)
        )
        for column in self.filtered_columns:
            mask &= column.compute_mask()
        return mask

    @cached_property
    def _values_by_sort_key(self) -> dict[str, np.ndarray]:
        numbers = {"number": np.arange(self.study.next_number, dtype=float)}
        return numbers | {column.key: column.values for column in self.filterable_columns}

    @cached_property
    def sort_key(self) -> str:
        """The key of the sorted column, prefixed with "-" for descending order."""
        requested_sort = self.query.get("sort", "")
        is_valid = requested_sort.removeprefix("-") in self._values_by_sort_key
        return requested_sort if is_valid else self._default_sort

    @cached_property
    def page(self) -> Page:
        """The requested page of trial numbers, after filtering and sorting."""
        numbers, key = np.flatnonzero(self.filter_mask), self.sort_key.removeprefix("-")
        keys = self._values_by_sort_key[key][numbers] * (1 if key == self.sort_key else -1)
        # Scores of discarded and excluded trials sort after those of complete trials.
        unranked = ~self.dashboard.scores.has_display_state("complete")[numbers] & (key == "value")
        ordered = numbers[np.lexsort((keys, unranked))]
        return Paginator(ordered.tolist(), self._rows_per_page).get_page(self.query.get("page"))

    def _select_parameter_columns(self, numbers: Any, limit: int) -> list[TrialColumn]:
        """Return up to `limit` hyperparameter columns for the trials `numbers`.

        Columns that are filtered or sorted have priority, then those whose values vary, then those that are
        active in the most trials.
        """
        priorities = {}
        for column in self.parameter_columns:
            values = column.values[numbers]
            values = values[np.isfinite(values)]
            if len(values) or self._is_filtered_or_sorted(column):
                varies = bool((values != values[:1]).any())
                priorities[column.key] = (self._is_filtered_or_sorted(column), varies, len(values))
        selected_keys = sorted(priorities, key=priorities.__getitem__, reverse=True)[:limit]
        return [column for column in self.parameter_columns if column.key in selected_keys]

    def _is_filtered_or_sorted(self, column: TrialColumn) -> bool:
        return bool(column.description) or column.key == self.sort_key.removeprefix("-")

    @cached_property
    def visible_columns(self) -> list[TrialColumn]:
        """The hyperparameter columns of this page, starting with those that most of its trials use."""
        numbers = list(self.page)
        columns = self._select_parameter_columns(numbers, MAX_VISIBLE_COLUMNS)
        return sorted(columns, key=lambda column: -math.floor(2 * np.isfinite(column.values[numbers]).mean()))

    def _create_header(self, key: str, label: str, descending: bool = False) -> ColumnHeader:
        order = {key: "ascending", f"-{key}": "descending"}.get(self.sort_key, "")
        return ColumnHeader(
            label, order, f"-{key}" if order == "ascending" or (descending and not order) else key
        )

    @property
    def headers(self) -> dict[str, list[ColumnHeader]]:
        """The sortable column headers, in the groups "number", "scores" and "details"."""
        maximize_flags = [objective["direction"] == "maximize" for objective in self.study.objectives]
        objectives = zip(self.objective_columns, maximize_flags, strict=True)
        return {
            "number": [self._create_header("number", "Trial")],
            "scores": [
                self._create_header(column.key, column.label, is_maximized)
                for column, is_maximized in objectives
            ],
            "details": [
                self._create_header("seconds", "Duration"),
                *(self._create_header(column.key, column.label) for column in self.visible_columns),
            ],
        }

    @property
    def significant_digits(self) -> int:
        """The number of significant digits that distinguishes the best scores on this page."""
        scores, numbers = self.dashboard.scores, list(self.page)
        costs = scores.sign * scores.value[numbers][scores.has_display_state("complete")[numbers]]
        return count_distinguishing_digits(np.unique(costs)[:MAX_DISTINGUISHED_SCORES].tolist())

    @cached_property
    def has_test_values(self) -> bool:
        """Whether any trial of the study has a test score."""
        return bool(np.isfinite(self.dashboard.scores.test_value).any())

    @cached_property
    def rows(self) -> list[tuple[Trial, list[float | None], list[str]]]:
        """Each trial on this page, with its objective values and its formatted hyperparameter values."""
        trials = self.study.trials.filter(number__in=list(self.page)).defer("log", "memo", "curve", "error")
        trials_by_number = {trial.number: trial for trial in trials}
        rows = []
        for trial in (trials_by_number[number] for number in self.page):
            values = [*trial.values, *[None] * (len(self.objective_columns) - len(trial.values))]
            cells = [_format_cell(trial, column.label, "") for column in self.visible_columns]
            rows.append((trial, values, cells))
        return rows

    @cached_property
    def parallel_figure(self) -> Figure | None:
        """The parallel coordinates plot, or None if no trial is complete."""
        scores = self.dashboard.scores
        complete_mask = scores.has_display_state("complete")
        if not complete_mask.any():
            return None
        matching_mask = complete_mask & self.filter_mask
        columns = self._select_parameter_columns(
            matching_mask if matching_mask.any() else complete_mask, MAX_PARALLEL_AXES
        )
        return parallel.plot_parallel_coordinates(
            [*columns, *reversed(self.objective_columns)], complete_mask, self.filter_mask, scores.direction
        )


def compare_parameters(dashboard: StudyDashboard, trials: list[Trial]) -> list[tuple[str, list[str], bool]]:
    """Return each hyperparameter's name, its formatted value in each of `trials`, and whether they differ.

    The rows are in the order of the search space of the study in `dashboard`.
    """
    names = dashboard.study.space.order_params({name: None for trial in trials for name in trial.params})
    rows = []
    for name in names:
        differs = len({repr(trial.params.get(name, ...)) for trial in trials}) > 1
        rows.append((name, [_format_cell(trial, name, "–") for trial in trials], differs))
    return rows
