"""Durations are numbers of seconds, and a second file must use the training table's units."""

import numpy as np
import pandas as pd
import pytest

from optimizer import InputError
from optimizer.tables.reader import convert_series, read_like
from optimizer.tables.schema import Reading

SECONDS = np.random.default_rng(0).integers(60, 4_000_000, 50)
DURATIONS = pd.to_timedelta(SECONDS, "s")


def make_csv(values):
    return pd.DataFrame({"key": "k", "x": values}).to_csv(index=False)


@pytest.mark.parametrize(
    "format_duration",
    [
        str,
        lambda duration: str(duration.to_pytimedelta()),
        pd.Timedelta.isoformat,
        lambda duration: "{}.{:02}:{:02}:{:02}".format(*duration.components),
        lambda duration: "{}:{:02}:{:02}".format(duration // pd.Timedelta("1h"), *duration.components[2:]),
        lambda duration: "{}d {}h {}m {}s".format(*duration.components),
    ],
)
def test_durations_are_read_as_seconds(read_unambiguous, format_duration):
    table = read_unambiguous(make_csv([format_duration(duration) for duration in DURATIONS]))
    assert table.frame["x"].tolist() == SECONDS.tolist()
    assert table.reading.units == {"x": "seconds"}


def test_negative_fractional_and_missing_durations(read_unambiguous, to_list):
    durations = pd.to_timedelta([-3_600, 1.5, None, 86_400], "s")
    assert to_list(read_unambiguous(make_csv(durations)).frame["x"]) == [-3_600, 1.5, None, 86_400]


@pytest.mark.parametrize(
    "values", [["08:00:00", "12:00:00"], ["1m", "3m", "6m"], ["P1D", "P2D"], ["3d", "2d"]]
)
def test_few_distinct_clock_times_or_codes_are_categories(read_unambiguous, values):
    assert read_unambiguous(make_csv(values * 20)).columns[1].kind == "category"


def test_unparsable_duration_is_blocking(apply_fixes):
    assert "“soon” on line 52" in apply_fixes(make_csv([*map(str, DURATIONS), "soon"]))[0]


@pytest.mark.parametrize("durations", [DURATIONS, DURATIONS.floor("D")], ids=["seconds", "whole days"])
@pytest.mark.parametrize("row_count", [1, 50])
def test_durations_match_between_parquet_and_csv(read_unambiguous, write_file, durations, row_count):
    frame = pd.DataFrame({"key": "k", "x": durations})
    for write_first, write_second in (("to_parquet", "to_csv"), ("to_csv", "to_parquet"), ("to_csv",) * 2):
        table = read_unambiguous(getattr(frame, write_first)(index=False))
        second_path = write_file(getattr(frame[:row_count], write_second)(index=False))
        expected = table.frame["x"][:row_count].tolist()
        assert read_like(second_path, table.columns, table.reading)["x"].tolist() == expected
        assert convert_series(frame["x"][:row_count], "number", table.reading).tolist() == expected


def test_second_file_in_another_unit_is_rejected(read_unambiguous, write_file):
    table = read_unambiguous(make_csv([f"{index} kg" for index in range(30)]))
    assert read_like(write_file(make_csv(["3 kg"])), table.columns, table.reading)["x"].tolist() == [3]
    with pytest.raises(InputError, match="is in “lb”, but the training table has it in “kg”"):
        read_like(write_file(make_csv(["3 lb"])), table.columns, table.reading)


def test_rules_version_1_parses_durations_only_for_number_columns(read_unambiguous, write_file):
    assert read_unambiguous(make_csv(DURATIONS), rules_version=1).columns[1].kind != "number"
    table = read_unambiguous(pd.DataFrame({"key": "k", "x": DURATIONS}).to_parquet(), rules_version=1)
    frame = read_like(write_file(make_csv(DURATIONS)), table.columns, Reading(header=True))
    assert frame["x"].tolist() == SECONDS.tolist()
