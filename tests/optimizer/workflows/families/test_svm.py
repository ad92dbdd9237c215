"""Tests of the support vector machine family."""

import numpy as np
import pytest

from optimizer.workflows.families.base import FitContext
from optimizer.workflows.families.svm import SVM


@pytest.mark.parametrize("class_count", [0, 2, 4])
def test_svm_prediction_matches_scikit_learn(class_count):
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = np.digitize(x[:, 0], np.linspace(-1.5, 1.5, class_count + 1)[1:-1]) if class_count else x[:, 0]
    model = (
        SVM()
        .build_estimator({"C": 3, "gamma": 1, "epsilon": 0.1}, FitContext(class_count, 200, 3, 0, 0, 1))
        .fit(x, y)
    )
    predictions = SVM().predict(model, x, None)
    assert (predictions.argmax(axis=1) if class_count else predictions) == pytest.approx(model.predict(x))
