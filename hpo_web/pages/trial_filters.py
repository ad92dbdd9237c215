"""A column of the trial table, with the filter that the query string sets on it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from django.http import QueryDict

from hpo_web.core.formatting import format_parameter


@dataclass(frozen=True)
class TrialColumn:
    """The values of one objective, hyperparameter or the duration, for all trials of a study.

    Attributes:
        key: The column's name in the query parameters `min:KEY`, `max:KEY` and `is:KEY`.
        label: The column header.
        values: Indexed by trial number. A choice is stored as its index, and a missing value as NaN.
        query: The query string of the request.
        choices: The choices of a categorical or ordinal hyperparameter, otherwise None.
        log: Whether the hyperparameter has a log scale.
    """

    key: str
    label: str
    values: np.ndarray
    query: QueryDict
    choices: list[Any] | None = None
    log: bool = False

    def _parse_bound(self, side: str) -> float | None:
        try:
            bound = float(self.query.get(f"{side}:{self.key}", ""))
        except ValueError:
            return None
        return bound if math.isfinite(bound) and self.choices is None else None

    @cached_property
    def low(self) -> float | None:
        """The lower bound in the query parameter `min:KEY`, or None."""
        return self._parse_bound("min")

    @cached_property
    def high(self) -> float | None:
        """The upper bound in the query parameter `max:KEY`, or None."""
        return self._parse_bound("max")

    @cached_property
    def selected_indexes(self) -> list[int]:
        """The indexes of the choices that the query parameters `is:KEY` select."""
        requested_indexes = set(self.query.getlist(f"is:{self.key}"))
        return [index for index in range(len(self.choices or ())) if str(index) in requested_indexes]

    @property
    def options(self) -> list[tuple[str, bool]]:
        """The label of each choice, and whether the filter selects it."""
        return [
            (format_parameter(choice), index in self.selected_indexes)
            for index, choice in enumerate(self.choices or ())
        ]

    @property
    def description(self) -> str:
        """The filter as text, or an empty string if the column is not filtered."""
        if self.selected_indexes:
            return f"{self.label}: {', '.join(label for label, is_selected in self.options if is_selected)}"
        if self.low is not None and self.high is not None:
            return f"{self.label}: {format_parameter(self.low)} to {format_parameter(self.high)}"
        if self.low is not None:
            return f"{self.label} ≥ {format_parameter(self.low)}"
        return "" if self.high is None else f"{self.label} ≤ {format_parameter(self.high)}"

    @property
    def query_without_filter(self) -> str:
        """The query string with this column's filter and the page number removed."""
        query = self.query.copy()
        for name in (f"min:{self.key}", f"max:{self.key}", f"is:{self.key}", "page"):
            query.pop(name, None)
        return query.urlencode()

    def compute_mask(self) -> np.ndarray:
        """Return a boolean array, indexed by trial number, of the trials that pass the filter."""
        if self.selected_indexes:
            return np.isin(self.values, self.selected_indexes)
        low, high = -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high
        return (self.values >= low) & (self.values <= high)
