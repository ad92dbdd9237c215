"""The parser returns every record's cells and line number, whatever its width and quoting."""

import csv
import io
import random

import pytest

from optimizer.tables.formats.csv_parser import parse_block, parse_records

CELLS = ["", "a", " b ", "1,5", "x§y", '"', 'say "hi"', "two\nlines", "\n\n", "crème"]


@pytest.mark.parametrize("separator", [",", "\t", "|", "§"])
@pytest.mark.parametrize("seed", range(10))
def test_written_records_round_trip_with_line_numbers(separator, seed):
    rng, output, expected = random.Random(seed), io.StringIO(), []
    writer = csv.writer(output, delimiter=separator, lineterminator="\n")
    for _ in range(30):
        output.write("\n" * rng.choice([0, 0, 2]))
        cells = ["first", *rng.choices(CELLS, k=rng.randint(0, 4))]
        expected.append((7 + output.getvalue().count("\n"), cells))
        writer.writerow(cells)

    assert [record for record in parse_records(output.getvalue(), separator, 7) if record[1][0]] == expected
    block = parse_block(output.getvalue(), separator, 7, column_count=3)
    rows = [[cell or "" for cell in row.values()] for row in block.table.to_pylist()]
    assert list(zip(block.lines, rows, strict=True)) == [record for record in expected if len(record[1]) == 3]
    assert list(block.ragged_records) == [record for record in expected if len(record[1]) != 3]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('a, "b, c"', ["a", "b, c"]),
        ('"a, ""b""", "c"', ['a, "b"', "c"]),
        ('"a, b" ,c', ["a, b ", "c"]),
        ('7" nail,c', ['7" nail', "c"]),
        ('"5 inch,c', ['"5 inch', "c"]),
        ('7" nail,"c', ['7" nail', "c"]),
    ],
)
def test_irregular_quoting_does_not_affect_the_next_record(line, expected):
    assert list(parse_records(f'{line}\n"x",y', ",", 1)) == [(1, expected), (2, ["x", "y"])]
