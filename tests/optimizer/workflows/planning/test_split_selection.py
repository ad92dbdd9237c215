"""The plan splits by group, by time or by row order where a random split would be optimistic."""

import json

import numpy as np
import pandas as pd
import pytest

from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.planning.splits import make_split
from optimizer.workflows.task import Setup, Task


def make_visits(person_count=80, visit_count=8, noise=0.0):
    """Return repeated visits, in which each person has a random target level that no feature predicts."""
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(person_count), visit_count)
    level = rng.normal(size=person_count)[people]
    height, weight = (
        rng.normal(100, 10, (2, person_count))[:, people] + rng.normal(0, noise, len(people))
    ).round(1)
    pulse = rng.normal(70, 8, len(people)).round()
    return pd.DataFrame(
        {"mrn": 1000 + people, "height": height, "weight": weight, "pulse": pulse, "y": level}
    )


def make_sales(day_count=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"date": pd.date_range("2021-01-01", periods=day_count), "x": rng.normal(size=day_count)}
    )
    return frame.assign(y=rng.normal(0.3, 1, day_count).cumsum() + frame["x"])


def shuffle_rows(frame):
    return frame.sample(frac=1, random_state=0)


@pytest.fixture
def plan_frame(upload_table):
    """Return a function that plans a study, and checks that its stored task reproduces the split."""

    def plan_frame(frame, **options):
        table = upload_table(frame)
        plan = plan_study(table.frame, table.columns, Setup("y", **options))
        stored_task = Task.from_dict(json.loads(json.dumps(plan.task.to_dict())))
        assert stored_task == plan.task
        assert make_split(table.frame, stored_task).test.tolist() == plan.split.test.tolist()
        return plan

    return plan_frame


def get_decisions(plan):
    return [(warning.kind, warning.column, warning.applied) for warning in plan.warnings]


@pytest.mark.parametrize(
    "frame",
    [
        make_visits(),
        make_visits().assign(y=lambda frame: np.where(frame["y"] > 0, "yes", "no")),
        shuffle_rows(make_visits(noise=1).assign(y=lambda frame: np.digitize(frame["y"], [-0.5, 0.5]))),
        shuffle_rows(make_visits(300, 2)).assign(mrn=lambda frame: "P" + frame["mrn"].astype(str)),
        make_visits(20, 50),
        make_visits().drop(columns=["height", "weight"]),
        shuffle_rows(make_visits(12_000, 3)),
    ],
    ids=["regression", "binary", "noisy", "pairs", "few", "id alone", "sampled"],
)
def test_entities_are_split_by_their_id(plan_frame, frame):
    plan = plan_frame(frame)
    assert get_decisions(plan) == [("group", "mrn", True)]
    assert plan.task.split_by == "mrn"
    assert "mrn" not in plan.task.features
    assert plan.warnings[0].scores["random"] < plan.warnings[0].scores["group"]


@pytest.mark.parametrize("options", [{}, {"validation": "group"}])
def test_entities_without_an_id_are_split_by_the_values_that_repeat_together(plan_frame, options):
    frame = shuffle_rows(make_visits())
    plan = plan_frame(frame.drop(columns="mrn"), **options)
    assert plan.task.group_columns == ("height", "weight")
    assert plan.task.features == ("height", "weight", "pulse")
    assert set(frame["mrn"].iloc[plan.split.test]).isdisjoint(frame["mrn"].iloc[plan.split.rows])


@pytest.mark.parametrize("options", [{}, {"validation": "group"}])
def test_noisy_repeated_measurements_without_an_id_stay_together(plan_frame, options):
    rng, people = np.random.default_rng(0), np.random.default_rng(1).permutation(600) // 6
    points = rng.normal(size=(100, 6))[people] + rng.normal(0, 0.05, (600, 6))
    frame = (
        pd.DataFrame(points)
        .add_prefix("x")
        .assign(pulse=rng.normal(size=600), y=rng.normal(size=100)[people])
    )
    plan = plan_frame(frame, **options)
    assert plan.task.group_columns == tuple(frame.columns[:6])
    assert set(people[plan.split.test]).isdisjoint(people[plan.split.rows])


@pytest.mark.parametrize("has_visit_number", [False, True])
def test_entities_with_only_coarse_attributes_stay_together(plan_frame, has_visit_number):
    rng, people = np.random.default_rng(0), np.arange(720) // 6
    frame = pd.DataFrame(rng.choice(list("abcde"), (120, 5))[people]).add_prefix("attribute")
    frame = frame.assign(pulse=rng.normal(size=720), y=rng.normal(size=120)[people])
    if has_visit_number:
        frame["visit"] = np.arange(720) % 6
    assert plan_frame(shuffle_rows(frame)).task.group_columns == tuple(frame.columns[:5])


def test_dropped_id_still_defines_groups(plan_frame):
    assert plan_frame(make_visits(noise=0.3), drop=["mrn"]).task.split_by == "mrn"


def test_requested_id_defines_groups_and_stays_a_feature(plan_frame):
    task = plan_frame(make_visits(), keep=["mrn"]).task
    assert task.split_columns == ("mrn",)
    assert "mrn" in task.features


@pytest.mark.parametrize("frame", [make_sales(), shuffle_rows(make_sales())], ids=["sorted", "shuffled"])
def test_drifting_series_is_split_by_date(plan_frame, frame):
    plan = plan_frame(frame)
    assert get_decisions(plan) == [("time", "date", True)]
    assert frame["date"].iloc[plan.split.rows].max() < frame["date"].iloc[plan.split.test].min()


def test_drifting_series_without_dates_is_split_by_row_order(plan_frame):
    plan = plan_frame(make_sales().drop(columns="date"))
    assert get_decisions(plan) == [("order", None, True)]
    assert plan.split.rows.max() < plan.split.test.min()


def test_series_with_date_in_three_columns_is_split_by_row_order(plan_frame):
    frame = make_sales()
    dates = frame.pop("date").dt
    frame = frame.assign(year=dates.year, month=dates.month, day=dates.day)
    assert get_decisions(plan_frame(frame)) == [("order", None, True)]


@pytest.mark.parametrize(
    "times",
    [
        2010 + np.arange(600) // 50,
        1_600_000_000 + np.random.default_rng(0).integers(90_000, size=600).cumsum(),
    ],
    ids=["years", "Unix times"],
)
def test_shuffled_series_is_split_by_numeric_times(plan_frame, times):
    plan = plan_frame(shuffle_rows(make_sales().assign(date=times)))
    assert get_decisions(plan) == [("time", "date", True)]


def test_date_without_effect_keeps_random_split_in_small_tables(plan_frame):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        days = pd.to_timedelta(np.sort(rng.integers(900, size=200)), "D")
        frame = pd.DataFrame({"signed_up": pd.Timestamp("2020-01-01") + days, "x": rng.normal(size=200)})
        assert not plan_frame(frame.assign(y=3 * frame["x"] ** 2 + rng.normal(size=200))).task.by_time


def test_drifting_panel_is_split_by_time_and_groups_are_reported(plan_frame):
    frame = make_visits(30, 60)
    days = np.arange(len(frame)) % 60
    frame = frame.assign(
        date=pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"), y=frame["y"] + days / 15
    )
    assert get_decisions(plan_frame(frame)) == [("time", "date", True), ("group", "mrn", False)]


def test_dated_visits_without_drift_are_split_by_group(plan_frame):
    frame = make_visits()
    days = np.random.default_rng(1).integers(700, size=80)[frame["mrn"] - 1000] + np.arange(len(frame)) % 8
    frame["date"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D")
    assert get_decisions(plan_frame(frame)) == [("group", "mrn", True)]


@pytest.mark.parametrize("sorted_by", [None, "y", "account_length", "city"])
def test_independent_rows_keep_random_split_and_features(plan_frame, sorted_by):
    rng, row_count = np.random.default_rng(0), 1_500
    postcode, length = rng.integers(200, size=row_count), rng.poisson(100, row_count)
    frame = pd.DataFrame(
        {
            "city": np.char.add("city ", (postcode // 10).astype(str)),
            "postcode": 10_000 + 37 * postcode,
            "account_length": length,
            "number_customer_service_calls": rng.poisson(3, row_count),
            "signed_up": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=row_count), "D"),
        }
    )
    effect = rng.normal(size=20)[postcode // 10] + rng.normal(0, 0.3, 200)[postcode] + length / 10
    frame["y"] = effect + rng.normal(size=row_count)
    plan = plan_frame(frame.sort_values(sorted_by) if sorted_by else frame)
    assert not any(warning.applied for warning in plan.warnings)
    assert sorted_by or not plan.warnings
    assert plan.task.features == tuple(frame.columns[:-1])


@pytest.mark.parametrize("validation", ["random", "holdout", "kfold", "repeated"])
def test_explicit_random_split_is_kept_with_advisory_warning(plan_frame, validation):
    plan = plan_frame(make_visits(), validation=validation)
    assert not plan.task.split_columns
    assert get_decisions(plan) == [("group", "mrn", False)]


def test_explicit_split_column_is_kept(plan_frame):
    assert plan_frame(make_visits(), split_by="pulse").task.split_by == "pulse"


def test_repeats_prevent_split_by_time(plan_frame):
    assert get_decisions(plan_frame(make_sales(), repeats=2)) == [("time", "date", False)]


def test_drift_within_test_period_does_not_affect_plan(plan_frame):
    frame = make_sales()
    frame["y"] = frame["x"] + np.random.default_rng(1).normal(size=600) + 30 * (np.arange(600) >= 530)
    assert not plan_frame(frame).warnings


def test_test_file_does_not_affect_plan_but_shared_groups_are_reported(upload_table):
    table = upload_table(shuffle_rows(make_visits()))
    frame, test_frame = table.frame[:560], table.frame[560:]
    plan, other_plan = (
        plan_study(frame, table.columns, Setup("y"), test) for test in (test_frame, test_frame.assign(y=0.0))
    )
    assert plan.task == other_plan.task
    assert get_decisions(plan) == [("group", "mrn", True), ("group", "mrn", False)]
    assert "80 of the test file's 80 rows" in plan.warnings[1].message
