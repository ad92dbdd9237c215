"""A bootstrap that simulates test sets by resampling the validation and test rows together.

A small test set seldom holds the rare, large errors that dominate a mean loss, so a bootstrap of its own rows
is too narrow on the pessimistic side. The validation rows supply that tail.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from optimizer.confidence_intervals import CONFIDENCE_LEVEL, Z_90
from optimizer.workflows.scoring.scorer import RowScorer

MIN_RESAMPLES = 200
MAX_DRAWN_GROUPS = 300_000  # over all resamples, as far as `MIN_RESAMPLES` allows
LARGE_TEST_GROUPS, LARGE_TEST_RESAMPLES = 20_000, 100
BATCH_CELLS = 200_000
BLOCK_FACTOR = 2.0  # the length of a time block, in correlation times
MIN_TEST_BLOCKS = 4
TARGET_QUANTILES = (0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class HeldOutPredictions:
    """One model's predictions. Those for the validation rows come from models that did not train on them."""

    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class BootstrapPool:
    """The test rows followed by the validation rows, in groups that are resampled whole.

    A group is a row with its copies, a group of the split, or a block of consecutive times.
    """

    scorer: RowScorer
    predictions: list[np.ndarray]  # one array per model
    test_group_count: int  # the test groups have the first indices
    effective_group_count: float  # the effective sample size of the test rows
    inflation: float  # the factor on a margin that corrects for few groups and correlated time blocks
    strata: np.ndarray  # one index per group
    stratum_counts: np.ndarray  # the Dirichlet concentration of each stratum's fraction of a test set

    @property
    def expected_counts(self) -> np.ndarray:
        """The expected multiplicity of each group in a resample."""
        fractions = self.stratum_counts / self.stratum_counts.sum()
        return self.test_group_count * (fractions / np.bincount(self.strata))[self.strata]

    def draw_resamples(self, resample_count: int, seed: int) -> Iterator[np.ndarray]:
        """Yield up to `resample_count` simulated test sets in batches, drawn with `seed`.

        Each row of a batch holds the group indices of one test set.
        """
        rng, group_count = np.random.default_rng([seed, 4]), self.test_group_count
        order, sizes = np.argsort(self.strata, kind="stable"), np.bincount(self.strata)
        starts = np.cumsum(sizes) - sizes
        total = min(resample_count, max(MIN_RESAMPLES, MAX_DRAWN_GROUPS // group_count))
        if group_count > LARGE_TEST_GROUPS:
            total = LARGE_TEST_RESAMPLES
        batch_size = max(1, BATCH_CELLS // len(self.scorer.y_true))
        for start in range(0, total, batch_size):
            count = min(batch_size, total - start)
            edges = rng.dirichlet(self.stratum_counts, count).cumsum(axis=1)
            ends = np.minimum((edges * group_count + rng.random((count, 1))).astype(int), group_count)
            ends[:, -1] = group_count
            strata = np.repeat(np.tile(np.arange(len(sizes)), count), np.diff(ends, prepend=0).ravel())
            offsets = (rng.random(len(strata)) * sizes[strata]).astype(int)
            yield order[starts[strata] + offsets].reshape(count, group_count)


def build_pool(validation: RowScorer, test: RowScorer, models: Sequence[HeldOutPredictions]) -> BootstrapPool:
    """Pool the validation and test rows.

    Args:
        validation: The validation rows. Of repeated cross-validation, only the first repeat is used.
        test: The test rows.
        models: The predictions to resample. The first model's residuals set the length of time blocks.

    Returns:
        The pooled rows, grouped and stratified for resampling.
    """
    first_repeat = np.arange(len(validation.y_true))
    if validation.row_indices is not None:
        first_repeat = np.unique(validation.row_indices, return_index=True)[1]
    validation = validation.select_rows(first_repeat)
    predictions = [
        np.concatenate([model.test, model.validation[first_repeat]]).astype(float) for model in models
    ]
    y_true = np.concatenate([test.y_true, validation.y_true])
    test_groups, validation_groups = test.groups, validation.groups
    effective_count = float(test.group_count)
    is_by_time, variance_factor = test.time_steps is not None, 1.0
    if test.time_steps is not None and validation.time_steps is not None:
        time_steps = np.concatenate([test.time_steps, validation.time_steps])
        correlation_time = estimate_correlation_time(_compute_residuals(y_true, predictions[0]), time_steps)
        effective_count = test.group_count / correlation_time
        block_length = max(1.0, min(BLOCK_FACTOR * correlation_time, test.group_count / MIN_TEST_BLOCKS))
        variance_factor += (correlation_time - 1) / (2 * block_length)
        test_groups = _assign_blocks(test.time_steps, block_length)
        validation_groups = _assign_blocks(validation.time_steps, block_length)
    test_group_count = int(test_groups.max()) + 1
    groups = np.concatenate([test_groups, test_group_count + validation_groups])
    scorer = RowScorer(test.metric, y_true, np.concatenate([test.weights, validation.weights]), groups)

    strata = np.zeros(scorer.group_count, int) if is_by_time else _assign_strata(scorer)
    stratum_counts = np.bincount(strata).astype(float)
    if not test.is_stratified:  # a test file can have other class frequencies than the validation rows
        test_counts = np.bincount(strata[:test_group_count], minlength=len(stratum_counts))
        stratum_counts = test_counts + stratum_counts / scorer.group_count
    t_quantile = stdtrit(scorer.group_count - 1, (1 + CONFIDENCE_LEVEL) / 2)
    inflation = float(np.sqrt(variance_factor) * t_quantile / Z_90)
    return BootstrapPool(
        scorer, predictions, test_group_count, effective_count, inflation, strata, stratum_counts
    )


def estimate_correlation_time(residuals: np.ndarray, time_steps: np.ndarray) -> float:
    """Estimate how many consecutive time steps are worth one independent observation.

    Args:
        residuals: One signed error per row.
        time_steps: The rank of each row's time.

    Returns:
        The integrated autocorrelation time, by Geyer's initial positive sequence, of the residuals or of
        their magnitudes, whichever is longer. It is at least 1.
    """
    indices = np.unique(time_steps, return_inverse=True)[1]
    correlation_times = [1.0]
    for values in (residuals, np.abs(residuals)):
        series = np.bincount(indices, values - values.mean())
        covariances = np.fft.irfft(np.abs(np.fft.rfft(series, 2 * len(series))) ** 2)[: len(series)]
        if covariances[0] > 0:
            pairs = covariances[: len(series) // 2 * 2].reshape(-1, 2).sum(axis=1) / covariances[0]
            correlation_times.append(2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() - 1)
    return float(max(correlation_times))


def _compute_residuals(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Return signed errors. For multiclass, they are those of the predicted class's probability."""
    if y_pred.ndim == 1:
        return y_true - y_pred
    return (y_pred.argmax(axis=1) == y_true) - y_pred.max(axis=1)


def _assign_blocks(time_steps: np.ndarray, block_length: float) -> np.ndarray:
    unique_steps, ranks = np.unique(time_steps, return_inverse=True)
    return ranks * max(1, round(len(unique_steps) / block_length)) // len(unique_steps)


def _assign_strata(scorer: RowScorer) -> np.ndarray:
    """Stratify groups as the split does: by the class, or the target quintile, of their first row."""
    labels = scorer.y_true
    if labels.dtype.kind == "f":
        labels = np.searchsorted(np.quantile(labels, TARGET_QUANTILES), labels)
    return np.unique(labels[np.unique(scorer.groups, return_index=True)[1]], return_inverse=True)[1]
