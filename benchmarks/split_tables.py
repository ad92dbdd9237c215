"""Generated tables for the split benchmark. Each generator draws its own sizes, effects and kind of target.

A generator returns `row_count` rows with the column `target`, and further rows of new groups or later days.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

TARGET = "target"
NEW_ROW_FRACTION = 0.18  # of the table, so new rows are as far ahead as the test rows are from the other rows

Tables = tuple[pd.DataFrame, pd.DataFrame]
TableGenerator = Callable[[np.random.Generator, int], Tables]


def _make_features(rng: np.random.Generator, row_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return independent features, and a nonlinear signal of about unit variance."""
    x = rng.normal(size=(row_count, rng.integers(3, 13))).round(3)
    return pd.DataFrame(x).add_prefix("x"), 0.8 * x[:, 0] + 0.5 * np.abs(x[:, 1]) + 0.4 * x[:, 0] * x[:, 2]


def _make_target(rng: np.random.Generator, latent: np.ndarray) -> np.ndarray:
    """Return the latent values themselves, or two or four classes cut from them."""
    if class_count := rng.choice([0, 2, 4]):
        cuts = np.quantile(latent, np.arange(1, class_count) / class_count)
        return np.array(list("abcd"))[np.searchsorted(cuts, latent)]
    return latent.round(3)


def _cut_table(frame: pd.DataFrame, row_count: int, rng: np.random.Generator | None = None) -> Tables:
    """Split `frame` into a table of `row_count` rows, shuffled if `rng` is given, and the new rows."""
    table = frame[:row_count]
    return (table.iloc[rng.permutation(row_count)] if rng else table), frame[row_count:]


def _make_dates(days: np.ndarray) -> pd.DatetimeIndex:
    return pd.Timestamp("1990-01-01") + pd.to_timedelta(days, "D")


def make_ordinary(rng: np.random.Generator, row_count: int, column: str, is_sorted: bool = False) -> Tables:
    """Generate independent rows, in which `column` has an effect of up to 1.5 times the noise."""
    total_count = 2 * row_count
    frame, signal = _make_features(rng, total_count)
    if column == "signup":
        days = rng.integers(1_500, size=total_count)
        frame[column], effect = _make_dates(days), (days - 750) / 433
    elif column == "count":
        counts = rng.poisson(rng.uniform(2, 100), total_count)
        frame["account_length"], frame["number_customer_service_calls"] = (
            counts,
            rng.poisson(1.5, total_count),
        )
        effect = np.tanh((counts - counts.mean()) / counts.std()) * 1.5
    else:
        level_count = int(
            rng.integers(8, 60) if column == "city" else rng.integers(60, max(61, row_count // 4))
        )
        levels = rng.choice(
            level_count, total_count, p=rng.dirichlet(np.full(level_count, rng.choice([1, 50])))
        )
        effect = rng.normal(size=level_count)[levels]
        frame["city"] = np.char.add("city ", (levels if column == "city" else levels // 10).astype(str))
        if column == "postcode":
            frame[column] = 10_000 + rng.permutation(80_000)[levels]
        elif rng.random() < 0.5:
            frame["population"] = rng.integers(10_000, 900_000, level_count)[levels]
    frame[TARGET] = _make_target(rng, signal + rng.uniform(0, 1.5) * effect + rng.normal(size=total_count))
    table, new_rows = _cut_table(frame, row_count)
    return (
        table.sort_values(rng.choice([TARGET, "x0", frame.columns[-2]])) if is_sorted else table
    ), new_rows


def make_grouped(rng: np.random.Generator, row_count: int, has_id: bool = True, noise: float = 0.0) -> Tables:
    """Generate entities with their own target level, and attributes with relative measurement `noise`."""
    size, total_count = int(rng.integers(2, min(30, row_count // 25))), 3 * row_count
    sizes = np.full(total_count, size) if rng.random() < 0.5 else rng.integers(1, 2 * size + 1, total_count)
    entities = np.repeat(np.arange(total_count), sizes)[:total_count]
    frame, signal = _make_features(rng, total_count)
    for name in ("height", "weight", "age")[: rng.integers(2, 4)]:
        frame[name] = (
            rng.normal(100, 10, total_count)[entities] + rng.normal(0, 10 * noise, total_count)
        ).round(1)
    if has_id:
        ids = 100_000 + rng.permutation(total_count)[entities]
        frame[rng.choice(["mrn", "patient_id"])] = (
            ids if rng.random() < 0.5 else np.char.add("P", ids.astype(str))
        )
    within_effect = rng.choice([0, 0.3]) * (signal + rng.normal(size=total_count))
    frame[TARGET] = _make_target(rng, rng.normal(size=total_count)[entities] + within_effect)
    table, new_rows = _cut_table(frame, row_count, rng if rng.random() < 0.5 else None)
    return table, new_rows[entities[row_count:] > entities[row_count - 1]]


def make_repeated_measurements(rng: np.random.Generator, row_count: int) -> Tables:
    """Generate shuffled rows of entities without an id, whose every feature is measured with noise."""
    total_count = 2 * row_count
    entities = np.arange(total_count) // rng.integers(2, min(20, row_count // 40))
    points = rng.normal(size=(total_count, rng.integers(5, 21)))[entities]
    frame = (
        pd.DataFrame(points + rng.normal(0, rng.uniform(0.02, 0.25), points.shape)).round(3).add_prefix("x")
    )
    frame[TARGET] = _make_target(rng, rng.normal(size=total_count)[entities] + 0.5 * points[:, 0])
    return _cut_table(frame, row_count, rng)


def make_dated(rng: np.random.Generator, row_count: int, has_date: bool = True) -> Tables:
    """Generate a target that drifts as a random walk with a trend. Half of dated tables are shuffled."""
    total_count = int(row_count * (1 + NEW_ROW_FRACTION))
    days = np.arange(total_count) // rng.choice([1, 1, 5])
    walk = rng.normal(size=total_count).cumsum()[days]
    level = walk / walk.std() + rng.choice([-1, 1]) * rng.uniform(0, 2) * days / days.std()
    frame, signal = _make_features(rng, total_count)
    if has_date:
        frame["date"] = _make_dates(days)
    frame[TARGET] = _make_target(rng, level + 0.3 * signal + rng.normal(0, 0.2, total_count))
    return _cut_table(frame, row_count, rng if has_date and rng.random() < 0.5 else None)


def make_panel(rng: np.random.Generator, row_count: int) -> Tables:
    """Generate stores with a row for each day, each with its own level and random walk."""
    total_count, store_count = int(row_count * (1 + NEW_ROW_FRACTION)), int(rng.integers(5, 20))
    days, stores = np.divmod(np.arange(total_count), store_count)
    walks = rng.normal(size=(days.max() + 1, store_count)).cumsum(axis=0) / np.sqrt(days.max() / 6)
    frame, signal = _make_features(rng, total_count)
    frame["store"], frame["date"] = stores, _make_dates(days)
    level = walks[days, stores] + rng.normal(size=store_count)[stores] + days / days.std()
    frame[TARGET] = _make_target(rng, level + 0.3 * signal + rng.normal(0, 0.2, total_count))
    return _cut_table(frame, row_count)


def make_leaking(rng: np.random.Generator, row_count: int) -> Tables:
    """Generate a column `leak` from the target. It is unknown for new rows, so it is shuffled there."""
    frame, signal = _make_features(rng, 2 * row_count)
    target = frame[TARGET] = _make_target(rng, signal + rng.normal(size=len(frame)))
    if target.dtype.kind == "U":
        codes = np.unique(target, return_inverse=True)[1]
        leaks = [
            codes * 10,
            np.char.add("status ", (2 * codes + rng.integers(2, size=len(frame))).astype(str)),
        ]
    else:
        frame["fee"] = rng.uniform(0, 2, len(frame)).round(3)
        leaks = [np.exp(target).round(2), (target - frame["fee"]).round(3), np.digitize(target, [-1, 0, 1])]
    frame["leak"] = leaks[rng.integers(len(leaks))]
    table, new_rows = _cut_table(frame, row_count)
    return table, new_rows.assign(leak=rng.permutation(new_rows["leak"]))


ORDINARY: dict[str, TableGenerator] = {
    f"{column}{', sorted' * is_sorted}": partial(make_ordinary, column=column, is_sorted=is_sorted)
    for is_sorted in (False, True)
    for column in ("city", "postcode", "count", "signup")
}
# Each generator with the kinds of warning that the plan is expected to apply.
STRUCTURED: dict[str, tuple[TableGenerator, set[str]]] = {
    "groups with an id": (make_grouped, {"group"}),
    "groups with noisy attributes": (partial(make_grouped, noise=0.2), {"group"}),
    "groups without an id": (partial(make_grouped, has_id=False), {"group"}),
    "near duplicates": (make_repeated_measurements, {"group"}),
    "dated": (make_dated, {"time"}),
    "panel": (make_panel, {"time"}),
    "drifting row order": (partial(make_dated, has_date=False), {"order"}),
    "leaking": (make_leaking, {"leak"}),
}
