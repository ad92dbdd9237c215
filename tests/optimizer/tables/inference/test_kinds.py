"""Inference of column kinds, and conversion to numbers, dates, categories and text."""

import pandas as pd
import pytest


def make_csv(values, separator=";"):
    return f"key{separator}x\n" + "".join(f'k{n % 2}{separator}"{value}"\n' for n, value in enumerate(values))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1", " 2 ", "+3", "4.0", "5e0"], [1, 2, 3, 4, 5]),
        (["1.5", "NA", "?", " ", "-", "None", "#DIV/0!", "n/A", "."], [1.5] + [None] * 8),
        (["1,234.5", "12", "1,000,000", "7,250"], [1234.5, 12, 1e6, 7250]),
        (["1.234,5", "12", "7.250", ",5"], [1234.5, 12, 7250, 0.5]),
        (["1\u202f234,5", "1\xa0000", "2 000"], [1234.5, 1000, 2000]),
        (["1'234.5", "2’000"], [1234.5, 2000]),
        (["12,34,567.5", "1,00,000"], [1234567.5, 100000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["−1.5", "(2.5)", "3.5-", "１２"], [-1.5, -2.5, -3.5, 12]),
        (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12.5%", "3 %", "0"], [12.5, 3, 0]),
        ([f"{n}.5 km" for n in range(30)], [n + 0.5 for n in range(30)]),
        ([f"${n * 100:,}.5" for n in range(400)], [n * 100 + 0.5 for n in range(400)]),
        (["1.5", "inf", "-Infinity", "1e999"], [1.5, None, None, None]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
    ],
)
def test_number_notations_are_parsed(read_unambiguous, to_list, texts, expected):
    table = read_unambiguous(make_csv(texts))
    assert table.columns[1].kind == "number"
    assert to_list(table.frame["x"]) == expected
    assert (table.frame["x"].dtype == "int64") == all(n is not None and n == int(n) for n in expected)


def test_ambiguous_decimal_mark_is_blocking(apply_fixes):
    message, (decimals, thousands) = apply_fixes(make_csv(["12", "1,250", "3,500"]))
    assert "“1,250” on line 3" in message
    assert (decimals["x"].tolist(), thousands["x"].tolist()) == ([12, 1.25, 3.5], [12, 1250, 3500])


@pytest.mark.parametrize(("other_cell", "expected"), [("0,5", 1250), ("0.5", 1.25)])
@pytest.mark.parametrize("extra_row_count", [0, 2000])
def test_decimal_mark_is_inferred_from_another_column(
    read_unambiguous, other_cell, expected, extra_row_count
):
    rows = ["1.250;1"] * (30 + extra_row_count)
    rows[25] = f"1.250;{other_cell}"
    assert read_unambiguous("a;b\n" + "\n".join(rows)).frame["a"][0] == expected


def test_comma_is_thousands_separator_in_comma_separated_file(read_unambiguous):
    assert read_unambiguous(make_csv(["12", "1,250"], ",")).frame["x"].tolist() == [12, 1250]


@pytest.mark.parametrize("unparsable", ["1O.5", "3,5", "<0.1", "€4", "12%", "1.2.3", "0x10"])
def test_unparsable_number_is_blocking(apply_fixes, to_list, unparsable):
    texts = [f"{n}.125" for n in range(1, 30)]
    if unparsable == "€4":
        texts = [f"${text}" for text in texts]
    message, (numbers, categories, dropped) = apply_fixes(make_csv([*texts[:9], unparsable, *texts[9:]], ","))
    assert f"“{unparsable}” on line 11 is not a number" in message
    assert to_list(numbers["x"])[8:11] == [9.125, None, 10.125]
    assert categories["x"][9] == unparsable
    assert len(dropped) == len(texts)


def test_unparsable_cell_is_found_in_late_row(apply_fixes):
    assert (
        "line 3457" in apply_fixes(make_csv(["oops" if n == 3455 else n % 97 for n in range(5000)], ","))[0]
    )


def test_mostly_censored_measurement_is_blocking(apply_fixes):
    assert "“<LOD” on line 2" in apply_fixes(make_csv(["<LOD"] * 200 + [n / 8 for n in range(40)]))[0]


@pytest.mark.parametrize(
    "texts",
    [
        ["0", "1", "2", "0", "1", "0", "0", "0", "0", "3+"] * 5,
        ["01234", "98765", "00501"],
        ["123456789012345678901", "123456789012345678902"],
        ["None", "Gold", "-", "+"],
        ["NA", "EU", "AS", "AF"],
        ["36 months", "60 months"],
        ["1.2.10", "1.3.11", "2.0.12"],
        ["10-19", "20-29", "30-39"],
        ["10:30", "11:45"],
        ["10.0.0.1", "10.0.0.2"],
        ["AA", "Aa", "aa"],
        ["May", "June", "March"],
        ["True", "False"],
    ],
)
def test_categories_are_not_converted(read_unambiguous, texts):
    table = read_unambiguous(make_csv(texts))
    assert table.columns[1].kind == "category"
    assert table.frame["x"].tolist() == texts


def test_spelling_variants_are_merged(read_unambiguous, to_list):
    texts = ["São Paulo", "SÃO PAULO", " Sa\u0303o\xa0 Paulo", "São Paulo.", "NA", "?", "M", "m", "M"]
    assert to_list(read_unambiguous(make_csv(texts)).frame["x"]) == ["São Paulo"] * 4 + [None] * 2 + ["M"] * 3
    assert read_unambiguous(make_csv(["Yes", "YES"]), match_case=True).columns[1].distinct == 2


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-01-31", "2024-02-03"],
        ["2024/1/31", "2024/2/3"],
        ["31/01/2024", "03/02/2024"],
        ["1/31/2024", "2/3/2024"],
        ["31.01.24", "03.02.24"],
        ["31-Jan-24", "3-FEB-24"],
        ["January 31st, 2024", "Sat, Feb. 3, 2024"],
        ["31 January 2024", "2024-02-03"],
        ["2024-01-31T00:00:00Z", "2024-02-03T01:30:00+01:30"],
        ["1/31/2024 12:00 AM", "2/2/2024 7:00:00.000 PM -0500"],
    ],
)
def test_date_notations_are_parsed(read_unambiguous, to_list, texts):
    frame = read_unambiguous(make_csv([*texts, "n/a"])).frame
    assert frame["x"].dtype == "datetime64[us]"
    assert to_list(frame["x"]) == [pd.Timestamp(2024, 1, 31), pd.Timestamp(2024, 2, 3), None]


@pytest.mark.parametrize("text", ["2024-03", "03/2024", "Mar 2024", "01.03.2024"])
def test_month_is_parsed_as_its_first_day(read_unambiguous, text):
    assert read_unambiguous(make_csv([text])).frame["x"][0] == pd.Timestamp(2024, 3, 1)


def test_ambiguous_date_order_is_asked_once(apply_fixes):
    message, (day_first, month_first) = apply_fixes("a,b\n01/01/2024,05/06/2024\n03/04/2024,07/08/2024\n")
    assert "“03/04/2024” on line 3" in message
    assert (day_first["a"][1].month, day_first["b"][0].month) == (4, 6)
    assert (month_first["a"][1].month, month_first["b"][0].month) == (3, 5)


def test_date_order_is_inferred_from_another_column(read_unambiguous):
    table = read_unambiguous("a,b\n03/04/2024,12/25/2024\n")
    assert (table.frame["a"][0].month, table.reading.day_first) == (3, False)


@pytest.mark.parametrize("unparsable", ["30/02/2024", "01/25/2024", "soon"])
def test_unparsable_date_is_blocking(apply_fixes, unparsable):
    message, _ = apply_fixes(make_csv([f"{day}/01/2024" for day in range(10, 20)] + [unparsable]))
    assert f"“{unparsable}” on line 12 is not a date" in message


@pytest.mark.parametrize("number", [45322, 20240131, 1706659200, 1706659200000])
def test_numbers_are_converted_to_dates_on_request(read_unambiguous, number):
    assert read_unambiguous(make_csv([number]), kinds={"x": "date"}).frame["x"][0] == pd.Timestamp(
        2024, 1, 31
    )


def test_placeholder_becomes_missing_only_through_its_fix(read_unambiguous, to_list):
    text = "days,job\n3,cook\n999,unknown\n7,cook\n999,nurse\n"
    table = read_unambiguous(text)
    assert [column.missing for column in table.columns] == [0, 0]
    reading = table.reading
    for notice in table.notices:
        reading = reading.merged(notice.fixes[0][1])
    table = read_unambiguous(text, **vars(reading))
    assert to_list(table.frame["days"]) == [3, None, 7, None]
    assert to_list(table.frame["job"]) == ["cook", None, "cook", "nurse"]
    assert table.notices == []


def test_only_ids_constants_and_empty_columns_are_dropped(read_unambiguous):
    frame = pd.DataFrame(
        {
            "n": range(1, 61),
            "customerID": [n * 37 + 1000 for n in range(60)],
            "code": [f"{n * 7919:x}-Z" for n in range(60)],
            "unit": "kg",
            "nothing": None,
            "ticked": ["x", None] * 30,
            "weight": [n * 1.37 for n in range(60)],
            "paid": [n * n for n in range(60)],
            "year": range(1960, 2020),
            "store_id": [1, 2, 3] * 20,
            "review": [f"It broke after {n} days" for n in range(60)],
            "day": pd.date_range("2024-01-01", periods=60),
        }
    )
    table = read_unambiguous(frame.to_csv(index=False))
    assert {column.name: column.left_out for column in table.columns if column.left_out} == {
        "n": "looks like an id",
        "customerID": "looks like an id",
        "code": "looks like an id",
        "unit": "has the same value in every row",
        "nothing": "has no values",
    }
    assert [column.kind for column in table.columns[-2:]] == ["text", "date"]
    for column in table.columns:
        assert sum(count for _, count in column.distribution) + column.missing == 60
        assert column.distinct == frame[column.name].nunique()
    assert table.columns[0].distribution[:2] == [("1 to 5", 5), ("6 to 10", 5)]


def test_histogram_counts_every_extreme_value(read_unambiguous):
    rows = "".join(
        f"{(-1) ** n * 1.7e308 / (n + 1)},{5e-324 * n},{(-1) ** n * 2**62 + n}\n" for n in range(40)
    )
    columns = read_unambiguous("a,b,c\n" + rows).columns
    assert [sum(count for _, count in column.distribution) for column in columns] == [40] * 3
