"""Tests that the JSON field returns the values that were stored."""

import numpy as np
import pytest

from hpo_web.studies.models import Study
from tests.support.studies import create_study


@pytest.mark.parametrize(
    "value",
    [
        2**63 - 1,
        -(2**63) - 1,
        2**64 + 1,
        1e23,
        1.0,
        5e-324,
        0.00012345678901234567,
        np.float64(0.1),
        "é 😀 \\u",
    ],
)
def test_json_value_round_trips(owner, value):
    study = create_study(owner, workflow="quadratic")
    Study.objects.filter(pk=study.pk).update(report={"values": [value]})
    [stored] = Study.objects.get(pk=study.pk).report["values"]
    assert (stored, isinstance(stored, float)) == (value, isinstance(value, float))


def test_large_numbers_round_trip(owner):
    study, numbers = (
        create_study(owner, workflow="quadratic"),
        [1e23, -1e149, 2**64 + 1, 2**62, 0.5, "1" * 30],
    )
    study.trials.update(folds=numbers)
    assert repr(study.trials.get().folds) == repr(numbers)
