"""The explanation that pages show when a score has no confidence interval."""

import numpy as np
import pandas as pd
import pytest
from django.core.files.base import ContentFile

from hpo_web.datasets.models import Dataset
from tests.support.studies import create_study, run_until_idle


@pytest.mark.django_db(transaction=True)
def test_pages_explain_missing_interval_for_drifting_series(owner, owner_client, get_page):
    sales = 500 + np.random.default_rng(0).normal(0, 5, 500).cumsum()
    series = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=500), "sales": sales.round(1)})
    owner_client.post("/datasets/new/", {"file": ContentFile(series.to_csv(index=False), "sales.csv")})
    fields = {"target": "sales", "workflow": "linear", "validation": "time", "split_by": "date", "trials": 3}
    study = run_until_idle(create_study(owner, dataset=Dataset.objects.get().pk, **fields))

    reason = study.report["test"]["no_interval_reason"]
    assert "persist over time" in reason
    for path in ("", "model/", "overfitting/"):
        assert f"No interval. {reason}" in get_page(study, path, analyzed=True).text
    assert "prediction intervals widen" in get_page(study, "model/").text
