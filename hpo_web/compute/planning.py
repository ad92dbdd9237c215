"""Plans a study on a stored table."""

from dataclasses import asdict, replace

import pandas as pd

from hpo_web.compute.messages import PlannedStudy, SplitTable, TableFiles
from hpo_web.compute.stored_tables import get_columns, load_frames
from optimizer import InputError, Space
from optimizer.tables.inference.placeholders import find_target_question
from optimizer.tables.names import find_column
from optimizer.tables.schema import Notice, Reading
from optimizer.workflows import feature_checks
from optimizer.workflows.columns import Columns
from optimizer.workflows.planning import planner, search_space
from optimizer.workflows.planning.dataset_features import compute_meta_features
from optimizer.workflows.task import Setup


def _find_target_ambiguity(
    files: TableFiles, target: str, frame: pd.DataFrame, test_frame: pd.DataFrame | None
) -> Notice | None:
    column = next(column for column in get_columns(files) if column.name == target)
    values = None
    if column.kind == "number":
        parts = [part[target] for part in (frame, test_frame) if part is not None and target in part]
        values = pd.concat(parts).to_numpy(float)
    return find_target_question(column, values, Reading(**files.reading))


def _check_test_features(
    files: TableFiles, plan: planner.StudyPlan, frame: pd.DataFrame, test_frame: pd.DataFrame
) -> list[str]:
    """Return a note on each feature that has unknown values in some test rows.

    Raises:
        InputError: If the test file encodes a feature or the classes differently, or has an empty feature.
    """
    task, reading = plan.task, Reading(**files.reading)
    labeled_rows = test_frame[test_frame[task.target].notna()]
    columns = Columns.from_frame(frame, task, plan.split.rows, reading)
    mismatches = feature_checks.find_mismatches(columns, task, labeled_rows)
    try:
        feature_checks.raise_errors(mismatches, "Correct the test file, or drop the column.")
        feature_checks.check_classes(task, labeled_rows[task.target])
    except InputError as error:
        raise InputError("test_dataset", error.message) from None
    return [f"In the test file: {mismatch.message}" for mismatch in mismatches]


def plan_study(files: TableFiles, setup: Setup, space: Space | None) -> PlannedStudy | Notice:
    """Plan a study on the table in `files`, with `setup` and `space`. See `tasks.tables.plan_study`."""
    frame, test_frame = load_frames(files)
    try:
        setup = replace(setup, target=find_column(list(frame.columns), setup.target))
    except InputError as error:
        raise InputError("target", error.message) from None
    if notice := _find_target_ambiguity(files, setup.target, frame, test_frame):
        return notice
    try:
        plan = planner.plan_study(frame, get_columns(files), setup, test_frame)
    except InputError as error:
        raise InputError(error.field.replace("test_file", "test_dataset"), error.message) from None
    test_notes = [] if test_frame is None else _check_test_features(files, plan, frame, test_frame)
    search = search_space.build_optimizer_arguments(plan.task, space) if space else plan.search
    return PlannedStudy(
        task=plan.task,
        table=SplitTable(files, plan.split.to_bytes(), plan.task.target),
        space=space or Space.from_dict(plan.space, plan.constraints),
        search=search | {"features": compute_meta_features(frame, plan.task, plan.split)},
        baseline=search_space.get_baseline_params(plan.task, space) if space else plan.baseline,
        notes=[*plan.notes, *test_notes],
        warnings=[asdict(warning) for warning in plan.warnings],
    )
