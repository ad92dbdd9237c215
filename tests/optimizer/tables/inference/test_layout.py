"""Inference of the table's start, separator and header, and of the rows that are not data."""

import pandas as pd
import pytest

from optimizer.errors import InputError
from optimizer.tables.formats import text_blocks

HEADER = "city,rooms,price"
ROWS = ["Oslo,3,1.5", "Lyon,2,0.25", "Oslo,5,12.75", "Bern,1,4.5", "Lyon,4,7.125"]
BODY = "\n".join(ROWS) + "\n"
CLEAN_CSV = f"{HEADER}\n{BODY}"
EXPECTED_FRAME = pd.DataFrame(
    {
        "city": pd.Categorical(["Oslo", "Lyon", "Oslo", "Bern", "Lyon"]),
        "rooms": [3, 2, 5, 1, 4],
        "price": [1.5, 0.25, 12.75, 4.5, 7.125],
    }
)

EQUIVALENT_FILES = {
    "clean": CLEAN_CSV,
    "semicolons and decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": CLEAN_CSV.replace(",", " ").replace(".", ","),
    "pipes": CLEAN_CSV.replace(",", " | "),
    "whitespace-aligned": "".join(
        "  {:8}{:>6}\t{:>8} \n".format(*line.split(",")) for line in CLEAN_CSV.splitlines()
    ),
    "spaces before quotes": "".join(
        ", ".join(f'"{c}"' for c in line.split(",")) + "\n" for line in CLEAN_CSV.split()
    ),
    "old Mac line ends": CLEAN_CSV.replace("\n", "\r"),
    "doubled line ends": CLEAN_CSV.replace("\n", "\r\r\n"),
    "a title": f"House prices\n\n{CLEAN_CSV}",
    "a title with a comma": f"House prices, spring 2024\n{CLEAN_CSV}",
    "a title as wide as the table": f"Prices, by city, 2024\n{CLEAN_CSV}",
    "a title from a spreadsheet": f"House prices,,\n,,\n{CLEAN_CSV}",
    "export details": f"Exported:,2024-01-31\nBy:,the office\nRows:,5\n\n{CLEAN_CSV}",
    "many comments": "# a remark, with a comma\n" * 30 + CLEAN_CSV,
    "group names": f"place,flat,flat\n{CLEAN_CSV}",
    "sparse group names": f"place,flat,\n{CLEAN_CSV}",
    "Excel's sep directive": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "a code fence": f"```csv\n{CLEAN_CSV}```\n",
    "a commented header with spaces": "# " + CLEAN_CSV.replace(",", " "),
    "a comment below": f"{CLEAN_CSV}# the end\n",
    "empty rows": f"\n{HEADER}\n\n" + "\n , ,\n  \n".join(ROWS) + "\n,,\n,,",
    "empty columns": "".join(f",{line.replace(',', ',,')},\n" for line in CLEAN_CSV.splitlines()),
    "separators after the rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "a separator after the header only": f"{HEADER},\n{BODY}",
    "two files joined": "\n".join([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    "NUL padding": CLEAN_CSV.replace("o,", "o\0\0,"),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_layout_variant_reads_like_clean_file(read_unambiguous, name):
    table = read_unambiguous(EQUIVALENT_FILES[name])
    pd.testing.assert_frame_equal(table.frame, EXPECTED_FRAME)
    pd.testing.assert_frame_equal(
        read_unambiguous(EQUIVALENT_FILES[name], **vars(table.reading)).frame, EXPECTED_FRAME
    )


def test_skipped_title_has_notice(read_unambiguous):
    (notice,) = read_unambiguous(EQUIVALENT_FILES["a title"]).notices
    assert "Line 1" in notice.message
    assert "House prices" in notice.message


@pytest.mark.parametrize(
    ("text", "names", "row_count"),
    [
        (BODY, ["column_1", "column_2", "column_3"], 5),
        (f"A title\n{BODY}", ["column_1", "column_2", "column_3"], 5),
        (f",,2.5\n{BODY}", ["column_1", "column_2", "column_3"], 6),
        ("1,2,3\n4,5,6\n7,8,10\n", ["column_1", "column_2", "column_3"], 3),
        ("1,5;2,5\n3,5;4,25\n", ["column_1", "column_2"], 2),
        ("low,yes\nhigh,no\nlow,no\nhigh,yes\n", ["column_1", "column_2"], 4),
        ("risk,paid\nlow,yes\nhigh,no\nlow,no\n", ["risk", "paid"], 3),
        ("0,1,2\n0.5,1.5,7\n2.5,0.1,3\n", ["0", "1", "2"], 2),
        ("0,1,2,label\n0.5,1.5,7,1\n2.5,0.1,3,0\n", ["0", "1", "2", "label"], 2),
        ("country,2019,2020\nPeru,5,7\nChad,1,2\n", ["country", "2019", "2020"], 2),
        (",0,1\n0,0.5,1.5\n1,2.5,0.1\n", ["column_1", "0", "1"], 2),
        ("sex,1,2,3\nm,5,1,1\nf,2,4,1\nm,3,3,3\n", ["sex", "1", "2", "3"], 3),
        ("shop,2024-01-01,2024-02-01\na,5,7\nb,1,2\n", ["shop", "2024-01-01", "2024-02-01"], 2),
        ("spam,text\nspam,Claim your free prize now\nham,See you at the station\n", ["spam", "text"], 2),
        (
            "ham\tSee you at 5, then\nspam\tWin 1 prize, call now\nham\tIt is 2, not 3\n",
            ["column_1", "column_2"],
            3,
        ),
        ("# of rooms,price\n1,2.5\n3,4\n", ["# of rooms", "price"], 2),
        ("city,a,b\nNew York,1,2\nRome,3,5\nRome,2,2\nNew York,,\n", ["city", "a", "b"], 4),
        ("name,Na,Mg\nsalt,5,7\nrock,1,2\n", ["name", "Na", "Mg"], 2),
        (",x\n0,1.5\n1,2.5\n2,0.5\n", ["column_1", "x"], 3),
        ('"x" "y"\n"1" 5 a\n"2" 6 b\n"3" 7 a\n', ["column_1", "x", "y"], 3),
        ("a,a,a_2, a \n1,2,3,4\n", ["a", "a_3", "a_2", "a_4"], 1),
        ('"unit\nprice",n\n1.5,2\n', ["unit price", "n"], 1),
        ("city\nNew York\nOslo\nLos Angeles\n", ["city"], 3),
        ("tags,n\na;b,1\nc;d,2\ne;f,3\n", ["tags", "n"], 3),
        ("size, in m;price, net\n1,5;2,5\n3,5;4,5\n", ["size, in m", "price, net"], 2),
        ("review\tstars\nGood, cheap, fast\t5\nBad, slow, dear\t1\n", ["review", "stars"], 2),
        ("a,b,c,d\n1,,,\n2,,,\n3,x,,\n4,,5,6\n", ["a", "b", "c", "d"], 4),
    ],
)
def test_header_is_inferred(read_unambiguous, text, names, row_count):
    frame = read_unambiguous(text).frame
    assert (list(frame), len(frame)) == (names, row_count)


def test_first_row_with_names_and_numbers_is_blocking(read_content):
    text = "abc,7.5,0.3\n1.5,2,3\n2.5,1,0\n3,3,4\n"
    (notice,) = read_content(text).notices
    assert notice.blocking
    assert "Line 1" in notice.message
    assert [len(read_content(text, **fields).frame) for _, fields in notice.fixes] == [3, 4]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (CLEAN_CSV + "Total,15,26.125\n", "Line 7 looks like a row of totals"),
        (CLEAN_CSV + "\nSUM:,,26.125\n", "Line 8 looks like a row of totals"),
        (CLEAN_CSV + ",15,26.125\n", "Line 7 looks like a row of totals"),
        (CLEAN_CSV.replace("Bern", "Subtotal Oslo,8,1\nBern"), "Line 5 looks like subtotals"),
        (CLEAN_CSV + "Source: the land registry,,\n", "Line 7 looks like a note"),
        (CLEAN_CSV + "(5 rows)\n", "Line 7 has 1 cell, but the table has 3"),
        (CLEAN_CSV.replace("Bern", "Rome,2\nBern"), "Line 5 has 2 cells"),
        (CLEAN_CSV.replace("Bern", "Paris, Texas,2,1.5\nBern"), "Line 5 has 4 cells"),
        (CLEAN_CSV.replace("Bern", "Paris, Texas,2,\nBern"), "Line 5 has 4 cells"),
        (f"{HEADER}\nRome,2\n{BODY}", "Line 2 has 2 cells"),
        (f"{HEADER}\n,count,EUR\n{BODY}", "Line 2 looks like a row of units"),
        (f"{HEADER}\n-,-,(in €)\n{BODY}", "Line 2 looks like a row of units"),
    ],
)
def test_suspect_row_is_reported_and_can_be_dropped_or_kept(
    read_content, read_unambiguous, text, expected_message
):
    (notice,) = [notice for notice in read_content(text).notices if notice.blocking]
    assert expected_message in notice.message
    (_, drop_fields), (_, keep_fields) = notice.fixes
    pd.testing.assert_frame_equal(read_unambiguous(text, **drop_fields).frame, EXPECTED_FRAME)
    assert len(read_content(text, **keep_fields).frame) == len(EXPECTED_FRAME) + 1


def test_row_with_cells_beyond_header_is_ragged(apply_fixes):
    message, (dropped, truncated) = apply_fixes(
        CLEAN_CSV.replace("\n", ",\n").replace("Bern,1,4.5,", "Bern,1,4,5")
    )
    assert "Line 5 has 4 cells" in message
    assert (dropped.shape, truncated.shape) == ((4, 3), (5, 3))


def test_ragged_first_row_without_header_is_not_a_title(apply_fixes):
    assert "Line 1 has 2 cells" in apply_fixes(f"Rome,2\n{BODY}")[0]


@pytest.mark.parametrize("header", ["city,rooms", "city,rooms,price,tax"])
def test_header_of_wrong_width_is_not_a_title(read_content, header):
    table = read_content(f"{header}\n{BODY}")
    assert list(table.frame) == header.split(",")
    assert table.notices[0].blocking
    assert "Line 2 has 3 cells" in table.notices[0].message


def test_total_as_a_category_is_data(read_unambiguous):
    assert len(read_unambiguous("sex,n\nmale,1\nfemale,2\nTotal,3\nmale,4\nfemale,7\nTotal,11\n").frame) == 6


def test_unclosed_quote_does_not_consume_later_rows(read_unambiguous):
    frame = read_unambiguous('item,n\n"5 inch,1\nnail,2\n"6 inch,3\n7" nail,4\n').frame
    assert frame["item"].tolist() == ['"5 inch', "nail", '"6 inch', '7" nail']


def test_line_numbers_are_correct_across_blocks_and_multiline_cells(read_content, monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_SIZE", 500)
    rows = [f'{n},"two\nlines",1.5' if n % 50 == 0 else f"{n},one,2.5" for n in range(1000)]
    rows[690] = rows[695] = ""
    rows[700], rows[900] = "700,one,oops", "900,one"
    text = "A title\n\nn,note,x\n" + "\n".join(rows)
    lines = text.split("\n")
    ragged_message, unparsable_message = [
        notice.message for notice in read_content(text).notices if notice.blocking
    ]
    assert f"Line {lines.index('900,one') + 1} has" in ragged_message
    assert f"line {lines.index('700,one,oops') + 1} is" in unparsable_message


def test_reading_options_override_inference(read_unambiguous):
    frame = read_unambiguous(
        "1:2\n3:4\n5:6\n7:9\n", separator=":", skip_lines=1, header=True, drop_lines=[3]
    ).frame
    assert frame.to_dict("list") == {"3": [7], "4": [9]}


@pytest.mark.parametrize(
    "fields",
    [
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"encoding": "utf-16"},
        {"separator": ";;"},
        {"decimal": ";"},
        {"skip_lines": -1},
        {"skip_lines": 10**30},
        {"header": "yes"},
        {"kinds": {"city": "colour"}},
        {"kinds": {"city": "number"}},
        {"kinds": {"city": "date"}},
        {"missing": {"city": "Oslo"}},
        {"drop_lines": ["2"]},
        {"drop_lines": [2, 3, 4, 5, 6]},
    ],
    ids=str,
)
def test_invalid_reading_option_error_names_its_field(read_content, fields):
    with pytest.raises(InputError) as error:
        read_content(CLEAN_CSV, **fields)
    assert [error.value.field] == list(fields)
