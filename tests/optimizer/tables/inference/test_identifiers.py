"""Unique integers are ids if the column name indicates a serial number, in any of several languages."""

import numpy as np
import pandas as pd
import pytest

UNIQUE_INTEGERS = np.random.default_rng(0).choice(np.arange(100_000, 1_000_000), 200, replace=False)


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        *[
            (name, UNIQUE_INTEGERS, True)
            for name in ("Kundennummer", "Vertrags-Nr.", "policyNumber", "número de cliente")
        ],
        ("salary", UNIQUE_INTEGERS, False),
        ("number_of_views", UNIQUE_INTEGERS, False),
        ("numero_habitantes", np.arange(200) ** 3, False),
        ("post_code", UNIQUE_INTEGERS[:150].repeat(2), False),
    ],
)
def test_serial_numbers_are_detected_as_ids(read_unambiguous, name, values, is_id):
    table = read_unambiguous(pd.DataFrame({name: values, "y": 0.5}).to_csv(index=False))
    assert (table.columns[0].left_out == "looks like an id") == is_id
