"""The JSON data for the plots of a deep ensemble's uncertainty."""

import math
from typing import Any

import numpy as np
import pandas as pd

from optimizer.neural.member_selection import NetworkEnsemble
from optimizer.neural.model import NeuralModel
from optimizer.neural.uncertainty import PredictiveDistribution, compute_conformal_quantile
from optimizer.workflows.calibration import INTERVAL_COVERAGE
from optimizer.workflows.scoring.metrics import get_true_class_probabilities, predict_classes
from optimizer.workflows.scoring.scorer import RowScorer
from optimizer.workflows.task import Task

COVERAGE_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, INTERVAL_COVERAGE, 0.95])
CONFIDENCE_EDGES = np.array([0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97])
GRID_SIZES = {1: 200, 2: 72}  # by the number of features
GRID_MARGIN = 0.25  # of a feature's range, drawn beyond each end of it
MAX_PLOTTED_POINTS = 600


def compute_calibration_curve(
    ensemble: NetworkEnsemble, validation: RowScorer, distribution: PredictiveDistribution, test: RowScorer
) -> dict[str, Any]:
    """Compare nominal with observed interval coverage, or confidence with accuracy, on the test rows.

    `distribution` holds the predictions of `ensemble` for the rows of `test`, and intervals are calibrated on
    the rows of `validation`. The result has one entry per coverage level or confidence bin in each of
    "claimed", "observed" and "rows".
    """
    if not ensemble.is_classification:
        quantiles = compute_conformal_quantile(
            ensemble.predict_distribution("validation"), validation, COVERAGE_LEVELS
        )
        errors = np.abs(test.y_true - distribution.prediction)
        coverage = (errors <= quantiles[:, None] * distribution.standard_deviation).mean(axis=1)
        return {
            "claimed": COVERAGE_LEVELS.tolist(),
            "observed": coverage.tolist(),
            "rows": [len(test.y_true)] * len(COVERAGE_LEVELS),
        }
    predicted_classes = predict_classes(distribution.prediction)
    confidence = get_true_class_probabilities(predicted_classes, distribution.prediction)
    rows = pd.DataFrame({"claimed": confidence, "observed": predicted_classes == test.y_true})
    bins = rows.groupby(np.searchsorted(CONFIDENCE_EDGES, confidence))
    return bins.mean().to_dict("list") | {"rows": bins.size().tolist()}


def summarize_uncertainty(distribution: PredictiveDistribution, task: Task) -> dict[str, float]:
    """Return the mean aleatoric and epistemic uncertainty of `distribution`.

    Both are entropies if `task` is classification, and standard deviations otherwise.
    """
    means = {
        "aleatoric": float(distribution.aleatoric.mean()),
        "epistemic": float(distribution.epistemic.mean()),
    }
    return means if task.is_classification else {name: math.sqrt(mean) for name, mean in means.items()}


def _round_for_plot(values: Any) -> list[float]:
    """Round `values` to the precision that a plot can show."""
    values = np.asarray(values, float)
    return values.round(4 - math.floor(math.log10(np.ptp(values) or 1))).tolist()


def predict_on_grid(model: NeuralModel, training_frame: pd.DataFrame) -> dict[str, Any] | None:
    """Predict on a grid over the features of `model`, and add a sample of `training_frame` to plot.

    Returns None unless the model has one or two features, all of them numeric.
    """
    task, names = model.task, list(model.task.features)
    if set(task.kinds) != {"number"} or len(names) not in GRID_SIZES:
        return None
    training_frame = training_frame[np.isfinite(training_frame[names].to_numpy(float)).all(axis=1)]
    if not len(training_frame):
        return None
    axes = []
    for name in names:
        low, high = np.quantile(training_frame[name].to_numpy(float), [0.001, 0.999])
        margin = GRID_MARGIN * (high - low) or 1.0
        axes.append(np.linspace(low - margin, high + margin, GRID_SIZES[len(names)]))
    grid = pd.DataFrame(
        {name: values.ravel() for name, values in zip(names, np.meshgrid(*axes), strict=True)}
    )
    predictions, sample = model.predict_table(grid), training_frame.iloc[:MAX_PLOTTED_POINTS]
    plot_data = {
        "features": names,
        "axes": [_round_for_plot(axis) for axis in axes],
        "points": [_round_for_plot(sample[name]) for name in names],
        "epistemic": _round_for_plot(predictions["epistemic"]),
        "aleatoric": _round_for_plot(predictions["aleatoric"]) if len(names) == 1 else None,
    }
    if not task.is_classification:
        columns = ("prediction", "lower", "upper") if len(names) == 1 else ("prediction",)
        plot_data |= {name: _round_for_plot(predictions[name]) for name in columns}
        return plot_data | {"truth": _round_for_plot(sample[task.target])}
    classes = pd.Index([str(label) for label in task.classes])
    y_true = pd.Index(task.classes, dtype=object).get_indexer(sample[task.target].astype(object))
    probabilities = predictions.iloc[:, 1 : 1 + len(classes)].to_numpy()
    return plot_data | {
        "classes": classes.tolist(),
        "prediction": pd.Index(model.classes_).get_indexer(predictions["prediction"]).tolist(),
        "confidence": probabilities.max(axis=1).round(3).tolist(),
        "truth": y_true.tolist(),
    }
