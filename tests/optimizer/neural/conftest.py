"""Fixtures shared by the neural workflow's tests."""

import numpy as np
import pandas as pd
import pytest

from optimizer.tables.reader import read_table
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup
from tests.support.tables import make_customers, to_csv_bytes


@pytest.fixture(scope="session")
def write_upload(tmp_path_factory):
    """Return a function that writes bytes, or a frame as CSV, to a new file and returns its path."""

    def write_upload(content):
        path = tmp_path_factory.mktemp("upload") / "upload"
        path.write_bytes(to_csv_bytes(content) if isinstance(content, pd.DataFrame) else content)
        return path

    return write_upload


@pytest.fixture(scope="session")
def plan_upload(write_upload):
    """Return a function that reads bytes or a frame, and returns its table and a neural plan."""

    def plan_upload(content, target, **options):
        table = read_table(write_upload(content))
        setup = Setup(target, **{"workflow": "neural", "validation": "holdout"} | options)
        return table, plan_study(table.frame, table.columns, setup)

    return plan_upload


@pytest.fixture(scope="session")
def mixed_frame():
    """A frame with every column type, and with missing values."""
    rng, frame = np.random.default_rng(0), make_customers(120)
    words = ["the", "service", "was", "really", "quite", "slow", "fine", "today", "again", "with", "staff"]
    return frame.assign(
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 120), "D"),
        comment=[" ".join(rng.choice(words, 8)) for _ in range(120)],
    )
