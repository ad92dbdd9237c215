"""Splits are disjoint, stratified and reproducible, and keep groups and duplicates together."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optimizer import InputError
from optimizer.workflows.planning.planner import append_test_rows, plan_study
from optimizer.workflows.planning.splits import DataSplit, make_split
from optimizer.workflows.task import Setup, Task


def list_fold_parts(split):
    """Return each fold's training, validation and test rows."""
    return [
        (split.rows[training], split.rows[validation], split.test)
        for training, validation in split.iter_folds()
    ]


def are_disjoint(values, parts):
    """Return whether no value of `values` occurs in more than one of `parts`."""
    sets = [set(np.asarray(values)[rows]) for rows in parts]
    return sum(map(len, sets)) == len(set.union(*sets))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    row_count=st.integers(60, 300),
    folds=st.integers(1, 5),
    repeats=st.integers(1, 2),
    split_by=st.sampled_from([None, "group", "time"]),
    is_classification=st.booleans(),
    seed=st.integers(0, 1_000),
)
def test_groups_times_and_duplicates_are_never_divided(
    row_count, folds, repeats, split_by, is_classification, seed
):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.random(row_count), "group": rng.integers(20, size=row_count)})
    frame = frame.assign(
        time=rng.integers(40, size=row_count), y=rng.integers(3, size=row_count).astype(float)
    )
    frame = frame.iloc[rng.integers(row_count, size=row_count * 2)].reset_index(drop=True)
    frame.loc[:4, "y"] = np.nan
    kind, metric = ("classification", "accuracy") if is_classification else ("regression", "rmse")
    options = {
        "folds": folds,
        "repeats": repeats,
        "split_by": split_by,
        "by_time": split_by == "time",
        "seed": seed,
    }
    split = make_split(frame, Task("y", kind, metric, "auto", ("x",), ("number",), **options))

    assert sorted([*split.rows, *split.test]) == list(range(5, len(frame)))
    for parts in list_fold_parts(DataSplit.from_bytes(split.to_bytes())):
        assert all(map(len, parts))
        assert are_disjoint(frame["x"], parts)
        assert split_by is None or are_disjoint(frame[split_by], parts)
        if split_by == "time":
            training, validation, test = (frame["time"].to_numpy()[indexes] for indexes in parts)
            assert training.max() < validation.min() <= validation.max() < test.min()
    if folds > 1 and split_by != "time":
        assert sorted(split.validation_rows) == sorted(np.tile(split.rows, repeats))


@pytest.mark.parametrize("validation", ["holdout", "kfold", "repeated"])
def test_every_part_is_stratified(upload_table, validation):
    labels = np.array(["common"] * 937 + ["rare"] * 60 + ["rarest"] * 3)
    table = upload_table(pd.DataFrame({"x": np.random.default_rng(0).random(1_000), "y": labels}))
    for seed in range(5):
        split = plan_study(table.frame, table.columns, Setup("y", validation=validation, seed=seed)).split
        assert len(split.test) == 150
        for parts in list_fold_parts(split):
            assert "rarest" in labels[parts[0]]
            assert all(abs((labels[rows] == "rare").sum() - 0.06 * len(rows)) < 2 for rows in parts)
        assert set(labels[split.rows[:3]]) == set(labels)  # so that a small sample has every class


def test_seed_determines_split(plan_customers):
    test_sets = [plan_customers("left", seed=seed).split.test.tolist() for seed in (0, 0, 1)]
    assert test_sets[0] == test_sets[1] != test_sets[2]


def test_rows_equal_by_chance_are_independent_observations(upload_table):
    rng = np.random.default_rng(0)
    table = upload_table(pd.DataFrame({name: rng.choice(["a", "b"], 400) for name in ("x", "z", "y")}))
    split = plan_study(table.frame, table.columns, Setup("y")).split
    assert len(table.frame.iloc[split.test].drop_duplicates()) == 8


@pytest.mark.parametrize(("row_count", "folds", "repeats"), [(150, 5, 2), (2_000, 5, 1), (30_000, 1, 1)])
def test_default_validation_depends_on_row_count(upload_table, row_count, folds, repeats):
    table = upload_table(pd.DataFrame(np.random.default_rng(0).random((row_count, 2)), columns=["x", "y"]))
    task = plan_study(table.frame, table.columns, Setup("y")).task
    assert (task.folds, task.repeats) == (folds, repeats)


def test_test_file_is_the_test_set_and_its_duplicates_are_dropped(table):
    frame, test_frame = table.frame[:200], table.frame[190:].iloc[:, ::-1]
    plan = plan_study(frame, table.columns, Setup("left"), test_frame)
    assert plan.split.test.tolist() == list(range(200, 250))
    assert sorted(plan.split.rows) == list(range(190))
    assert "Dropped: 10 rows that the test file repeats." in plan.notes
    assert append_test_rows(frame, test_frame).dtypes.tolist() == frame.dtypes.tolist()

    for invalid_frame, expected_message in ((test_frame.drop(columns="size"), "size"), (frame, "repeats")):
        with pytest.raises(InputError, match=expected_message) as error:
            plan_study(frame, table.columns, Setup("left"), invalid_frame)
        assert error.value.field == "test_file"


def test_class_only_in_test_set_is_reported(table):
    frame = table.frame[:200].query("tier != 'top'")
    plan = plan_study(frame, table.columns, Setup("tier"), table.frame[200:])
    assert plan.task.classes == ("low", "mid")
    unseen_count = (table.frame["tier"][200:] == "top").sum()
    assert any(f"{unseen_count} rows of a class that no other row has" in note for note in plan.notes)


@pytest.mark.parametrize("copy_count", [1, 2, 4])
def test_copied_rows_stay_together_in_low_cardinality_table(upload_table, copy_count):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        rng.integers([40, 10, 2], size=(1_200 // copy_count, 3)), columns=["age", "size", "y"]
    )
    table = upload_table(pd.concat([rows] * copy_count))
    split = plan_study(table.frame, table.columns, Setup("y")).split
    shared_rows = table.frame.iloc[split.rows].merge(table.frame.iloc[split.test])
    assert shared_rows.empty == (copy_count > 1)
