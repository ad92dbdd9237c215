"""Refits a finished study's final model, for example after an upgrade of scikit-learn."""

from collections.abc import Collection
from typing import Any

from hpo_web.studies.models import Study
from hpo_web.studies.services.wakeups import wake_workers
from hpo_web.studies.transaction import Conflict, lock_study
from optimizer.catalog.learning import WORKFLOWS


def request_refit(study_id: int, served_queues: Collection[str]) -> Study:
    """Have a worker fit the final model from the stored configurations, table and split. No trial is run.

    Args:
        study_id: The study's primary key.
        served_queues: The queues that live workers serve.

    Returns:
        The study, in the state `finishing`.

    Raises:
        Conflict: If the study has no table or no complete trial, has not ended, or needs libraries that
            no worker has.
    """
    with lock_study(study_id) as transaction:
        study = transaction.study
        if not (study.dataset_id and study.complete):
            raise Conflict("Only a study on a table with a complete trial has a final model.", "no_result")
        if not study.has_ended:
            raise Conflict("The study has not ended. Its final model is fitted when it ends or is stopped.")
        if study.state == Study.State.FINISHED:
            if study.queue not in served_queues:
                _require_installed_libraries(study)
            transaction.restart_finalization()
            if study.model and study.report:
                transaction.update_study(report=study.report | {"refit": {"edition": study.config_version}})
    wake_workers(study)
    return study


def _require_installed_libraries(study: Study) -> None:
    """Raise `Conflict` if an extra is missing, since a refit that no worker can run would never end."""
    for name in (study.task["workflow"], *study.task["families"]) if study.task else ():
        if hint := WORKFLOWS[name].missing_extra_message:
            raise Conflict(
                f"No worker serves the queue {study.queue}, so the model cannot be refitted. {hint}"
            )


def is_refit_pending(study: Study) -> bool:
    """Return whether a refit of `study` was requested, with no change to its results since.

    The stored model is still valid in that case. The stored key `edition` holds a `config_version`.
    """
    return (study.report or {}).get("refit") == {"edition": study.config_version}


def build_failure_fields(study: Study, error: str) -> dict[str, Any]:
    """Return the `Study` fields that record a finalization which failed with `error`.

    The previous model is kept only after a requested refit. Otherwise it may be based on excluded results.
    """
    if study.report and is_refit_pending(study):
        return {"report": study.report | {"refit": {"error": error}}}
    return {"report": {"error": error}, "model": ""}
