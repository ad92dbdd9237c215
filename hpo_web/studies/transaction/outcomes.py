"""Converts a trial's outcome to its stored fields and arrays."""

import math
from typing import Any

from hpo_web.compute.messages import TrialOutcome
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Study, Trial, TrialArrays
from optimizer import InputError
from optimizer.catalog.learning import WORKFLOWS
from optimizer.directions import get_direction_sign
from optimizer.number_format import MAX_SCORE_MAGNITUDE
from optimizer.results import check_value_count, describe_invalid_value

MAX_ERROR_LENGTH = 20_000
MAX_STORED_ARRAYS = 100  # of the best trials, which are the ensemble candidates
ARRAY_CLEANUP_INTERVAL = 25  # in complete trials


def build_result_fields(study: Study, outcome: TrialOutcome) -> dict[str, Any]:
    """Return the trial fields that record `outcome`, including the trial's final state.

    Raises:
        InputError: If `outcome` has the wrong number of values, or lacks a metric that the study limits.
    """
    fields = sanitize_json(
        {
            "test_value": outcome.test_value,
            "train_value": outcome.train_value,
            "noise": outcome.noise,
            "folds": outcome.folds,
            "metrics": outcome.metrics,
            "seconds": outcome.seconds,
        }
    )
    if error := outcome.error.strip() or describe_invalid_value(
        outcome.values or (None,), MAX_SCORE_MAGNITUDE
    ):
        return fields | {"state": Trial.State.FAILED, "error": sanitize_json(error[-MAX_ERROR_LENGTH:])}
    if outcome.discarded:
        return fields | {"state": Trial.State.DISCARDED, "value": sanitize_json(outcome.values[0])}

    values = list(outcome.values)
    if len(values) == 1 and all(objective["name"] in outcome.metrics for objective in study.objectives[1:]):
        values += [outcome.metrics[objective["name"]] for objective in study.objectives[1:]]
    check_value_count(values, len(study.objectives))
    if missing_metrics := [name for name, _ in study.limits if name not in outcome.metrics]:
        raise InputError(
            "metrics", f"The study limits {missing_metrics[0]!r}, so every result must report it."
        )
    violations = [*outcome.violations, *(outcome.metrics[name] - maximum for name, maximum in study.limits)]
    if error := describe_invalid_value([*values, *violations], MAX_SCORE_MAGNITUDE):
        return fields | {"state": Trial.State.FAILED, "error": error}
    value, *other_values = sanitize_json(values)
    return fields | {
        "state": Trial.State.COMPLETE,
        "value": value,
        "other_values": other_values,
        "violations": sanitize_json(violations),
        "cost": compute_cost(study, value, violations),
    }


def compute_cost(study: Study, value: float, violations: list[float]) -> float | None:
    """Return `value` signed so that `study` minimizes it, or None if any of `violations` is positive."""
    if any(violation > 0 for violation in violations):
        return None
    return get_direction_sign(study.direction) * value


def store_arrays(study: Study, trial: Trial, data: bytes) -> None:
    """Store the serialized predictions `data` of `trial`, and periodically prune the arrays of `study`.

    The arrays of the first trial, of the best trials and of every former incumbent are retained.
    """
    TrialArrays.objects.create(trial=trial, study=study, data=data)
    workflow_limit = WORKFLOWS[study.task["workflow"]].max_stored_trials if study.task else None
    max_count, interval = (
        (workflow_limit, 1) if workflow_limit else (MAX_STORED_ARRAYS, ARRAY_CLEANUP_INTERVAL)
    )
    if study.complete <= max_count or study.complete % interval:
        return
    rows = study.arrays.order_by("trial__number").values_list("pk", "trial__cost")
    costs = {pk: math.inf if cost is None else cost for pk, cost in rows}
    retained_ids = {next(iter(costs)), *sorted(costs, key=costs.__getitem__)[:max_count]}
    best_cost = math.inf
    for pk, cost in costs.items():
        if cost < best_cost:
            retained_ids.add(pk)
            best_cost = cost
    study.arrays.filter(pk__in=costs.keys() - retained_ids).delete()
