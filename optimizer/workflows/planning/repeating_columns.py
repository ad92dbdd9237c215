"""Detection of columns whose values repeat together, like a person's height and weight in their rows."""

import numpy as np
import pandas as pd

from optimizer.workflows.planning.splits import encode_groups

SAMPLE_ROWS = 20_000
MAX_COLUMNS = 60
SEED_COLUMN_COUNT = 3
MAX_KEY_COLUMNS = 8
MIN_PAIRS = 20
MAX_PAIRS = 2_000
MIN_AGREEMENT = 0.03  # beyond chance, as Cohen's kappa
MAX_CHANCE_FRACTION = 1 / 3  # of the pairs of rows with equal keys that chance may explain
NEGLIGIBLE_CHANCE_FRACTION = 0.01
MIN_COARSE_MATCH_PROBABILITY = 0.1  # that two random rows agree in a low-cardinality column


def count_pairs(codes: np.ndarray) -> float:
    """Return the number of pairs of rows with equal codes. A negative code equals nothing."""
    sizes = np.bincount(codes[codes >= 0]).astype(float)
    return float(sizes @ (sizes - 1) / 2)


def sample_pairs(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the two row indices of random pairs with equal codes. Each row is in at most two pairs."""
    order = np.random.default_rng(0).permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    is_pair = (np.diff(codes[order]) == 0) & (codes[order][1:] >= 0)
    return order[:-1][is_pair], order[1:][is_pair]


def find_repeating_columns(
    frame: pd.DataFrame, target: str, *, include_coarse: bool = False
) -> tuple[str, ...]:
    """Find columns in which rows agree together far more often than independent columns would.

    Args:
        frame: The rows to search. A large table is sampled.
        target: The target column, which is not read.
        include_coarse: Whether to try low-cardinality columns too. Ordinary correlated categories also
            repeat together, so the caller must then confirm the groups by other evidence.

    Returns:
        Two or more column names in the table's order, or none.
    """
    if len(frame) > SAMPLE_ROWS:
        frame = frame.sample(SAMPLE_ROWS, random_state=0)
    names = [name for name in frame.columns[: 5 * MAX_COLUMNS] if name != target]
    codes = {name: encode_groups(frame, [name]) for name in names}
    pair_counts = {name: count_pairs(codes[name]) for name in names}
    names = sorted((name for name in names if pair_counts[name] >= MIN_PAIRS), key=pair_counts.__getitem__)[
        :MAX_COLUMNS
    ]
    total_pair_count = len(frame) * (len(frame) - 1) / 2
    codes = {name: codes[name] for name in names}
    match_probabilities = {name: pair_counts[name] / total_pair_count for name in names}
    agreements = {
        name: _find_most_agreeing_column([name], codes[name], codes, match_probabilities)[1] for name in names
    }
    seeds = sorted(names, key=lambda name: -agreements[name])
    keys = [
        _grow_key(seed, codes, match_probabilities, total_pair_count) for seed in seeds[:SEED_COLUMN_COUNT]
    ]
    key = max(keys, key=lambda item: item[1], default=([], 0.0))[0]
    if include_coarse and not key:
        key = _find_coarse_key(codes, match_probabilities, total_pair_count)
    return tuple(name for name in frame.columns if name in key)


def _find_coarse_key(
    codes: dict[str, np.ndarray], match_probabilities: dict[str, float], total_pair_count: float
) -> list[str]:
    """Try all low-cardinality columns as one key, since no two of them agree clearly beyond chance.

    One column may be omitted, because it may vary within a group, as a visit number does.
    """
    names = [name for name in codes if MIN_COARSE_MATCH_PROBABILITY <= match_probabilities[name] < 0.9][
        : 2 * MAX_KEY_COLUMNS
    ]
    table = pd.DataFrame({name: codes[name] for name in names})
    if len(names) <= 2:
        return []
    best_key, best_excess = [], float(MIN_PAIRS)
    for omitted_name in (None, *names):
        key = [name for name in names if name != omitted_name]
        pair_count = count_pairs(encode_groups(table, key))
        chance_pair_count = total_pair_count * float(np.prod([match_probabilities[name] for name in key]))
        excess = pair_count - chance_pair_count
        if chance_pair_count <= MAX_CHANCE_FRACTION * pair_count and excess > 1.5 * best_excess:
            best_key, best_excess = key, excess
    return best_key


def _grow_key(
    seed: str, codes: dict[str, np.ndarray], match_probabilities: dict[str, float], total_pair_count: float
) -> tuple[list[str], float]:
    """Add columns to `seed` greedily, until chance explains few of the pairs of rows with equal keys.

    Returns:
        The key's columns and its number of pairs beyond chance, or ([], 0.0) if chance explains too many.
    """
    key, groups, chance_pair_count = [seed], codes[seed], match_probabilities[seed] * total_pair_count
    pair_count = count_pairs(groups)
    while len(key) < MAX_KEY_COLUMNS and chance_pair_count > NEGLIGIBLE_CHANCE_FRACTION * pair_count:
        name, agreement = _find_most_agreeing_column(key, groups, codes, match_probabilities)
        if agreement < MIN_AGREEMENT:
            break
        combined_codes = pd.factorize(groups * (len(groups) + 1) + codes[name] + 1)[0]
        refined_groups = np.where(groups < 0, -1, combined_codes)
        if (refined_pair_count := count_pairs(refined_groups)) < MIN_PAIRS:
            break
        key.append(name)
        groups, pair_count = refined_groups, refined_pair_count
        chance_pair_count *= match_probabilities[name]
    if chance_pair_count > MAX_CHANCE_FRACTION * pair_count:
        return [], 0.0
    return key, pair_count - chance_pair_count


def _find_most_agreeing_column(
    key: list[str], groups: np.ndarray, codes: dict[str, np.ndarray], match_probabilities: dict[str, float]
) -> tuple[str, float]:
    """Return the column outside `key` that agrees most within `groups`, and its Cohen's kappa."""
    left, right = sample_pairs(groups)
    step = 1 + len(left) // MAX_PAIRS
    left, right = left[::step], right[::step]
    agreements = {"": 0.0}
    for name, values in codes.items():
        if name not in key and (probability := match_probabilities[name]) < 0.9:
            excess = np.mean((values[left] == values[right]) & (values[left] >= 0)) - probability
            if excess > 5 * np.sqrt(probability / len(left)) + 3 / len(left):
                agreements[name] = excess / (1 - probability)
    return max(agreements.items(), key=lambda item: item[1])
