"""Checks stop conditions after an external worker's result, since no further ask may follow it."""

import logging
from functools import lru_cache

from hpo_web.compute import tasks
from hpo_web.compute.process.errors import ProcessCrashed, RemoteError
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.studies.models import Study
from hpo_web.studies.reader import StudyReader
from hpo_web.studies.transaction import lock_study

logger = logging.getLogger(__name__)


@lru_cache(maxsize=256)
def _count_configurations(study: Study, *cache_key: object) -> float:
    return foreground_pool.call_with_affinity(
        study.pk, tasks.stop_conditions.count_configurations, study.space.build_space()
    )


def apply_stop_conditions(study: Study, updated_study: Study) -> None:
    """End an idle study if a stop condition is met or its space is exhausted.

    Args:
        study: The study as it was read for the request, with its settings loaded.
        updated_study: The same study as the latest transaction left it, with current counters.
    """
    if updated_study.state != Study.State.RUNNING or updated_study.running or updated_study.queued:
        return
    try:
        configuration_count = _count_configurations(study, study.created, study.space_version)
        if not study.search.get("stop") and updated_study.next_number < configuration_count:
            return
        reason = foreground_pool.call_with_affinity(
            study.pk, tasks.stop_conditions.get_stop_reason, StudyReader(study), updated_study.seconds_spent
        )
    except (RemoteError, ProcessCrashed):  # the result is stored, and the next ask repeats the check
        logger.exception("The stop conditions of study %s could not be checked", study.pk)
        return
    if reason:
        with lock_study(study.pk) as transaction:
            has_same_config = transaction.study.config_version == study.config_version
            if has_same_config and transaction.study.revision == updated_study.revision:
                transaction.end_study(reason)
