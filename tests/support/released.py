"""Comparisons with the data and API responses that a released version produced."""

import json
from importlib.metadata import version

import pandas as pd


def read_answers(released, study_name):
    """Return the release's API responses for a study, keyed by path relative to the study's URL."""
    return json.loads((released / study_name / "answers.json").read_text())


def has_same_sklearn(released):
    report = read_answers(released, "ensemble")[""]["report"]
    return report["versions"]["scikit-learn"] == version("scikit-learn")


def assert_contains(actual, expected, path=""):
    """Assert that every value of `expected` is in `actual`. Later versions may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, path


def assert_same_predictions(actual, released, study_name):
    expected = pd.read_csv(released / study_name / "predictions.csv")
    expected = expected if "customer_id" in actual else expected.drop(columns="customer_id")
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-4, atol=1e-6)
