"""The protocols of the `RpcHost` objects through which tasks read from the parent process."""

from typing import Any, Protocol

from hpo_web.compute.messages import ChangeCursor, SplitTable, StudyConfig, StudyResults
from optimizer import Trial


class StudyHost(Protocol):
    """Read access to one study."""

    def get_identity(self) -> tuple[str, int]:
        """Return a unique key of the study, and its `config_version`."""

    def get_config(self) -> StudyConfig:
        """Return the study's current space, settings and files."""

    def get_past_studies(self) -> list[dict[str, Any]]:
        """Return the snapshots of the study's sources, each as the fields of a `PastStudy`."""

    def get_sibling_results(self) -> dict[str, StudyResults]:
        """Return the current results of the sources that are in the same job, by source name."""

    def read_changes(self, after: ChangeCursor) -> tuple[list[Trial], ChangeCursor, bool]:
        """Return a page of trials changed since `after`, the next cursor, and whether more may follow."""

    def read_arrays(self, number: int) -> bytes | None:
        """Return the serialized predictions of trial `number`, or None if they are not stored."""

    def read_test_and_train_values(self, after: int) -> list[tuple[int, float | None, float | None]]:
        """Return (number, test value, train value) for each trial changed since the revision `after`.

        Only analyses call this. The search must never see test values.
        """


class TrialHost(StudyHost, Protocol):
    """A `StudyHost` that also receives the intermediate values of one running trial."""

    def report_value(self, step: int, value: float) -> bool:
        """Record the intermediate `value` at `step`, and return whether the trial has lost its lease."""


class PastStudiesHost(Protocol):
    """Read access to past studies."""

    def get_table(self, study_id: int) -> SplitTable | None:
        """Return the table and split of study `study_id`, or None if it has none or they are unavailable."""

    def get_results(self, study_id: int) -> StudyResults | None:
        """Return the validation results of study `study_id`, or None if it has been deleted."""
