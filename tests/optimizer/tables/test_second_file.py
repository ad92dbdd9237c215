"""A file to predict on is read with the training table's columns and kinds."""

import pandas as pd
import pytest

from optimizer.errors import InputError
from optimizer.tables.reader import convert_series, read_like
from optimizer.tables.schema import Reading

TRAINING_CSV = """id;Body mass;zip;island;seen;species
1;3,5;00501;Dream;31/01/2024;Adelie
2;4,25;98765;Biscoe;01/02/2024;Gentoo
3;5;00501;Dream;02/02/2024;Adelie
"""
EXPECTED_ROW = {"Body mass": 1.25, "zip": "00501", "island": "Dream", "seen": pd.Timestamp(2024, 4, 3)}


@pytest.fixture
def read_second(read_content, write_file):
    def read_after_training(content, training=TRAINING_CSV, optional=("id", "species"), **fields):
        table = read_content(training, **fields)
        return read_like(write_file(content), table.columns, table.reading, optional=optional)

    return read_after_training


@pytest.mark.parametrize(
    "text",
    [
        "Body mass;zip;island;seen\n1,250;00501;Dream;03/04/2024",
        "seen,ISLAND,extra,zip,body_mass\n2024-04-03, dream.,x,501.0,1.250\n",
        "To predict\n\nBody mass\tzip\tisland\tseen\n1.25\t501\tDream\t45385\n",
        "9;1,250;00501;Dream;03/04/2024;Adelie\n",
        "9,1.25,501,Dream,03/04/2024\n",
        "1.25,501,Dream,03/04/2024,Gentoo\n",
        "1.25 501 Dream 03/04/2024\n",
    ],
)
def test_single_row_is_aligned_in_any_layout(read_second, text):
    frame = read_second(text)
    assert frame[list(EXPECTED_ROW)].to_dict("records") == [EXPECTED_ROW]
    assert [name for name in frame if name in EXPECTED_ROW] == list(EXPECTED_ROW)


def test_unseen_categories_and_empty_columns_keep_their_kinds(read_second, to_list):
    frame = read_second("Body mass,zip,island,seen\n,,Torgersen,\nNA,?,7,-\n")
    assert list(map(str, frame.dtypes)) == ["float64", "category", "category", "datetime64[us]"]
    assert to_list(frame["island"]) == ["Torgersen", "7"]


def test_sparse_and_empty_rows_keep_their_index(read_second, to_list):
    training, frame = "a,x,y\nu,1,2\nv,3,4\n", pd.DataFrame({"a": [None, "u", None, "v", None], "x": None})
    assert to_list(read_second(frame.to_csv(index=False), training, ["y"])["a"]) == [None, "u", None, "v"]
    assert to_list(read_second(frame.to_parquet(), training, ["y"])["a"]) == [None, "u", None, "v", None]
    assert to_list(read_second("v,,\n\nu,1,2\nu,5,6\n", training, ["y"])["a"]) == ["v", "u", "u"]


def test_single_column_keeps_missing_values_and_decimal_commas(read_second, to_list):
    frame = read_second("x\n1,5\n\n2,5\n\n\n", "x,y\n1,2\n3,4\n", ["y"])
    assert to_list(frame["x"]) == [1.5, None, 2.5]
    frame = read_second('x\n"two\nlines"\n\nb\n', "x,y\na,2\nb,4\n", ["y"])
    assert to_list(frame["x"]) == ["two lines", None, "b"]


def test_headerless_training_table_accepts_files_with_or_without_header(read_second):
    training = "a,1.5,7\nb,2.5,8\na,3.5,9\n"
    for text in ("4.5,6\n", "size,count\n4.5,6\n", "To predict,\n4.5,6\n", "column_3,column_2\n6,4.5\n"):
        assert read_second(text, training, ["column_1"]).to_dict("records") == [
            {"column_2": 4.5, "column_3": 6}
        ]


def test_training_options_apply_to_second_file(read_second, to_list):
    training = "город,x\nОмск,1\nТула,мало\nОмск,999\n".encode("cp1251")
    options = {"encoding": "cp1251", "kinds": {"x": "number"}, "missing": {"x": ["999"]}}
    for encoding in ("cp1251", "utf-8"):
        frame = read_second("город,x\nТУЛА,много\nОмск,999\n".encode(encoding), training, (), **options)
        assert (to_list(frame["город"]), to_list(frame["x"])) == (["Тула", "Омск"], [None, None])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (
            "Body mas,zip,island,seen\n1,2,a,2024-01-01\n",
            "lacks the column 'Body mass'. Did you mean 'Body mas'",
        ),
        ("a,b,c,d\n1,2,3,4\n", "lacks the columns"),
        ("1,2\n", "2 columns and no header"),
        ("Body mass,zip,island,seen\nheavy,2,a,2024-01-01\n", "“heavy” on line 2 is not a number"),
        ("Body mass,zip,island,seen\n1,2,a,2024-01-01\n1,2\n1,2,a,2024-01-01\n", "Line 3 has 2 cells"),
        ("Body mass\tzip\tisland\tseen\n1.250\t2\ta\t2024-01-01\n", "decimals or thousands"),
        ("Body mass,zip,island,seen\n", "no rows"),
    ],
)
def test_incomplete_or_ambiguous_file_is_rejected(read_second, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_second(text)


def test_convert_series_applies_reading_rules(to_list):
    def convert(values, kind, **fields):
        series = convert_series(pd.Series(values, name="x").rename(lambda n: n + 5), kind, Reading(**fields))
        assert list(series.index) == list(range(5, 5 + len(values)))
        return to_list(series)

    assert convert(["1.5", " ", "?", None], "number", decimal=",") == [1.5, None, None, None]
    assert convert([1, "2", None], "number") == [1, 2, None]
    assert convert(pd.Categorical(["1,250"]), "number", decimal=",") == [1.25]
    assert convert([1, 999], "number", missing={"x": ["999"]}) == [1, None]
    assert convert(["03/04/2024"], "date", day_first=True) == [pd.Timestamp(2024, 4, 3)]
    assert convert([True, False], "category") == ["True", "False"]
    assert convert([1.0, None], "category") == ["1", None]
    assert convert([], "number") == convert([], "date") == convert([], "category") == []
    with pytest.raises(InputError, match="“big” on row 2"):
        convert(["1", "big"], "number")
