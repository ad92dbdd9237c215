"""Detection of one study's test rows in the table of another study."""

import numpy as np
import pandas as pd
import pytest

from hpo_web.compute.leakage import HeldOutRows
from hpo_web.compute.messages import SplitTable, TableFiles
from hpo_web.compute.tasks.tables import read_table
from optimizer.tables.schema import Column
from optimizer.workflows.planning.overlap import has_shared_rows
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup
from tests.support.tables import make_customers

CUSTOMERS = make_customers(400)


def has_seen_test_rows(source_table, new_table):
    return HeldOutRows(new_table).is_seen_by(source_table)


def make_survey(seed, prefix="q"):
    """Return a table with so few distinct rows that any two such tables share most of them."""
    answers = np.random.default_rng(seed).choice(["yes", "no"], (400, 4))
    return pd.DataFrame(answers).add_prefix(prefix).rename(columns={f"{prefix}3": "churn"})


@pytest.fixture
def split_table(tmp_path):
    """Return a function that stores a frame as a table, plans a study on it and returns its `SplitTable`."""

    def split_table(frame, target="churn", seed=0):
        text = frame.to_csv(index=False)
        table_path = tmp_path / str(abs(hash(text)))
        csv_path = table_path.with_suffix(".csv")
        csv_path.write_text(text)
        fields = read_table(csv_path, {}, table_path, {})
        columns = [Column(**column) for column in fields["columns"]]
        plan = plan_study(pd.read_parquet(table_path), columns, Setup(target, workflow="linear", seed=seed))
        files = TableFiles(table_path, fields["columns"], fields["reading"])
        return SplitTable(files, plan.split.to_bytes(), target)

    return split_table


@pytest.mark.parametrize(
    ("new_frame", "target", "expected"),
    [
        (CUSTOMERS, "churn", True),
        (
            CUSTOMERS.sample(frac=1, random_state=0).assign(customer_id=CUSTOMERS.customer_id.values),
            "churn",
            True,
        ),
        (pd.concat([make_customers(3_000, 5), CUSTOMERS.iloc[:150]]), "churn", True),
        (CUSTOMERS.drop(columns="plan").assign(extra=np.arange(400) % 7), "tenure", True),
        (CUSTOMERS.assign(churn=CUSTOMERS.churn.values[::-1]), "churn", True),
        (CUSTOMERS.assign(fee=CUSTOMERS.fee * 1000 + 0.5), "churn", True),
        (CUSTOMERS.add_prefix("my_"), "my_churn", True),
        (CUSTOMERS.add_prefix("my_").iloc[:, ::-1].assign(extra=np.arange(400) % 7), "my_churn", True),
        (CUSTOMERS.round(), "churn", True),
        (make_customers(400, 3).add_prefix("my_").iloc[:, ::-1], "my_churn", False),
        (make_customers(400, 1), "churn", False),
        (make_customers(5_000, 2), "churn", False),
        (make_survey(0).assign(plan=CUSTOMERS.plan), "churn", False),
    ],
    ids=[
        "resplit",
        "reordered",
        "extended",
        "other-columns",
        "relabelled",
        "rescaled",
        "renamed",
        "renamed-and-rearranged",
        "rounded",
        "fresh-and-renamed",
        "fresh",
        "large",
        "unrelated",
    ],
)
def test_shared_rows_are_found(split_table, new_frame, target, expected):
    assert has_seen_test_rows(split_table(CUSTOMERS), split_table(new_frame, target, seed=1)) == expected


def test_indistinguishable_rows_count_as_shared_unless_split_is_identical(split_table):
    source = split_table(make_survey(0))
    assert has_seen_test_rows(source, split_table(make_survey(0).iloc[::-1]))
    assert not has_seen_test_rows(source, split_table(make_survey(0)))


def make_low_cardinality_table(seed, level_counts, row_count):
    """Return random integer columns and the target `y`. Columns with three values hold strings."""
    rng = np.random.default_rng(seed)
    columns = [rng.integers(count, size=row_count) for count in level_counts]
    columns = [np.array(["a", "b", "c"])[values] if values.max() == 2 else values for values in columns]
    return pd.DataFrame({f"x{index}": values for index, values in enumerate(columns)}).assign(
        y=rng.integers(2, size=row_count)
    )


def shuffle_and_rename(frame, prefix):
    shuffled = frame.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    return shuffled.set_axis(
        [name if name == "y" else f"{prefix}{i}" for i, name in enumerate(shuffled)], axis=1
    )


@pytest.mark.parametrize("prefix", ["renamed_", "x"])
@pytest.mark.parametrize(
    ("level_counts", "row_count"),
    [([2, 3, 5], 300), ([5] * 7, 400), ([2] * 14, 600), ([2, 3, 4, 9] * 6, 500)],
)
def test_shuffled_and_renamed_low_cardinality_copy_is_detected(split_table, level_counts, row_count, prefix):
    frame = make_low_cardinality_table(0, level_counts, row_count)
    assert has_seen_test_rows(split_table(frame, "y"), split_table(shuffle_and_rename(frame, prefix), "y"))


def test_renamed_low_cardinality_subset_is_detected(split_table):
    frame = make_low_cardinality_table(0, [2, 3, 4, 5, 5, 7, 9], 800)
    subset = shuffle_and_rename(frame[:600].drop(columns="x2"), "renamed_")
    assert has_seen_test_rows(split_table(frame, "y"), split_table(subset, "y"))


@pytest.mark.parametrize("level_counts", [[2, 3, 5, 3], [5] * 7, [2] * 14])
def test_independent_low_cardinality_sample_is_not_a_copy(split_table, level_counts):
    source, fresh = (make_low_cardinality_table(seed, level_counts, 400) for seed in (0, 1))
    assert not has_seen_test_rows(
        split_table(source, "y"), split_table(shuffle_and_rename(fresh, "new_"), "y")
    )


def test_matches_beyond_chance_count_with_few_paired_columns():
    frame = pd.DataFrame(np.random.default_rng(0).integers(70, size=(1_000, 2)), columns=["a", "b"])
    assert has_shared_rows(frame[:200], frame, [], column_count=15)
    assert not has_shared_rows(frame[:200], frame[200:], [], column_count=15)


def test_copy_of_single_feature_table_is_detected(split_table):
    frame = CUSTOMERS[["fee", "tenure"]].dropna()
    assert has_seen_test_rows(split_table(frame, "tenure"), split_table(frame.iloc[::-1], "tenure"))


def test_source_with_deleted_table_counts_as_overlapping(split_table):
    source, new_table = split_table(make_customers(100, 8)), split_table(make_customers(100, 9))
    source.files.table.unlink()
    assert has_seen_test_rows(source, new_table)
