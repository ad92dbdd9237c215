"""Changes a study's budget. An ended study runs again if the new budget allows more trials."""

import math
from typing import Any

from pydantic import ConfigDict, Field

from hpo_web.compute import tasks
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.core.formatting import format_duration
from hpo_web.studies.models import Study
from hpo_web.studies.reader import StudyReader
from hpo_web.studies.schemas import MAX_PARALLEL, MAX_SECONDS, MAX_TRIALS, RequestBody, Seconds
from hpo_web.studies.services.wakeups import wake_workers
from hpo_web.studies.transaction import Conflict, lock_study
from optimizer import InputError

_BUDGET_FIELDS = {"trials": "budget_trials", "seconds": "budget_seconds"}


class BudgetUpdate(RequestBody):
    """New limits for a study. An omitted field is unchanged, and null removes the limit."""

    model_config = ConfigDict(allow_inf_nan=False)
    clearable_fields = frozenset({"trials", "seconds", "trial_seconds", "parallel"})

    trials: int | None = Field(
        default=None, ge=1, le=MAX_TRIALS, description="The total, including trials already run."
    )
    seconds: Seconds | None = Field(default=None, description="The total, including time already spent.")
    trial_seconds: Seconds | None = None
    parallel: int | None = Field(default=None, ge=1, le=MAX_PARALLEL)
    drop_stop_rules: bool = Field(default=False, description="Remove the study's stop conditions.")


def is_budget_spent(study: Study) -> bool:
    """Return whether the trial budget or the time budget of `study` is spent."""
    return study.is_out_of_trials or study.is_out_of_time


def _validate_budget(study: Study, new_study: Study) -> None:
    trials_changed = new_study.budget_trials != study.budget_trials
    if trials_changed and (new_study.budget_trials or math.inf) < new_study.allocated_trial_count:
        raise InputError(
            "trials",
            f"The study already has {new_study.allocated_trial_count:,} trials, so give at least that.",
        )
    seconds_changed = new_study.budget_seconds != study.budget_seconds
    if new_study.is_out_of_time and (trials_changed or seconds_changed):
        used_time = format_duration(new_study.seconds_spent + new_study.seconds_reserved)
        raise InputError(
            "seconds", f"{used_time} are already used, so the study needs a larger time budget to continue."
        )
    if new_study.is_out_of_trials and seconds_changed:
        raise InputError(
            "trials",
            f"All {new_study.spent_trial_count:,} trials are used, so more time alone would not help.",
        )
    if new_study.runner == Study.Runner.WORKERS:
        if not (new_study.budget_trials or new_study.budget_seconds):
            raise InputError("trials", "Give a trial budget or a time budget, or the study would never end.")
        for field in ("parallel", "trial_seconds"):
            if getattr(new_study, field) is None:
                raise InputError(field, "This limit is required when the server's workers run the study.")


def update_budget(study_id: int, budget: BudgetUpdate) -> Study:
    """Change a study's limits, and restart an ended study if they allow more trials.

    Args:
        study_id: The study's primary key.
        budget: The limits to change.

    Returns:
        The updated study.

    Raises:
        InputError: If a new limit is already exceeded, or a required limit is removed.
        Conflict: If a stop condition or an exhausted space would end the study again immediately.
    """
    changes = budget.model_dump(exclude_unset=True, exclude={"drop_stop_rules"})
    fields: dict[str, Any] = {_BUDGET_FIELDS.get(name, name): value for name, value in changes.items()}
    study, new_study = Study.objects.get(pk=study_id), Study.objects.get(pk=study_id)
    if budget.drop_stop_rules:
        fields["search"] = study.search | {"stop": {}}
    for name, value in fields.items():
        setattr(new_study, name, value)
    _validate_budget(study, new_study)
    affects_end = bool(changes.keys() & _BUDGET_FIELDS.keys()) or budget.drop_stop_rules
    should_resume = affects_end and not is_budget_spent(new_study)
    if not (should_resume and study.has_ended):
        foreground_pool.call(
            tasks.spaces.check_settings, new_study.space.build_space(), new_study.optimizer_settings
        )
    elif reason := foreground_pool.call_with_affinity(
        study_id,
        tasks.stop_conditions.get_stop_reason_with_settings,
        StudyReader(study),
        new_study.optimizer_settings,
    ):
        has_conditions = new_study.search.get("stop")
        hint = "remove its stop conditions or widen its space" if has_conditions else "widen its space"
        raise Conflict(f"The study would end again immediately. {reason} To continue, {hint}.", "finished")
    with lock_study(study_id) as transaction:
        if budget.drop_stop_rules:  # a concurrent space edit may have changed the other settings
            fields["search"] = transaction.study.search | {"stop": {}}
        transaction.update_config(**fields)
        if should_resume and transaction.study.has_ended:
            transaction.update_study(state=Study.State.RUNNING, reason="", failure_streak=0)
    wake_workers(transaction.study)
    return transaction.study


def extend_budget(study: Study, trials: int = 0, seconds: float = 0) -> Study:
    """Add trials or time to a study's budget.

    If the study has both kinds of budget and one amount is given, the other is estimated from the mean trial
    duration. A kind of budget that the study lacks is set only if the study has ended, since it would shorten
    a running study.

    Args:
        study: The study to extend.
        trials: The number of trials to add.
        seconds: The time to add.

    Returns:
        The updated study.

    Raises:
        Conflict: If the study is running without a budget, or would end again immediately.
    """
    if not (study.budget_trials or study.budget_seconds or study.has_ended):
        raise Conflict("The study has no limit, so there is nothing to extend.")
    mean_trial_seconds = study.seconds_spent / max(study.spent_trial_count, 1)
    used_seconds = study.seconds_spent + study.seconds_reserved
    budget: dict[str, Any] = {"trials": None, "seconds": None}
    if study.budget_trials or (trials and study.has_ended):
        added_trial_count = trials or math.ceil(seconds / max(mean_trial_seconds, 1e-3))
        budget["trials"] = min(
            max(study.budget_trials or 0, study.allocated_trial_count) + added_trial_count, MAX_TRIALS
        )
    if study.budget_seconds or (seconds and study.has_ended):
        # Twice the mean, since trials often get slower as a search finds larger models.
        added_seconds = seconds or max(2 * mean_trial_seconds * trials, 1)
        budget["seconds"] = min(max(study.budget_seconds or 0, used_seconds) + added_seconds, MAX_SECONDS)
    return update_budget(study.pk, BudgetUpdate(**budget))


def get_default_extension(study: Study) -> int:
    """Return the default number of trials to add to `study`: about half of those spent, and at least 10."""
    return max(10, round(study.spent_trial_count // 2, -1))


def continue_study(study: Study, trials: int | None = None) -> Study:
    """Restart an ended study. A study that has not ended is returned unchanged.

    Args:
        study: The study to restart.
        trials: The number of trials to add if the budget is spent. Defaults to `get_default_extension`.

    Returns:
        The updated study.

    Raises:
        Conflict: If a stop condition or an exhausted space would end the study again immediately.
    """
    if not study.has_ended:
        return study
    if is_budget_spent(study):
        return extend_budget(study, trials or get_default_extension(study))
    return update_budget(study.pk, BudgetUpdate(trials=study.budget_trials))
