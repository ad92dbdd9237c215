"""A study's table, task and split, loaded in a worker subprocess."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from hpo_web.compute.messages import StudyConfig
from hpo_web.compute.stored_tables import load_frames
from optimizer import Trial
from optimizer.evaluation import Evaluator, PredictionScorer
from optimizer.tables.schema import Reading
from optimizer.workflows import evaluator
from optimizer.workflows.finalization import finalize
from optimizer.workflows.planning import planner
from optimizer.workflows.planning.splits import DataSplit
from optimizer.workflows.scoring.scorer import build_stored_scorers
from optimizer.workflows.task import Task


class DatasetContext:
    """The data that trials, analyses and finalization of a study on a table share.

    Attributes:
        frame: The table, followed by the rows of the test file if there is one.
        task: The learning task.
        split: The row indices of the folds and of the test set.
        reading: The reading options of the table's file.
    """

    def __init__(self, config: StudyConfig) -> None:
        assert config.task and config.files and config.split_path
        frame, test_frame = load_frames(config.files)
        self.frame = frame if test_frame is None else planner.append_test_rows(frame, test_frame)
        self.task = Task.from_dict(config.task)
        self.split = DataSplit.from_bytes(config.split_path.read_bytes())
        self.reading = Reading(**config.files.reading)

    def build_evaluator(self) -> Evaluator:
        """Return an evaluator of the task's workflow on this table and split."""
        return evaluator.evaluator(self.frame, self.task, self.split)

    @cached_property
    def scorers(self) -> Mapping[str, PredictionScorer]:
        """The scorers of stored predictions, by part of the split."""
        return build_stored_scorers(self.frame, self.task, self.split)

    def estimate_finalization_seconds(self, trials: Sequence[Trial]) -> float:
        """Return the time to reserve for finalization, estimated from the durations of `trials`."""
        return finalize.estimate_finalization_seconds(self.task, trials)
