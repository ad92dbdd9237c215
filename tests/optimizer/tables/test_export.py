"""CSV output round-trips values and escapes formulas."""

import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from optimizer.tables.export import iterate_csv_chunks, write_csv


def write_and_parse(table):
    return list(csv.reader(io.StringIO("".join(iterate_csv_chunks(table)), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "-1+2", "@SUM(A1)", "  =A1", "\tx", "\r=A1", "＝A1"])
def test_formula_like_text_is_escaped(text):
    assert write_and_parse([[text], [text]]) == [[f"'{text}"]] * 2
    assert write_and_parse(pd.DataFrame({text: pd.Categorical([text])})) == [[f"'{text}"]] * 2


def test_numbers_and_ordinary_text_are_unchanged():
    row = [-1, -0.1, np.float64(-1e-9), np.int64(-3), "-1", "-", 'a,"b"\nc', None, float("nan"), True]
    assert write_and_parse([row]) == [["-1", "-0.1", "-1e-09", "-3", "-1", "-", 'a,"b"\nc', "", "", "True"]]


def test_multi_chunk_frame_round_trips_exactly(tmp_path):
    frame = pd.DataFrame({"n": range(20_001), "é": np.random.default_rng(0).normal(size=20_001)})
    frame.loc[5, "é"] = None
    write_csv(frame, tmp_path / "out.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), frame, check_exact=True)


def test_metadata_modules_do_not_import_data_libraries():
    code = (
        "import sys; from optimizer.tables import export, names, samples, schema;"
        "print({'pandas', 'pyarrow', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
