"""A heuristic for the target column that the setup form preselects, and that the user confirms."""

import re
from typing import Any

from hpo_web.datasets.models import Dataset
from optimizer.tables.samples import SAMPLES

_TARGET_NAME_PATTERN = re.compile(
    r"target|label|outcome|class|species|diagnosis|churn(ed)?|survived|fraud", re.IGNORECASE
)
_METADATA_NAME_PATTERN = re.compile(
    r"(year|quarter|month|week|day|date|notes?|comments?|remarks?|fold|split)", re.IGNORECASE
)


def _is_plausible_target(column: dict[str, Any], row_count: int) -> bool:
    is_metadata = _METADATA_NAME_PATTERN.fullmatch(column["name"])
    return column["kind"] in ("number", "category") and 2 * column["missing"] < row_count and not is_metadata


def guess_target(dataset: Dataset) -> str:
    """Return the name of the most likely target column of `dataset`.

    A column with a typical target name is preferred. Otherwise it is the last numeric or
    categorical column that is not metadata or mostly missing.
    """
    if dataset.sample:
        return SAMPLES[dataset.sample].target
    columns = [column for column in dataset.columns if not column["left_out"]] or dataset.columns
    names = [column["name"] for column in columns if _is_plausible_target(column, dataset.rows)]
    names = names or [columns[-1]["name"]]
    return next(filter(_TARGET_NAME_PATTERN.fullmatch, [names[-1], *names]), names[-1])
