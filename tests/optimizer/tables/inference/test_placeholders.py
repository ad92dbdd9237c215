"""Detection of placeholders in the target, and of NA as a category."""

import numpy as np
import pandas as pd
import pytest

from optimizer.tables.inference.placeholders import find_placeholders, find_target_question

RNG = np.random.default_rng(0)
TEMPERATURES = RNG.normal(20, 3, 500).round(1)
PRICES = RNG.lognormal(10, 1, 500).round()
PROFITS = RNG.normal(0, 100, 500).round(1)
COUNTS = RNG.poisson(4, 500)


@pytest.mark.parametrize(
    ("values", "placeholders"),
    [
        *[(TEMPERATURES, [value] * 15) for value in (-999, 9999, -99, 99, -1, -999.9, -200, -32768, 1e30)],
        (TEMPERATURES, [-9999]),
        (TEMPERATURES, [-999] * 5 + [-998] * 2 + [9999] * 4),
        (np.append(TEMPERATURES, 5_000), [-999] * 15),
        (PRICES, [-999]),
        (PRICES, [-1] * 15),
        (PRICES, [9_999_999] * 15),
        (PROFITS, [-999] * 15),
        (COUNTS, [99] * 15),
        (COUNTS % 2, [-999] * 15),
        (TEMPERATURES, [999] * 900),
    ],
)
def test_isolated_placeholders_are_found(values, placeholders):
    assert find_placeholders(np.append(values, placeholders)) == sorted(set(placeholders))


@pytest.mark.parametrize(
    "values",
    [
        np.append(TEMPERATURES, [4_321.5, -640.2]),
        np.append(TEMPERATURES, 1_000_000),
        np.append(PRICES + 100_000, [0] * 300),
        np.append(TEMPERATURES + 1_000, [0] * 15),
        np.append(PRICES, [999] * 15),
        np.minimum(PRICES, 99_999),
        np.append(COUNTS, [-1] * 15),
        np.append(COUNTS, 99),
        np.tile([-1, 0, 1], 50),
        np.tile([-1, 1], 50),
        np.tile([0, 999], 50),
        np.tile([99, 199, 499, 999], 50),
        np.tile([1, 2, 3, 50], 50),
        np.array([np.nan]),
    ],
)
def test_outliers_caps_and_zeros_are_data(values):
    assert find_placeholders(values) == []


@pytest.mark.parametrize("seed", range(5))
def test_heavy_tails_have_no_placeholders(seed):
    rng = np.random.default_rng(seed)
    for values in (rng.pareto(1, 500) * 10, rng.standard_cauchy(500) * 10, rng.lognormal(3, 2, 500)):
        assert find_placeholders(values.round()) == []


@pytest.mark.parametrize("placeholder", [-999, -999.9, 1e30])
def test_either_fix_resolves_the_question(read_unambiguous, placeholder):
    text = pd.DataFrame({"x": 1.5, "y": [*TEMPERATURES, *[placeholder] * 5]}).to_csv(sep=";", decimal=",")

    def find_question(table):
        return find_target_question(table.columns[-1], table.frame["y"].to_numpy(float), table.reading)

    tables = [read_unambiguous(text, **fields) for _, fields in find_question(read_unambiguous(text)).fixes]
    assert [(table.columns[-1].missing, find_question(table)) for table in tables] == [(5, None), (0, None)]


@pytest.mark.parametrize(
    ("labels", "number", "class_count", "is_question"),
    [
        (["NA", "EMEA", "APAC", "LATAM"], "1", 4, False),
        (["NA", "EMEA", "AMER"], "NA", 2, False),
        (["NA", "Europe", "Asia"], "1", 2, True),
        (["null", "wild", "mutant"], "1", 2, True),
        (["NA", "MALE", "FEMALE"], "NA", 2, False),
        (["NA", "yes", "no"], "1", 2, False),
        (["NA", *["cat", "dog"] * 10], "1", 2, False),
    ],
)
def test_frequent_missing_marker_may_be_a_class(read_unambiguous, labels, number, class_count, is_question):
    table = read_unambiguous(
        pd.DataFrame({"x": ["2", number] * 5 * len(labels), "y": labels * 10}).to_csv(index=False)
    )
    assert table.columns[1].distinct == class_count
    assert (find_target_question(table.columns[1], None, table.reading) is not None) == is_question


def test_rules_version_1_reads_region_na_as_missing(read_unambiguous):
    assert read_unambiguous("x,y\n1,NA\n2,EMEA\n3,APAC\n", rules_version=1).columns[1].missing == 1


@pytest.mark.parametrize(("placeholder", "mean"), [(-99, 5), (-1, 100)])
def test_small_negative_placeholder_is_found_in_one_row(placeholder, mean):
    values = np.random.default_rng(0).normal(mean, 3, 400)
    assert find_placeholders(np.append(values, placeholder)) == [placeholder]
