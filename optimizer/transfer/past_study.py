"""The record of a past study that a new search can learn from, and its validation."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from optimizer.directions import DIRECTIONS
from optimizer.errors import InputError
from optimizer.history import History
from optimizer.results import parse_number
from optimizer.space import Params
from optimizer.trials import State

# After this many trials, a search's own results are more informative than its sources.
MAX_TRANSFER_TRIALS = 60
WARM_START_TRIALS = 5  # the limit for a method other than auto, or with several objectives

DatasetFeatures = Mapping[str, float]


@dataclass(frozen=True)
class PastStudy:
    """The results of an earlier study, for the `past` argument of `Optimizer`.

    `past` also accepts mappings with these keys. The studies are copied when the search is created. While
    transfer learning is active, the configurations in `first` run only as the even-numbered trials.

    Attributes:
        params: The configurations. Their hyperparameters are matched to the new space by name.
        values: The validation score of each configuration, or `None` or NaN for a failure. Never give
            test scores.
        features: Numbers that describe the dataset, by name. Studies whose features resemble those of
            the new search get more weight.
        direction: `"minimize"` or `"maximize"`. The default is the direction of the new search.
        name: The key of this study's weight in a trial's `memo["transfer"]`. The default is its index
            in `past`.
    """

    params: Sequence[Params]
    values: Sequence[float | None]
    features: DatasetFeatures | None = None
    direction: str | None = None
    name: str | None = None


def get_transfer_trial_limit(method: str, objective_count: int, queued_count: int) -> int:
    """Return how many of a search's first trials use transfer learning.

    Args:
        method: The catalog name of the search method.
        objective_count: The number of objectives.
        queued_count: The number of configurations in `first`, which do not count against the limit.
    """
    return queued_count + (
        MAX_TRANSFER_TRIALS if method == "auto" and objective_count == 1 else WARM_START_TRIALS
    )


def build_past_study(
    history: History, features: DatasetFeatures | None = None, name: str | None = None
) -> PastStudy:
    """Build a `PastStudy` from the complete, discarded and failed trials of a search.

    Args:
        history: The trials. Only the first objective is used, with a forecast for a discarded trial.
        features: The dataset features.
        name: The key of the study's weight in a trial's memo.

    Returns:
        A study with copies of the configurations, in which a failed trial has the score None.
    """
    from optimizer.discarding.final_costs import estimate_final_costs  # SciPy is slow to import

    rows = history.get_rows(State.COMPLETE, State.DISCARDED, State.FAILED)
    scores = (history.signs[0] * estimate_final_costs(history)[rows]).tolist()
    return PastStudy(
        [dict(history.trials[row].params) for row in rows],
        [score if math.isfinite(score) else None for score in scores],
        features,
        "maximize" if history.signs[0] < 0 else "minimize",
        name,
    )


def validate_features(features: Any, field: str) -> dict[str, float]:
    """Return `features` as a dict of floats, omitting values that are not finite.

    Raises:
        InputError: `features` is neither None nor a mapping of numbers. The error names `field`.
    """
    if not isinstance(features, Mapping | None):
        raise InputError(field, "Dataset features must be a mapping of names to numbers.")
    numbers = {name: parse_number(value, field) for name, value in (features or {}).items()}
    return {name: value for name, value in numbers.items() if math.isfinite(value)}


def validate_past_studies(past: Any, direction: str) -> list[PastStudy]:
    """Validate and copy the `past` argument of a search.

    Args:
        past: A list or tuple of `PastStudy` objects or mappings. None marks a deleted study, and is skipped.
        direction: The direction of the new search, which is the default for each study.

    Returns:
        The copies, each with a name and a direction.

    Raises:
        InputError: `past` or one of its studies is malformed.
    """
    if not isinstance(past, list | tuple):
        raise InputError("past", "past must be a list of PastStudy.")
    return [
        _validate_past_study(study, index, direction) for index, study in enumerate(past) if study is not None
    ]


def _validate_past_study(study: Any, index: int, direction: str) -> PastStudy:
    names = [field.name for field in fields(PastStudy)]
    if isinstance(study, Mapping) and {"params", "values"} <= study.keys() <= set(names):
        study = PastStudy(**study)
    if not isinstance(study, PastStudy):
        raise InputError(
            "past", f"Past study {index} must be a PastStudy, or a mapping of {', '.join(names)}."
        )
    if not all(isinstance(column, Collection) for column in (study.params, study.values)):
        raise InputError("past", f"The params and values of past study {index} must be lists.")
    if len(study.params) != len(study.values):
        counts = f"{len(study.params):,} configurations but {len(study.values):,} values"
        raise InputError("past", f"Past study {index} has {counts}.")
    if not all(isinstance(params, Mapping) for params in study.params):
        raise InputError("past", f"Each configuration of past study {index} must map names to values.")
    if study.direction not in (None, *DIRECTIONS):
        raise InputError(
            "past",
            f"The direction of past study {index} must be minimize or maximize, not {study.direction!r}.",
        )
    return replace(
        study,
        params=[dict(params) for params in study.params],
        values=[parse_number(value, "past") for value in study.values],
        features=validate_features(study.features, "past"),
        direction=study.direction or direction,
        name=str(index if study.name is None else study.name),
    )
