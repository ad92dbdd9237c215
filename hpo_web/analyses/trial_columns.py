"""A study's trials as NumPy arrays, cached in the web process and updated incrementally."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from hpo_web.studies.models import Study, Trial
from hpo_web.studies.transaction import MAX_LEASE_EXPIRIES
from optimizer.directions import get_direction_sign
from optimizer.lru_cache import LruCache
from optimizer.selection.eligibility import EligibleTrials, TrialColumns, select_eligible
from optimizer.space.parameters import get_choice_key, index_choices

CHUNK_SIZE = 2_000
DISPLAY_STATES = ("complete", "discarded", "failed", "lost", "excluded", "cancelled", "running", "queued")

# Each entry is a revision and the matrix at that revision.
_cache = LruCache[tuple[int, np.ndarray]](
    max_entries=200, max_bytes=100 * 1024**2, count_bytes=lambda entry: entry[1].nbytes
)


def get_display_state(state: str, excluded: str, lease_expiry_count: int) -> str:
    """Return the one of `DISPLAY_STATES` for a trial's `state`, `excluded` and `lease_expiry_count`.

    A trial that was requeued or failed because its lease expired is "lost", since its configuration
    is not the cause.
    """
    if excluded:
        return "excluded"
    if (state == Trial.State.QUEUED and lease_expiry_count) or (
        state == Trial.State.FAILED and lease_expiry_count >= MAX_LEASE_EXPIRIES
    ):
        return "lost"
    return state


def _load_matrix(
    study: Study,
    cache_name: Hashable,
    fields: Sequence[str],
    column_count: int,
    build_row: Callable[..., Sequence[Any]],
) -> np.ndarray:
    """Return a matrix with one row for each trial number, reading only the trials that changed.

    Each row has `column_count` values, which `build_row` computes from the trial's `fields`. The
    matrix is cached under `cache_name`, and is never modified after it is returned.
    """
    key = (study.pk, study.created, cache_name)
    revision, matrix = _cache.get(key) or (-1, np.empty((0, column_count)))
    if revision < study.revision:
        matrix = np.vstack([matrix, np.full((study.next_number - len(matrix), column_count), np.nan)])
        changed_trials = study.trials.filter(revision__gt=revision).values_list("number", *fields)
        rows = (row for row in changed_trials.iterator(CHUNK_SIZE) if row[0] < len(matrix))
        while chunk := list(islice(rows, CHUNK_SIZE)):
            matrix[[row[0] for row in chunk]] = np.array([build_row(*row[1:]) for row in chunk], dtype=float)
        _cache.put(key, (study.revision, matrix))
    return matrix[: study.next_number]


@dataclass(frozen=True)
class TrialScores:
    """A study's trials as arrays that are indexed by trial number, with NaN for missing values.

    Attributes:
        direction: The direction of the first objective.
        display_state: Indices into `DISPLAY_STATES`.
        is_failed: 1 for a failed trial, even if it is displayed as lost, and otherwise 0.
        is_feasible: 1 for a trial with a result that satisfies the study's limits, and otherwise 0.
        configuration_id: An id that is equal for the reruns of one configuration.
        value: The score of the first objective.
        test_value: The test score.
        train_value: The training score.
        seconds: The trial's duration.
        elapsed: The seconds that the study had run when the trial ended.
    """

    direction: str
    display_state: np.ndarray
    is_failed: np.ndarray
    is_feasible: np.ndarray
    configuration_id: np.ndarray
    value: np.ndarray
    test_value: np.ndarray
    train_value: np.ndarray
    seconds: np.ndarray
    elapsed: np.ndarray

    def has_display_state(self, *states: str) -> np.ndarray:
        """Return a boolean mask of the trials whose display state is one of `states`."""
        return np.isin(self.display_state, [DISPLAY_STATES.index(state) for state in states])

    @property
    def sign(self) -> int:
        """The factor, 1 or -1, that turns a score into a cost to minimize."""
        return get_direction_sign(self.direction)

    def select_eligible(self, costs: np.ndarray) -> EligibleTrials:
        """Select the eligible trials, given `costs` with a row per trial and a column per objective."""
        columns = TrialColumns(
            numbers=np.arange(len(self.value)),
            configuration_ids=self.configuration_id,
            is_complete=self.has_display_state("complete"),
            is_failed=self.is_failed > 0,
            is_feasible=self.is_feasible > 0,
            costs=costs,
        )
        return select_eligible(columns)

    @cached_property
    def eligible_values(self) -> np.ndarray:
        """Each eligible trial's mean value over reruns, and NaN for every other trial."""
        eligible = self.select_eligible(self.sign * self.value[:, None])
        values = np.full(len(self.value), np.nan)
        values[eligible.numbers] = self.sign * eligible.costs[:, 0]
        return values


def load_trial_scores(study: Study) -> TrialScores:
    """Return the states, scores and durations of all trials of `study`."""

    def build_row(state: str, excluded: str, expiry_count: int, cost: Any, key: str, *numbers: Any) -> Any:
        configuration_id = hash(key) % 2**53  # A float64 represents these integers exactly.
        state_index = DISPLAY_STATES.index(get_display_state(state, excluded, expiry_count))
        return state_index, state == "failed", cost is not None, configuration_id, *numbers

    numeric_fields = ("value", "test_value", "train_value", "seconds", "elapsed")
    fields = ("state", "excluded", "lease_expiry_count", "cost", "key", *numeric_fields)
    matrix = _load_matrix(study, "scores", fields, 4 + len(numeric_fields), build_row)
    return TrialScores(study.direction, *matrix.T)


def load_other_values(study: Study) -> np.ndarray:
    """Return the scores of the additional objectives of `study`, with shape (trials, objectives - 1)."""
    empty_row = [None] * (len(study.objectives) - 1)
    return _load_matrix(
        study, "objectives", ["other_values"], len(empty_row), lambda values: values or empty_row
    )


def get_eligible_values(study: Study) -> tuple[EligibleTrials, np.ndarray]:
    """Return the eligible trials of `study`, and their mean scores with a column per objective."""
    scores = load_trial_scores(study)
    signs = np.array([get_direction_sign(objective["direction"]) for objective in study.objectives])
    values = np.column_stack([scores.value, *([load_other_values(study)] if len(signs) > 1 else [])])
    eligible = scores.select_eligible(signs * values)
    return eligible, signs * eligible.costs


def load_metric_values(study: Study, name: str) -> np.ndarray:
    """Return the value of the metric `name` in each trial of `study`, or NaN where it has none."""
    return _load_matrix(study, ("metric", name), ["metrics"], 1, lambda metrics: [metrics.get(name)])[:, 0]


def load_parameter_values(study: Study, names: Sequence[str]) -> np.ndarray:
    """Return the values of the hyperparameters `names` in `study`, with shape (trials, len(names)).

    A choice is encoded as its index, and an inactive hyperparameter as NaN.
    """
    spec = study.space.spec
    encoders = [(name, _create_encoder(spec[name].get("choices"))) for name in names]

    def build_row(params: dict[str, Any]) -> list[float]:
        return [encode(params[name]) if name in params else math.nan for name, encode in encoders]

    return _load_matrix(study, ("parameters", study.space_version, *names), ["params"], len(names), build_row)


def _create_encoder(choices: list[Any] | None) -> Callable[[Any], float]:
    if choices is None:  # Older trials can have other types if an edit turned choices into a range.
        return lambda value: value if isinstance(value, int | float) else math.nan
    choice_indices = index_choices(choices)
    return lambda value: choice_indices.get(get_choice_key(value), math.nan)
