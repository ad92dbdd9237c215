"""Heuristic inference of a search space from the values of imported trials, for the user to confirm."""

import math
from collections import Counter
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from hpo_web.importing.readers.literals import cast_whole_floats
from hpo_web.importing.readers.parsed_study import BLANK, ParsedStudy
from optimizer.space.parameters import get_choice_key, is_number
from optimizer.space.parsing import MAX_EXACT_INTEGER

MAX_DISCRETE_VALUES = 20
MAX_PARENT_CANDIDATES = 50  # avoids quadratic time in the number of columns
MAX_CLAUSES = 3
SIGNIFICANCE_LEVEL = 1e-4  # for the hypothesis that a clause matches the inactive rows by chance


class _ParameterColumn:
    """One hyperparameter's values across the trials, encoded as a categorical variable.

    Attributes:
        levels: The distinct values.
        codes: For each trial, the index of its value in `levels`, or -1 for a blank.
        is_numeric: Whether all levels are numbers.
        is_imputed: Whether the tool wrote the lower bound, and not a blank, for inactive trials.
        is_empty: For each trial, whether its cell is blank or may have been imputed.
    """

    def __init__(self, cells: list[Any], imputes_inactive: bool) -> None:
        code_by_key: dict[Any, int] = {}
        codes = [
            -1 if cell is BLANK else code_by_key.setdefault(get_choice_key(cell), len(code_by_key))
            for cell in cells
        ]
        self.codes = np.array(codes, int)
        self.levels = [value for value, _ in code_by_key]
        self.is_numeric = all(map(is_number, self.levels))
        self.is_empty = self.codes < 0
        self.is_imputed = imputes_inactive and not self.is_empty.any() and len(self.levels) > 1
        if self.is_imputed:
            # A categorical is imputed with its first choice. The file does not name it, so use the mode.
            imputed_code = np.argmin(self.levels) if self.is_numeric else np.bincount(self.codes).argmax()
            self.is_empty = self.codes == imputed_code

    def fit_clause(self, row_mask: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return the narrowest `when` clause that holds in `row_mask`, and the mask of rows that match it."""
        is_allowed = np.zeros(len(self.levels) + 1, bool)  # the last entry is for the code -1
        is_allowed[self.codes[row_mask]] = True
        values = [value for value, is_used in zip(self.levels, is_allowed, strict=False) if is_used]
        if not self.is_numeric:
            return values, is_allowed[self.codes]
        low, high = min(values), max(values)
        is_allowed[:-1] = [low <= value <= high for value in self.levels]
        sides = (("min", low, min(self.levels)), ("max", high, max(self.levels)))
        bounds = {side: cast_whole_floats([bound])[0] for side, bound, extreme in sides if bound != extreme}
        return bounds, is_allowed[self.codes]


def infer_space(parsed_study: ParsedStudy, is_pruned: np.ndarray) -> dict[str, Any]:
    """Infer each hyperparameter's type, bounds and condition. Bounds that the file specifies are kept.

    Args:
        parsed_study: The parsed file. Blanks that no condition explains are reported in its `notes`.
        is_pruned: For each trial, whether the tool pruned it.

    Returns:
        The search space in its JSON form, with parents before their children.
    """
    imputes_inactive = parsed_study.imputes_inactive
    # An incomplete trial may have ended before it sampled all its hyperparameters.
    is_complete = np.array(
        [imputes_inactive or trial["state"] == "complete" for trial in parsed_study.trials], bool
    )
    if not is_complete.any():
        is_complete = is_pruned if is_pruned.any() else ~is_complete
    columns = {
        name: _ParameterColumn(cells, imputes_inactive)
        for name, cells in parsed_study.parameter_columns.items()
    }
    conditions = _infer_conditions(columns, is_complete, is_pruned)
    space = dict(parsed_study.space or {})
    for name, cells in parsed_study.parameter_columns.items():
        column, values = columns[name], [cell for cell in cells if cell is not BLANK]
        clause_masks = [
            columns[parent].fit_clause(~column.is_empty)[1] for parent in conditions.get(name, ())
        ]
        unexplained_count = int(np.all([is_complete, column.codes < 0, *clause_masks], axis=0).sum())
        if name not in space:
            space[name] = _infer_spec(values)
            is_discrete = len(column.levels) <= min(MAX_DISCRETE_VALUES, len(values) / 2)
            if unexplained_count and parsed_study.null_is_blank and (is_discrete or "choices" in space[name]):
                space[name], unexplained_count = _infer_spec([*values, None]), 0
        if unexplained_count:
            parsed_study.notes.append(
                f"{name} is missing from {unexplained_count:,} trials, and no condition explains it."
            )
        if name in conditions:
            space[name] = space[name] | {"when": conditions[name]}
    return _sort_topologically(space)


def _sort_topologically(space: dict[str, Any]) -> dict[str, Any]:
    sorter = TopologicalSorter({name: list(spec.get("when", ())) for name, spec in space.items()})
    return {name: space[name] for name in sorter.static_order()}


def _infer_conditions(
    columns: dict[str, _ParameterColumn], is_complete: np.ndarray, is_pruned: np.ndarray
) -> dict[str, dict[str, Any]]:
    """Return the `when` condition of each conditional hyperparameter, skipping any that forms a cycle."""
    parent_names = [
        name
        for name, column in columns.items()
        if 1 < len(column.levels) <= min(MAX_DISCRETE_VALUES, len(column.codes) / 2)
    ]
    parent_names.sort(key=lambda name: (columns[name].is_numeric, len(columns[name].levels)))
    conditions: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        if column.is_empty.any() and not column.is_empty.all():
            parents = {
                parent: columns[parent] for parent in parent_names[:MAX_PARENT_CANDIDATES] if parent != name
            }
            if condition := _infer_condition(column, parents, is_complete, is_pruned):
                try:
                    TopologicalSorter(conditions | {name: condition}).prepare()
                except CycleError:
                    continue
                conditions[name] = condition
    return conditions


def _infer_condition(
    child: _ParameterColumn,
    parents: dict[str, _ParameterColumn],
    is_complete: np.ndarray,
    is_pruned: np.ndarray,
) -> dict[str, Any]:
    """Select, by greedy set cover, the clauses on `parents` that exclude the rows where `child` is empty.

    Pruned trials count too, because every trial of a branch may have been pruned. Unless the clauses
    explain every blank, only the statistically significant ones are returned.
    """
    is_present = ~child.is_empty
    is_remaining = is_present | is_complete | is_pruned
    candidates = {
        name: parent.fit_clause(is_present)
        for name, parent in parents.items()
        # A sibling is blank in the same rows, and explains nothing.
        if (parent.codes[is_present] >= 0).all() and (parent.codes[child.is_empty & is_remaining] >= 0).any()
    }
    for name, (_, is_match) in list(candidates.items()):  # a pruned trial may not have sampled the parent
        if not (is_remaining & ~is_match & (is_complete | (parents[name].codes >= 0))).any():
            del candidates[name]
    condition: dict[str, Any] = {}
    insignificant_parents: list[str] = []
    while candidates and len(condition) < MAX_CLAUSES:
        name = min(candidates, key=lambda parent: int((is_remaining & candidates[parent][1]).sum()))
        clause, is_match = candidates.pop(name)
        if clause and (excluded_count := int((is_remaining & ~is_match).sum())):
            condition[name], is_remaining = clause, is_remaining & is_match
            # The rate of empty cells among the remaining rows, with Laplace smoothing.
            empty_rate = (child.is_empty[is_remaining].sum() + 1) / (is_remaining.sum() + 2)
            empty_probability = max(empty_rate, child.is_imputed / len(child.levels))
            if insignificant_parents or empty_probability**excluded_count > SIGNIFICANCE_LEVEL:
                insignificant_parents.append(name)
    must_explain = is_complete if child.is_empty[is_complete].any() else is_pruned
    is_exact = not child.is_imputed and not child.is_empty[is_remaining & must_explain].any()
    return {
        name: clause for name, clause in condition.items() if is_exact or name not in insignificant_parents
    }


def _infer_spec(values: list[Any]) -> dict[str, Any]:
    """Return the categorical, ordinal, float or int spec that covers `values`."""
    counts = Counter(map(get_choice_key, values))
    distinct_values = [value for value, _ in counts]
    # 1 and 1.0 have no order, and as a count and a fraction they may be opposite extremes.
    if (
        not all(map(is_number, distinct_values))
        or len(set(distinct_values)) < len(distinct_values) <= MAX_DISCRETE_VALUES
    ):
        choices = sorted(
            distinct_values, key=lambda value: (0, value, "") if is_number(value) else (1, 0, str(value))
        )
        return {"type": "categorical", "choices": choices}
    numbers = sorted(distinct_values)
    is_integer = all(isinstance(number, int) and abs(number) <= MAX_EXACT_INTEGER for number in numbers)
    low, high = numbers[0], numbers[-1]
    is_dense = is_integer and high - low < 2 * len(numbers)
    is_discrete = len(numbers) <= min(MAX_DISCRETE_VALUES, len(values) / 2) and not is_dense
    # A range would turn the count 1 into the fraction 1.0, as in max_features.
    has_mixed_types = len(numbers) <= MAX_DISCRETE_VALUES and len(set(map(type, numbers))) > 1
    if len(numbers) == 1 or is_discrete or has_mixed_types:
        return {"type": "ordinal", "choices": numbers}
    log_option = {"log": True} if _is_log_uniform(np.array(values, float)) else {}
    if not is_integer:
        return {"type": "float"} | _round_bounds_outward(low, high) | log_option
    step = math.gcd(*(number - low for number in numbers))
    step_option = {"step": step} if step > 1 and len(numbers) > 5 else {}
    return {"type": "int", "low": low, "high": high} | log_option | step_option


def _is_log_uniform(values: np.ndarray) -> bool:
    """Return whether `values` have a clearly higher likelihood under a log-uniform than a uniform model."""
    low, high = values.min(), values.max()
    if low <= 0 or high < 10 * low:
        return False
    return bool(np.log(values).mean() + math.log(math.log(high) - math.log(low)) < math.log(high - low) - 0.1)


def _round_bounds_outward(low: float, high: float) -> dict[str, float]:
    """Round the bounds outward to two significant digits, since samples lie inside the true bounds."""

    def round_bound(bound: float, rounding: str) -> float:
        last_digit_exponent = Decimal(str(min(abs(bound) or 1, high - low))).adjusted() - 1
        precision = max(1, Decimal(str(bound)).adjusted() - last_digit_exponent + 1)
        return float(Context(precision, rounding).create_decimal(str(bound)))

    return {"low": round_bound(low, ROUND_FLOOR), "high": round_bound(high, ROUND_CEILING)}
