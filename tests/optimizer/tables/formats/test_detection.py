"""Encodings, compression, workbooks and Parquet, and the limits on each."""

import bz2
import datetime
import decimal
import gzip
import io
import lzma
import pickle
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from optimizer.errors import InputError
from optimizer.tables.reader import read_table

TEXT = "city,°C,day,zip\nZürich,1.125,2024-01-31,01234\nOslo,,2024-02-03,98765\nOslo,-3,2024-02-04,00501\n"
ROWS = [
    ["city", "°C", "day", "zip"],
    ["Zürich", 1.125, datetime.date(2024, 1, 31), "01234"],
    ["Oslo", None, datetime.datetime(2024, 2, 3), "98765"],
    ["Oslo", -3, datetime.date(2024, 2, 4), "00501"],
]


def make_zip(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_workbook(distant_cell=None, **sheets):
    excel_workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = excel_workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if distant_cell:
        sheet[distant_cell] = 1
    excel_workbook.save(buffer)
    return buffer.getvalue()


def make_parquet(columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


EQUIVALENT_FILES = {
    "utf-8 with a BOM": lambda: TEXT.encode("utf-8-sig"),
    "utf-16": lambda: TEXT.encode("utf-16"),
    "utf-16, big-endian": lambda: ("\ufeff" + TEXT).encode("utf-16-be"),
    "cp1252": lambda: TEXT.encode("cp1252"),
    "gzip": lambda: gzip.compress(TEXT.encode()),
    "bzip2": lambda: bz2.compress(TEXT.encode(), 1),
    "xz": lambda: lzma.compress(TEXT.encode(), preset=0),
    "zip": lambda: make_zip(table=TEXT),
    "xlsx": lambda: make_workbook(data=ROWS),
    "xlsx with a title": lambda: make_workbook(
        data=[[], [None, "Weather"], [], *([None, *row] for row in ROWS)]
    ),
    "xlsx with a cover": lambda: make_workbook(cover=[["Weather"]], data=ROWS),
    "parquet": lambda: pd.read_csv(io.StringIO(TEXT), dtype={"zip": str}, parse_dates=["day"]).to_parquet(),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_every_format_gives_the_same_table(read_unambiguous, name):
    pd.testing.assert_frame_equal(
        read_unambiguous(EQUIVALENT_FILES[name]()).frame, read_unambiguous(TEXT).frame
    )


@pytest.mark.parametrize("word", ["\x1b[32mgrün\x1b[0m", "°±²", "坟底疵呼", "👩\u200d🔬 ✅"])
def test_valid_utf8_is_detected_as_utf8(read_unambiguous, word):
    assert read_unambiguous(f"a,b\n{word},1\n").frame["a"][0] == word


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_is_detected_from_late_non_ascii_character(read_unambiguous, encoding):
    text = "a,b\n" + ("x" * 100 + ",1\n") * 6000 + "café,2\n"
    assert read_unambiguous(text.encode(encoding)).frame["a"].iloc[-1] == "café"


def test_explicit_encoding_overrides_detection(read_content):
    data = "city,n\nOslo,1\nМосква,2\n".encode("cp1251")
    assert "cp1252" in read_content(data).notices[0].message
    assert read_content(data, encoding="cp1251").frame["city"][1] == "Москва"
    with pytest.raises(InputError, match="Line 3 is not utf-8"):
        read_content(data, encoding="utf-8")


def test_sheet_selection(read_content):
    data = make_workbook(first=ROWS, second=[["a", "b"], [1, True], [2, False]])
    table = read_content(data)
    assert (table.sheets, table.reading.sheet) == (["Sheet", "first", "second"], "first")
    assert table.notices[0].fixes == [("Read “second”", {"sheet": "second"})]
    assert read_content(data, sheet="SECOND").frame.to_dict("list") == {"a": [1, 2], "b": ["True", "False"]}
    for sheet, message_pattern in (("third", "'first', 'second'"), ("Sheet", "is empty")):
        with pytest.raises(InputError, match=message_pattern) as error:
            read_content(data, sheet=sheet)
        assert error.value.field == "sheet"


def test_workbook_notices_use_excel_row_numbers(apply_fixes):
    rows = [[], [], ["item", "n"], ["a", 1.125], ["b", 2.125], ["c", 3.125], ["Total", 6.375]]
    message, (dropped, _) = apply_fixes(make_workbook(data=rows))
    assert message.startswith("Row 7 looks like a row of totals")
    assert dropped["n"].tolist() == [1.125, 2.125, 3.125]


def test_parquet_types_are_converted(read_unambiguous, to_list):
    table = read_unambiguous(
        make_parquet(
            {
                "flag": [True, None],
                "small": pa.array([1, None], pa.int8()),
                "huge": pa.array([2**64 - 1, 1], pa.uint64()),
                "money": [decimal.Decimal("1.10"), None],
                "at": pa.array([0, None], pa.timestamp("ns", "Asia/Tokyo")),
                "until": pa.array([2**63 - 1, 0], pa.timestamp("us")),
                "took": [datetime.timedelta(minutes=1), None],
                "grade": pa.array(["1", "2"]).dictionary_encode(),
                "none": [None, None],
                "list": [[1], [2]],
                "__index_level_0__": [5, 6],
            }
        )
    )
    assert {name: to_list(table.frame[name])[0] for name in table.frame} == {
        "flag": "True",
        "small": 1,
        "huge": str(2**64 - 1),
        "money": 1.1,
        "at": pd.Timestamp(1970, 1, 1),
        "until": None,
        "took": 60,
        "grade": "1",
        "none": None,
    }
    assert "“list” is dropped" in table.notices[0].message


UNREADABLE_FILES = {
    "is empty": lambda: b" \n\n",
    "no rows of data": lambda: b"a,b\n,\n",
    "JSON": lambda: b'[{"a": 1, "b": 2}]',
    "web page": lambda: b"<!DOCTYPE html>\n<p>Sign in, please</p>",
    "not CSV|binary": lambda: pickle.dumps(list(range(300))),
    "cannot be unpacked": lambda: gzip.compress(TEXT.encode())[:-20],
    "choose one table": lambda: make_zip(train=TEXT, test=TEXT),
    "not an .xlsx": lambda: make_zip(**{"[Content_Types].xml": "", "word/document.xml": ""}),
    "workbook is empty": lambda: make_workbook(),
    "not an Excel workbook": lambda: b"\xd0\xcf\x11\xe0" + bytes(600),
    "Parquet file is damaged": lambda: make_parquet({"a": [1, 2]})[:-10],
}


@pytest.mark.parametrize("message_pattern", UNREADABLE_FILES)
def test_unreadable_file_error_names_the_cause(read_content, message_pattern):
    with pytest.raises(InputError, match=message_pattern) as error:
        read_content(UNREADABLE_FILES[message_pattern]())
    assert error.value.field == "file"


def test_missing_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"Cannot open gone\.csv"):
        read_table(tmp_path / "gone.csv")


OVERSIZED_FILES = {
    "text": lambda: b"a,b\n" + b"1,2\n" * 30_000,
    "gzip": lambda: gzip.compress(OVERSIZED_FILES["text"]()),
    "zip": lambda: make_zip(table=OVERSIZED_FILES["text"]()),
    "a sheet of many cells": lambda: make_workbook(data=[["a", "b"], *[[1, 2]] * 1500]),
    "a sheet with one distant cell": lambda: make_workbook("XFD1048576", data=ROWS),
    "parquet of one number": lambda: make_parquet({"a": [1] * 20_000}),
    "parquet of one string": lambda: make_parquet({"a": ["x" * 1000] * 200}),
}


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_size_limit_applies_after_decompression(write_file, name):
    with pytest.raises(InputError, match="larger than the limit of 100 kB"):
        read_table(write_file(OVERSIZED_FILES[name]()), max_bytes=100_000)


@pytest.mark.parametrize("name", ["cp1252", "xlsx", "parquet"])
def test_column_limit_is_enforced(write_file, name):
    path = write_file(EQUIVALENT_FILES[name]())
    assert len(read_table(path, max_columns=4).columns) == 4
    with pytest.raises(InputError, match="4 columns, and the limit is 3"):
        read_table(path, max_columns=3)
