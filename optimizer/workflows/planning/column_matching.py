"""Matching of the low-cardinality columns of two tables that share rows but not column names.

The marginal distributions of such columns are similar, so a beam search pairs them by their joint
distribution. Tables that share rows have joint counts that agree more closely than independent samples do.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

MAX_CANDIDATES = 8  # columns of the other table that are tried for one column
MAX_PAIRS = 16
MAX_BEAM_WIDTH = 24
BEAM_ROW_BUDGET = 60_000  # the beam width times the row count
MIN_MARGINAL_P_VALUE = 1e-6
FALSE_MATCH_PROBABILITY = 1e-3
PAIR_BONUS = 0.5  # in standard deviations; keeps a column that adds no evidence once all rows are distinct


@dataclass(frozen=True)
class _Pairing:
    pairs: dict[str, str]
    cell_indices: np.ndarray  # each row's combination of paired values, with the left table's rows first
    score: float


def match_columns(left: Mapping[str, np.ndarray], right: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Find a pairing of columns under which two tables have rows in common.

    Args:
        left: One table's low-cardinality columns by name, as hashes of their values.
        right: The same for the other table.

    Returns:
        The name in `right` for each paired column of `left`. It is empty unless the agreement is
        significant after correcting for the number of possible pairings.
    """
    if min(len(left), len(right)) < 2:
        return {}
    candidates = _find_candidates(left, right)
    if len(candidates) < 2:
        return {}
    left_row_count, right_row_count = (len(next(iter(table.values()))) for table in (left, right))
    row_count = left_row_count + right_row_count
    beam_width = int(np.clip(BEAM_ROW_BUDGET // row_count, 1, MAX_BEAM_WIDTH))
    beam = [_Pairing({}, np.zeros(row_count, np.int64), 0.0)]
    for name, right_names in candidates.items():
        extensions = []
        for right_name in right_names:
            codes, levels = pd.factorize(np.concatenate([left[name], right[right_name]]))
            for pairing in beam:
                if right_name not in pairing.pairs.values():
                    cell_indices = pd.factorize(pairing.cell_indices * len(levels) + codes)[0]
                    pairs = pairing.pairs | {name: right_name}
                    score = _score_agreement(cell_indices, left_row_count) + PAIR_BONUS * len(pairs)
                    extensions.append(_Pairing(pairs, cell_indices, score))
        beam = sorted([*extensions, *beam], key=lambda pairing: -pairing.score)[:beam_width]
    log_pairing_count = sum(math.log1p(len(right_names)) for right_names in candidates.values())
    log_p_value = _bound_log_p_value(beam[0].cell_indices, left_row_count) + log_pairing_count
    return beam[0].pairs if log_p_value < math.log(FALSE_MATCH_PROBABILITY) else {}


def _find_candidates(left: Mapping[str, np.ndarray], right: Mapping[str, np.ndarray]) -> dict[str, list[str]]:
    """Return for each `left` column the `right` columns with a compatible distribution, closest first."""
    left_counts, right_counts = (
        {name: pd.Series(hashes).value_counts().to_dict() for name, hashes in table.items()}
        for table in (left, right)
    )
    candidates = {}
    for name, counts in left_counts.items():
        p_values = {
            right_name: _test_homogeneity(counts, right_counts[right_name]) for right_name in right_counts
        }
        compatible_names = [
            right_name for right_name, p_value in p_values.items() if p_value > MIN_MARGINAL_P_VALUE
        ]
        if compatible_names:
            candidates[name] = sorted(
                compatible_names, key=lambda right_name: (-p_values[right_name], right_name != name)
            )
    # The least ambiguous columns come first, so that they help to disambiguate the others.
    names = sorted(candidates, key=lambda name: len(candidates[name]))[:MAX_PAIRS]
    return {name: candidates[name][:MAX_CANDIDATES] for name in names}


def _test_homogeneity(left_counts: dict[int, int], right_counts: dict[int, int]) -> float:
    """Return the p-value of Pearson's chi-square test that two sets of value counts are homogeneous."""
    if len(left_counts.keys() & right_counts.keys()) < 2:
        return 0.0
    values = sorted(left_counts.keys() | right_counts.keys())
    counts = np.array([left_counts.get(value, 0) for value in values])
    totals = counts + [right_counts.get(value, 0) for value in values]
    statistic = _compute_chi_square_terms(counts, totals, counts.sum() / totals.sum()).sum()
    return float(special.chdtrc(len(values) - 1, statistic))


def _compute_chi_square_terms(
    counts: np.ndarray, totals: np.ndarray | int, left_fraction: float
) -> np.ndarray:
    """Return Pearson's terms, which have mean 1 if `counts` follow Binomial(`totals`, `left_fraction`)."""
    return (counts - totals * left_fraction) ** 2 / (totals * left_fraction * (1 - left_fraction))


def _count_cells(cell_indices: np.ndarray, left_row_count: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each cell's row count in the left table and in both, and the left table's fraction of rows."""
    totals = np.bincount(cell_indices)
    counts = np.bincount(cell_indices[:left_row_count], minlength=len(totals))
    return counts, totals, left_row_count / len(cell_indices)


def _score_agreement(cell_indices: np.ndarray, left_row_count: int) -> float:
    """Return by how many standard deviations the chi-square statistic is below its mean."""
    counts, totals, left_fraction = _count_cells(cell_indices, left_row_count)
    variance = np.sum(2 + (1 / (left_fraction * (1 - left_fraction)) - 6) / totals)
    deficit = len(totals) - _compute_chi_square_terms(counts, totals, left_fraction).sum()
    return float(deficit / math.sqrt(max(variance, 1)))


def _bound_log_p_value(cell_indices: np.ndarray, left_row_count: int) -> float:
    """Return the log of the Chernoff bound on the chi-square statistic's lower tail under independence."""
    counts, totals, left_fraction = _count_cells(cell_indices, left_row_count)
    exponents = np.geomspace(0.01, 1e4, 25)
    log_bounds = exponents * _compute_chi_square_terms(counts, totals, left_fraction).sum()
    for total, cell_count in zip(*np.unique(totals, return_counts=True), strict=True):
        outcomes = np.arange(total + 1)
        terms = np.outer(exponents, _compute_chi_square_terms(outcomes, total, left_fraction))
        log_probabilities = stats.binom.logpmf(outcomes, total, left_fraction)
        log_bounds += cell_count * special.logsumexp(log_probabilities - terms, axis=1)
    return float(log_bounds.min())
