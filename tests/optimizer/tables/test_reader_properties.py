"""Property tests: tables round-trip in any notation, and corruption never crashes the reader."""

import csv
import io
import json
import random
from dataclasses import asdict

import pandas as pd
import pytest

from optimizer.errors import InputError
from optimizer.tables.reader import read_like, read_table
from optimizer.tables.schema import KINDS, Column, Reading

WORDS = ["red", "dark blue", "a,b", "x;y", 'say "hi"', "crème", "None", "=A1"]


def make_random_table(rng):
    row_count = rng.randint(5, 40)
    generators = {
        "count": lambda: rng.randint(-5000, 5000),
        "size": lambda: round(rng.uniform(-3000, 3000), 2),
        "colour": lambda: rng.choice(WORDS),
        "day": lambda: pd.Timestamp(2024, rng.randint(1, 12), rng.randint(1, 28)),
    }
    names = ["size", *rng.sample(["count", "colour", "day"], rng.randint(1, 3))]
    rng.shuffle(names)
    table = {name: [generators[name]() for _ in range(row_count)] for name in names}
    for name in names:
        if name != "size" and rng.random() < 0.5:
            table[name][rng.randrange(2, row_count)] = None
    if "day" in table:
        table["day"][1] = pd.Timestamp(2024, 1, 31)
    return table


def encode_in_random_notation(table, rng):
    has_decimal_comma, has_grouping = rng.random() < 0.5, rng.random() < 0.5
    date_format = rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y/%m/%d %H:%M"])
    marker, padding = rng.choice(["", "NA", "?", "null", " ", "N/A"]), rng.choice(["", " "])

    def format_value(value):
        if value is None or isinstance(value, str):
            return value or marker
        if isinstance(value, pd.Timestamp):
            return value.strftime(date_format)
        text = format(value, "," if has_grouping else "")
        return text.translate(str.maketrans(".,", ",.")) if has_decimal_comma else text

    rows = [
        list(table),
        *([padding + format_value(v) + padding for v in row] for row in zip(*table.values(), strict=True)),
    ]
    if rng.random() < 0.3:
        rows.insert(rng.randrange(len(rows)), [])
    if rng.random() < 0.3:
        rows[:0] = [["Report of the year"] + [""] * rng.choice([0, len(table) - 1]), []]
    rows += [[""] * len(table)] * rng.choice([0, 2])
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows(rows)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def check_serialization(table):
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(table.frame.to_parquet())), table.frame)
    metadata = [asdict(part) for part in (table.reading, *table.columns, *table.notices)]
    return json.loads(json.dumps(metadata, allow_nan=False))


@pytest.mark.parametrize("seed", range(60))
def test_table_round_trips_in_any_notation(read_unambiguous, write_file, to_list, seed):
    rng = random.Random(seed)
    expected = make_random_table(rng)
    table = read_unambiguous(encode_in_random_notation(expected, rng))
    assert {name: to_list(table.frame[name]) for name in table.frame} == expected
    reading, *column_fields = check_serialization(table)
    columns = [Column(**column) for column in column_fields[: len(expected)]]
    reordered = dict(rng.sample(list(expected.items()), len(expected)))
    second_frame = read_like(
        write_file(encode_in_random_notation(reordered, rng)), columns, Reading(**reading)
    )
    pd.testing.assert_frame_equal(second_frame, table.frame)


@pytest.mark.parametrize("seed", range(60))
def test_corrupted_file_is_rejected_or_resolved_by_fixes(write_file, seed):
    rng = random.Random(seed)
    data = bytearray(encode_in_random_notation(make_random_table(rng), rng))
    for _ in range(rng.randint(1, 8)):
        offset = rng.randrange(len(data))
        data[offset : offset + rng.choice([0, 2, 20])] = rng.choice(
            [b"", b'""', b'" ', b",;", b"\n\n", b"\0\0", b"ab", b"99"]
        )
    path, reading = write_file(bytes(data)), Reading()
    try:
        for _ in range(12):
            table = read_table(path, reading)
            check_serialization(table)
            if not (blocking_notices := [notice for notice in table.notices if notice.blocking]):
                check_serialization(
                    read_table(path, reading.merged({"kinds": {table.columns[0].name: rng.choice(KINDS)}}))
                )
                return
            reading = reading.merged(rng.choice(blocking_notices[0].fixes)[1])
    except InputError as error:
        assert error.field in {"file", *vars(reading)}
        return
    pytest.fail(f"Still blocking: {blocking_notices[0].message}")
