"""The evaluator factory, and the scoring that the evaluators of all workflows share."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from optimizer.catalog.learning import METRICS, RESOURCE_METRICS
from optimizer.evaluation import Arrays, Evaluation, Evaluator
from optimizer.number_format import replace_non_finite
from optimizer.workflows.planning.splits import DataSplit
from optimizer.workflows.scoring.scorer import RowScorer, select_stored_indices
from optimizer.workflows.task import Task
from optimizer.workflows.workflow import workflow_of

TRAIN_SAMPLE_SIZE = 1_000  # the training score uses this many rows of the last fold
NOISE_RESAMPLE_COUNT = 40


def evaluator(frame: pd.DataFrame, task: Task, split: DataSplit) -> Evaluator:
    """Create the evaluator of a task. Downloaded `best.py` scripts import it by this name.

    Args:
        frame: The whole table, including its test rows.
        task: Selects the workflow, the features and the metric.
        split: The training, validation and test rows of `frame`.

    Returns:
        An evaluator that trains and scores one configuration per call.
    """
    return workflow_of(task).create_evaluator(frame, task, split)


@contextmanager
def limit_threads_and_warnings(threads: int) -> Iterator[None]:
    """Limit native thread pools to `threads`, and suppress warnings that are normal in a search.

    Fits that do not converge and constant columns are expected, so their warnings carry no information.
    """
    from sklearn import config_context

    with (
        threadpool_limits(threads),
        warnings.catch_warnings(),
        config_context(skip_parameter_validation=True),
    ):
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("ignore", category)
        yield


class EvaluationBuilder:
    """Scores a trial's predictions on the validation, test and training rows of one split."""

    def __init__(self, frame: pd.DataFrame, task: Task, split: DataSplit) -> None:
        folds = list(split.iter_folds(task.row_limit))
        self.validation_scorer = RowScorer.from_rows(frame, task, split, split.validation_rows)
        self.stored_indices = {
            "validation": select_stored_indices(split.validation_rows, task),
            "test": select_stored_indices(split.test, task),
        }
        self._test_scorer = RowScorer.from_rows(frame, task, split, split.test)
        self._train_scorer = RowScorer.from_rows(
            frame, task, split, split.rows[folds[-1][0][:TRAIN_SAMPLE_SIZE]]
        )
        self._fold_ends = np.cumsum([len(validation) for _, validation in folds]).tolist()
        self._resamples = self.validation_scorer.draw_resamples(NOISE_RESAMPLE_COUNT, task.seed)

    def score_validation(self, predictions: np.ndarray) -> float:
        """Return the validation score of `predictions`, or raise `ValueError` if it is not defined."""
        scorer = self.validation_scorer
        if not math.isfinite(value := scorer.score(predictions)):
            raise ValueError(f"{METRICS[scorer.metric].label} is not defined for the validation rows.")
        return value

    def build_evaluation(
        self,
        validation: np.ndarray,
        test: np.ndarray,
        train: np.ndarray,
        metrics: dict[str, float],
        arrays: Arrays,
    ) -> Evaluation:
        """Build the result of a complete trial.

        Args:
            validation: The predictions for the validation rows, concatenated in fold order.
            test: The predictions for the test rows.
            train: The predictions for the first `TRAIN_SAMPLE_SIZE` training rows of the last fold.
            metrics: The trial's additional metrics, which include all of `RESOURCE_METRICS`.
            arrays: The arrays to store besides the predictions and the resource metrics.

        Raises:
            ValueError: If the metric is not defined for the validation rows.
        """
        scorer = self.validation_scorer
        folds = (slice(start, end) for start, end in pairwise([0, *self._fold_ends]))
        return Evaluation(
            value=self.score_validation(validation),
            test_value=replace_non_finite(self._test_scorer.score(test)),
            train_value=replace_non_finite(self._train_scorer.score(train)),
            noise=replace_non_finite(np.nanstd(scorer.compute_scores(validation, self._resamples), ddof=1)),
            folds=tuple(
                filter(math.isfinite, (scorer.select_rows(fold).score(validation[fold]) for fold in folds))
            ),
            metrics=metrics,
            arrays={
                "validation": validation[self.stored_indices["validation"]],
                "test": test[self.stored_indices["test"]],
                "measures": np.array([metrics[name] for name in RESOURCE_METRICS]),
                **arrays,
            },
        )
