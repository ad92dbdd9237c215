"""Which trials are eligible to be the best, and with which values.

The recommendation, convergence, the Pareto front and the ensemble all use `select_eligible`.
It imports NumPy only, because the web process calls it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from optimizer.selection import pareto
from optimizer.trials import State, Trial


@dataclass(frozen=True)
class TrialColumns:
    """The trials of a search as parallel arrays, with one row per trial in any order.

    A trial that is neither complete nor failed (running, discarded, cancelled or excluded) has no effect.
    """

    numbers: np.ndarray
    configuration_ids: np.ndarray  # equal for the runs of one configuration
    is_complete: np.ndarray
    is_failed: np.ndarray
    is_feasible: np.ndarray
    costs: np.ndarray  # one column per objective; lower is better


@dataclass(frozen=True)
class EligibleTrials:
    """The first complete run of each eligible configuration, by ascending trial number."""

    rows: np.ndarray  # indices into the `TrialColumns`
    numbers: np.ndarray
    costs: np.ndarray  # means over the configuration's complete runs, one column per objective
    run_counts: np.ndarray
    all_reruns_failed: bool = False  # of every feasible configuration, so none was rejected for that reason
    rejected_number: int | None = None  # a trial that would be the best if its reruns had not failed

    def __len__(self) -> int:
        return len(self.rows)

    def get_ranking(self) -> np.ndarray:
        """Return indices by ascending mean cost of the first objective, and by trial number in a tie."""
        return np.argsort(self.costs[:, 0], kind="stable")

    def get_pareto_front(self) -> np.ndarray:
        """Return the indices of the non-dominated mean costs, by ascending first objective."""
        return pareto.find_pareto_front(self.costs)


@dataclass(frozen=True)
class _Configurations:
    """The feasible configurations that have a complete run."""

    first_rows: np.ndarray
    mean_costs: np.ndarray
    min_costs: np.ndarray  # of the first objective
    run_counts: np.ndarray
    has_failed_rerun: np.ndarray


def select_eligible(columns: TrialColumns) -> EligibleTrials:
    """Select the eligible trials, and average their costs over reruns.

    A configuration is eligible if it has a complete run and all its complete runs are feasible, except:

    - if all its reruns failed, unless that holds for every configuration;
    - if it ran once and beats the means of the finalists, which are two or more rerun configurations
      that each once scored at least as well as every single run. Its selection bias is uncorrected.

    Omitting a configuration that ran once and does not have the best such cost changes nothing for the
    others, so a caller that needs only the best trial may omit those rows.

    Args:
        columns: The trials.

    Returns:
        One trial per eligible configuration.
    """
    configurations = _aggregate_runs(columns)
    costs = configurations.mean_costs[:, 0]
    is_confirmed = configurations.run_counts > 1
    is_rejected = configurations.has_failed_rerun & ~is_confirmed
    if all_reruns_failed := bool(len(costs) and is_rejected.all()):
        is_rejected = ~is_rejected
    is_eligible = ~is_rejected

    is_rerun = is_confirmed | configurations.has_failed_rerun
    best_single_cost = costs[~is_rerun].min(initial=np.inf)
    finalist_count = np.count_nonzero(is_rerun & (configurations.min_costs <= best_single_cost))
    if finalist_count > 1 and is_confirmed.any() and best_single_cost < costs[is_confirmed].min():
        is_eligible &= is_confirmed | (costs > costs[is_confirmed].min())

    numbers = columns.numbers[configurations.first_rows]
    order = np.argsort(numbers)
    indices, rejected = order[is_eligible[order]], order[is_rejected[order]]
    rejected = rejected[costs[rejected] < costs[indices].min(initial=np.inf)]
    return EligibleTrials(
        rows=configurations.first_rows[indices],
        numbers=numbers[indices],
        costs=configurations.mean_costs[indices],
        run_counts=configurations.run_counts[indices],
        all_reruns_failed=all_reruns_failed,
        rejected_number=int(numbers[rejected[costs[rejected].argmin()]]) if len(rejected) else None,
    )


def _aggregate_runs(columns: TrialColumns) -> _Configurations:
    rows = np.flatnonzero(columns.is_complete)
    rows = rows[np.lexsort((columns.numbers[rows], columns.configuration_ids[rows]))]
    ids, starts, run_counts = np.unique(
        columns.configuration_ids[rows], return_index=True, return_counts=True
    )
    first_rows, costs = rows[starts], columns.costs[rows]
    min_costs, max_costs = np.minimum.reduceat(costs, starts), np.maximum.reduceat(costs, starts)
    # Clipping makes the mean of equal costs exact, so that rounding cannot break a tie.
    mean_costs = (np.add.reduceat(costs, starts) / run_counts[:, None]).clip(min_costs, max_costs)

    failed_rows = np.flatnonzero(columns.is_failed)
    failed_rows = failed_rows[np.isin(columns.configuration_ids[failed_rows], ids)]
    last_failure_numbers = np.full(len(ids), -1)
    indices = np.searchsorted(ids, columns.configuration_ids[failed_rows])
    np.maximum.at(last_failure_numbers, indices, columns.numbers[failed_rows])
    has_failed_rerun = last_failure_numbers > columns.numbers[first_rows]  # an earlier failure was retried

    is_feasible = np.logical_and.reduceat(columns.is_feasible[rows], starts)
    arrays = (first_rows, mean_costs, min_costs[:, 0], run_counts, has_failed_rerun)
    return _Configurations(*(array[is_feasible] for array in arrays))


def rank_trials(trials: Iterable[Trial], sign: float) -> list[Trial]:
    """Return the eligible trials, from the best to the worst mean of the first objective.

    Args:
        trials: All trials of a search, the failed ones included.
        sign: 1 if the first objective is minimized, and -1 if it is maximized.
    """
    trials = list(trials)
    columns = TrialColumns(
        numbers=np.array([trial.number for trial in trials], dtype=int),
        configuration_ids=np.array([trial.key for trial in trials], dtype=str),
        is_complete=np.array([trial.state == State.COMPLETE for trial in trials], dtype=bool),
        is_failed=np.array([trial.state == State.FAILED for trial in trials], dtype=bool),
        is_feasible=np.array([trial.is_feasible for trial in trials], dtype=bool),
        costs=sign * np.array([trial.value for trial in trials], dtype=float)[:, None],
    )
    eligible = select_eligible(columns)
    return [trials[row] for row in eligible.rows[eligible.get_ranking()]]
