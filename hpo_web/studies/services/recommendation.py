"""Selects the trial that a study recommends."""

from dataclasses import dataclass

import numpy as np
from django.db.models import F, Min, Q

from hpo_web.studies.models import Study, Trial
from optimizer.directions import get_direction_sign
from optimizer.selection.eligibility import EligibleTrials, TrialColumns, select_eligible
from optimizer.selection.recommendation import recommend_trial


@dataclass(frozen=True)
class RecommendedTrial:
    """The trial that a study recommends.

    Attributes:
        trial: Its database row.
        value: Its value, or the mean over replicates if its configuration ran more than once.
        rule: A description of the selection rule.
    """

    trial: Trial
    value: float
    rule: str


def load_eligible_trials(study: Study, bin_width: int | None = None) -> EligibleTrials:
    """Select the eligible trials without reading the whole study.

    It reads every run of each repeated configuration, and the other trials that have the lowest cost.

    Args:
        study: The study to read from.
        bin_width: If given, also read those with the lowest cost in each range of this many trial numbers.

    Returns:
        The eligible trials among those, with the costs of the first objective.
    """
    trials = study.trials
    is_repeated = Q(key__in=trials.filter(replicate__gt=0).values("key"))
    single_runs = trials.filter(cost__isnull=False).exclude(is_repeated)
    if bin_width is None:
        min_costs = single_runs.order_by("cost").values_list("cost", flat=True)[:1]
    else:
        bins = single_runs.values(bin=F("number") / bin_width)
        min_costs = bins.annotate(min_cost=Min("cost")).values_list("min_cost", flat=True)
    fields = ("number", "key", "state", "value", "cost")
    rows = [
        *trials.filter(is_repeated, excluded="").values_list(*fields),
        *single_runs.filter(cost__in=list(min_costs), excluded="").values_list(*fields),
    ]
    numbers, keys, states, values, costs = np.array(rows, dtype=object).reshape(-1, len(fields)).T
    columns = TrialColumns(
        numbers=numbers.astype(int),
        configuration_ids=np.array([hash(key) for key in keys], dtype=np.int64),
        is_complete=states == Trial.State.COMPLETE.value,
        is_failed=states == Trial.State.FAILED.value,
        is_feasible=np.isfinite(costs.astype(float)),
        costs=get_direction_sign(study.direction) * values.astype(float)[:, None],
    )
    return select_eligible(columns)


def get_recommended_trial(study: Study) -> RecommendedTrial | None:
    """Return the recommended trial of `study`, or None if no trial is eligible."""
    best = recommend_trial(load_eligible_trials(study), get_direction_sign(study.direction))
    return RecommendedTrial(study.trials.get(number=best.number), best.value, best.rule) if best else None
