"""The entry point that plans a study. Importing it does not import scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from optimizer.errors import InputError
from optimizer.space import Params, Space
from optimizer.tables.schema import Column
from optimizer.workflows.planning import data_profile, leakage_warnings
from optimizer.workflows.planning.leakage import find_exact_leaks
from optimizer.workflows.planning.random_ids import find_random_ids
from optimizer.workflows.planning.resolution import resolve_task
from optimizer.workflows.planning.search_space import build_optimizer_arguments, get_baseline_params
from optimizer.workflows.planning.split_selection import select_split
from optimizer.workflows.planning.splits import DataSplit, make_split
from optimizer.workflows.task import PlanWarning, Setup, Task
from optimizer.workflows.workflow import workflow_of


@dataclass(frozen=True)
class StudyPlan:
    """Everything that is decided before the first trial.

    Attributes:
        task: The resolved task, with its features, classes and warnings.
        split: The training, validation and test rows.
        space: The specification of each hyperparameter of the workflow's default search space.
        constraints: The constraints between those hyperparameters.
        search: Keyword arguments for `Optimizer`.
        baseline: The untuned configuration, which is trial 0.
        notes: Sentences that describe the plan to the user.
    """

    task: Task
    split: DataSplit
    space: dict[str, Any]
    constraints: list[dict[str, Any]]
    search: dict[str, Any]
    baseline: Params
    notes: list[str]

    @property
    def warnings(self) -> list[PlanWarning]:
        """The warnings about the split and about leaking features."""
        return list(self.task.warnings)


def plan_study(
    frame: pd.DataFrame, columns: Sequence[Column], setup: Setup, test_frame: pd.DataFrame | None = None
) -> StudyPlan:
    """Resolve the task, split the rows and build the search space.

    Unless `setup` says otherwise, columns that leak the target are dropped, and the split is by group or
    by time where a random one would give an optimistic score.

    Args:
        frame: The table, without the rows of a test file.
        columns: The description of each of its columns.
        setup: The user's choices.
        test_frame: The user's own test rows, if any.

    Returns:
        The plan. `make_split` reproduces its split from its task.

    Raises:
        InputError: If a choice in `setup` is invalid for this table.
    """
    requested_task = resolve_task(frame, columns, setup, 0 if test_frame is None else len(test_frame))
    full_frame = append_test_rows(frame, test_frame)

    def split_rows(task: Task) -> DataSplit:
        split = make_split(full_frame, task)
        data_profile.check_split(full_frame, task, split, setup)
        return split

    def apply_setup(changed_setup: Setup) -> Task:
        return resolve_task(frame, columns, changed_setup, requested_task.test_rows)

    def exclude_leaks(task: Task, split: DataSplit) -> tuple[Task, DataSplit, list[PlanWarning]]:
        protected_names = [*(setup.features or ()), *setup.keep]
        warnings = find_exact_leaks(full_frame, task, split.rows, protected_names)
        task_without_leaks = task.exclude_features(_get_dropped_columns(warnings))
        warnings += find_random_ids(full_frame, task_without_leaks, split.rows, protected_names)
        if dropped_names := _get_dropped_columns(warnings):
            task = task.exclude_features(dropped_names)
            split = split_rows(task)
        return task, split, warnings

    if test_frame is not None:  # it may lack a feature that is later dropped as a leak or an id
        absent_names = frame.columns.difference(test_frame.columns)
        _check_test_file(frame, test_frame, requested_task.exclude_features(absent_names))
    task, split, leaks = exclude_leaks(requested_task, split_rows(requested_task))
    selected_task, split_warnings = select_split(full_frame, task, split, setup, apply_setup)
    if selected_task:  # its training and validation rows differ, so repeat the leakage checks
        task, split, leaks = exclude_leaks(selected_task, split_rows(selected_task))
    if test_frame is not None:
        _check_test_file(frame, test_frame, task)

    workflow = workflow_of(task)
    task = workflow.apply_resource_limits(data_profile.profile_task(full_frame, task, split, setup.positive))
    reported_names = {warning.column for warning in (*leaks, *split_warnings)}
    suspected_leaks = [
        warning
        for warning in leakage_warnings.find_suspected_leaks(full_frame, task, split)
        if warning.column not in reported_names
    ]
    task = replace(task, warnings=(*split_warnings, *leaks, *suspected_leaks))
    hyperparameters = workflow.get_hyperparameters(task)
    spec = {name: hyperparameter.spec for name, hyperparameter in hyperparameters.items()}
    space = Space(spec, workflow.get_constraints(task))
    return StudyPlan(
        task=task,
        split=split,
        space=spec,
        constraints=space.constraints_to_list(),
        search=build_optimizer_arguments(task, space),
        baseline=get_baseline_params(task, space),
        notes=[*data_profile.describe_split(full_frame, task, split), *workflow.get_notes(task)],
    )


def append_test_rows(frame: pd.DataFrame, test_frame: pd.DataFrame | None) -> pd.DataFrame:
    """Return the frame that a `DataSplit` indexes: `frame`, followed by the rows of `test_frame` if any."""
    if test_frame is None:
        return frame
    full_frame = pd.concat(
        [frame, test_frame[frame.columns.intersection(test_frame.columns)]], ignore_index=True
    )
    return full_frame.astype(dict.fromkeys(frame.select_dtypes("category"), "category"))


def _get_dropped_columns(warnings: Sequence[PlanWarning]) -> list[str]:
    return [warning.column for warning in warnings if warning.applied and warning.column]


def _check_test_file(frame: pd.DataFrame, test_frame: pd.DataFrame, task: Task) -> None:
    for name in filter(None, (task.target, *task.features, task.weight)):
        if name not in test_frame:
            raise InputError("test_file", f"The test file has no column named “{name}”.")
        if pd.api.types.is_numeric_dtype(frame[name]) and not pd.api.types.is_numeric_dtype(test_frame[name]):
            raise InputError("test_file", f"“{name}” holds numbers in the table, but not in the test file.")
    if test_frame[task.target].isna().all():
        raise InputError("test_file", f"No row of the test file has a value for “{task.target}”.")
