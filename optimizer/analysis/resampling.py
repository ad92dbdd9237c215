"""Bootstraps over the rows of a split, from stored predictions. All scores are converted to costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from optimizer.analysis.findings import Findings
from optimizer.confidence_intervals import Interval

MAX_RESAMPLES, MIN_RESAMPLES = 300, 40
MAX_SCORED_ROWS = 12_000_000  # rows * resamples * trials, unless the minimum counts require more
MAX_BATCH_ELEMENTS = 2_000_000
MAX_COMPARED_TRIALS, MIN_COMPARED_TRIALS = 40, 6
PERMUTATION_COUNT = 10


@dataclass(frozen=True)
class BootstrapCosts:
    """The costs of several models on the same resamples, so that their differences are paired.

    Attributes:
        full_sample: The costs on all rows, with shape (models,).
        in_bag: The costs on the resamples, with shape (models, resamples).
        out_of_bag: The costs on the rows outside each resample if they were requested, or else `in_bag`.
    """

    full_sample: np.ndarray
    in_bag: np.ndarray
    out_of_bag: np.ndarray

    def compute_standard_error(self, index: int, reference_index: int | None = None) -> float:
        """Return the standard error of model `index`'s cost, minus model `reference_index`'s if given."""
        reference_costs = 0 if reference_index is None else self.in_bag[reference_index]
        return float(np.std(self.in_bag[index] - reference_costs, ddof=1))

    def compute_deviations(self, index: int) -> np.ndarray:
        """Return the cost of model `index` on each resample minus its cost on all rows."""
        return self.in_bag[index] - self.full_sample[index]


def load_predictions(
    findings: Findings, split_name: str, rows: Sequence[int] | np.ndarray
) -> dict[int, np.ndarray]:
    """Return the predictions on `split_name` by row, for those `rows` that have any in `findings`."""
    if split_name not in findings.scorers:
        return {}
    arrays_by_row = {int(row): findings.load_arrays(int(findings.history.numbers[row])) for row in rows}
    return {
        row: arrays[split_name] for row, arrays in arrays_by_row.items() if arrays and split_name in arrays
    }


def estimate_interval(
    findings: Findings, split_name: str, value: float, row: int, baseline_row: int | None = None
) -> Interval | None:
    """Estimate the interval of a trial's score or gain, by the method of the final report.

    Args:
        findings: The study's stored predictions and scorers.
        split_name: "test" or "validation", the split that `value` was measured on. The rows of the other
            split are pooled with it.
        value: The score or gain. On a large table, it is measured on more rows than have stored predictions.
        row: The trial's history row.
        baseline_row: For a gain, the baseline's history row.

    Returns:
        `value` with its interval, or None if the predictions are not stored.
    """
    rows = [row] if baseline_row is None else [row, baseline_row]
    split_names = ("validation" if split_name == "test" else "test", split_name)
    predictions_by_split = [load_predictions(findings, name, rows) for name in split_names]
    if any(len(predictions) < len(rows) for predictions in predictions_by_split):
        return None
    # These modules import pandas, which a study without a table never needs.
    from optimizer.workflows.scoring.intervals import estimate_gain, estimate_score
    from optimizer.workflows.scoring.pooled_bootstrap import HeldOutPredictions
    from optimizer.workflows.scoring.scorer import RowScorer

    other_scorer, scorer = (cast(RowScorer, findings.scorers[name]) for name in split_names)
    models = [
        HeldOutPredictions(predictions_by_split[0][model_row], predictions_by_split[1][model_row])
        for model_row in rows
    ]
    if baseline_row is None:
        estimate = estimate_score(other_scorer, scorer, models[0], findings.seed)
    else:
        estimate = estimate_gain(other_scorer, scorer, models[0], models[1], findings.seed)
    estimate["value"] = value = float(value)
    if estimate["low"] is not None and estimate["high"] is not None:
        estimate["low"], estimate["high"] = min(estimate["low"], value), max(estimate["high"], value)
    return estimate


def bootstrap_costs(
    findings: Findings, split_name: str, predictions: Sequence[np.ndarray], include_out_of_bag: bool = False
) -> BootstrapCosts | None:
    """Score each array of `predictions` on the same bootstrap resamples of the split `split_name`.

    `findings` supplies the scorer and the seed. With `include_out_of_bag`, the rows that each resample omits
    are scored too. Return None if too few resamples can be scored.
    """
    scorer, rng = findings.scorers[split_name], np.random.default_rng(findings.seed)
    group_count = scorer.group_count

    def compute_costs(group_weights: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            scores = [scorer.compute_scores(prediction, group_weights) for prediction in predictions]
            return findings.sign * np.array(scores, dtype=float)

    resample_count = int(
        np.clip(MAX_SCORED_ROWS // (group_count * len(predictions)), MIN_RESAMPLES, MAX_RESAMPLES)
    )
    max_batch_size = max(1, MAX_BATCH_ELEMENTS // group_count)
    in_bag_batches, out_of_bag_batches = [], []
    for start in range(0, resample_count, max_batch_size):
        batch_size = min(max_batch_size, resample_count - start)
        flat_indices = (
            rng.integers(group_count, size=(batch_size, group_count))
            + group_count * np.arange(batch_size)[:, None]
        )
        counts = np.bincount(flat_indices.ravel(), minlength=batch_size * group_count)
        weights = counts.reshape(batch_size, group_count).astype(float)
        in_bag_batches.append(compute_costs(weights))
        out_of_bag_batches.append(
            compute_costs((weights == 0).astype(float)) if include_out_of_bag else in_bag_batches[-1]
        )
    in_bag, out_of_bag = np.hstack(in_bag_batches), np.hstack(out_of_bag_batches)
    is_scorable = np.isfinite(in_bag + out_of_bag).all(axis=0)  # a resample may have only one class
    if is_scorable.sum() < MIN_RESAMPLES // 2:
        return None
    full_sample = compute_costs(np.ones((1, group_count)))[:, 0]
    return BootstrapCosts(full_sample, in_bag[:, is_scorable], out_of_bag[:, is_scorable])


@dataclass(frozen=True)
class SelectionBiasEstimate:
    """The selection bias and the uncertainty of the recommended trial's validation cost.

    Attributes:
        bias: The amount by which selecting the best of many trials lowers that cost.
        standard_error: The standard error of that cost.
        deviations: Its deviation on each resample.
        skill: The cost of guessing minus that cost.
        skill_error: The standard error of `skill`.
    """

    bias: float
    standard_error: float
    deviations: np.ndarray
    skill: float
    skill_error: float


def estimate_selection_bias(findings: Findings) -> SelectionBiasEstimate | None:
    """Estimate the selection bias in `findings`, or return None without stored predictions.

    The method is bootstrap bias correction: the best trial is selected on each resample, and scored on the
    out-of-bag rows.
    """
    recommended_row = findings.recommended_row
    if recommended_row is None or "validation" not in findings.scorers:
        return None
    max_trial_count = MAX_SCORED_ROWS // (findings.scorers["validation"].group_count * MIN_RESAMPLES)
    other_rows = findings.eligible_rows[findings.eligible_rows != recommended_row]
    other_rows = other_rows[np.argsort(findings.eligible_costs[other_rows], kind="stable")]
    other_rows = other_rows[: np.clip(max_trial_count, MIN_COMPARED_TRIALS, MAX_COMPARED_TRIALS)]
    predictions = load_predictions(findings, "validation", [recommended_row, *other_rows])
    if recommended_row not in predictions:
        return None
    costs = bootstrap_costs(findings, "validation", list(predictions.values()), include_out_of_bag=True)
    if costs is None:
        return None
    best_indices = np.argmin(costs.in_bag, axis=0)
    bias = np.mean(costs.out_of_bag[best_indices, np.arange(len(best_indices))] - costs.out_of_bag[0])
    # Large errors that a constant makes too, as on a skewed target, cancel in a paired comparison.
    constant_predictions = _predict_constant(predictions[recommended_row])
    paired_costs = bootstrap_costs(
        findings, "validation", [predictions[recommended_row], constant_predictions]
    )
    standard_error = costs.compute_standard_error(0)
    return SelectionBiasEstimate(
        bias=max(0.0, float(bias)),
        standard_error=standard_error,
        deviations=costs.compute_deviations(0),
        skill=compute_skill(findings, "validation", predictions[recommended_row]),
        skill_error=min(
            standard_error, paired_costs.compute_standard_error(0, 1) if paired_costs else np.inf
        ),
    )


def _predict_constant(predictions: np.ndarray) -> np.ndarray:
    return np.broadcast_to(predictions.mean(axis=0, dtype=float), predictions.shape)


def compute_skill(findings: Findings, split_name: str, predictions: np.ndarray) -> float:
    """Return the cost of guessing minus that of `predictions`, on the split `split_name` of `findings`.

    Guessing is the better of predicting their mean for every row, and permuting them.
    """
    scorer, rng = findings.scorers[split_name], np.random.default_rng(findings.seed)

    def compute_cost(y_pred: np.ndarray) -> float:
        return findings.sign * float(scorer.compute_scores(y_pred, np.ones((1, scorer.group_count)))[0])

    constant_cost = compute_cost(_predict_constant(predictions))
    permuted_cost = np.mean(
        [compute_cost(predictions[rng.permutation(len(predictions))]) for _ in range(PERMUTATION_COUNT)]
    )
    return float(np.fmin(constant_cost, permuted_cost)) - compute_cost(predictions)
