"""The task that fits a study's final model."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from hpo_web.compute.hosts import StudyHost
from hpo_web.compute.replica import get_replica, load_arrays
from hpo_web.core import environment


def finalize_study(
    host: StudyHost, recommended: int, deadline: float | None, destination: Path
) -> dict[str, Any]:
    """Fit a study's final model and write it to a file.

    Args:
        host: Reads the study.
        recommended: The number of the recommended trial.
        deadline: The Unix time by which to finish, or None for no limit.
        destination: The path of the joblib file to write.

    Returns:
        The finalization report.
    """
    import joblib

    from optimizer.workflows.finalization import finalize

    replica = get_replica(host)
    vars(replica).pop("evaluator", None)  # its preprocessed folds use as much memory as the refit will
    context = replica.dataset_context
    result = finalize.finalize_study(
        context.frame,
        context.task,
        context.split,
        replica.optimizer.history.trials,
        partial(load_arrays, host),
        recommended=recommended,
        seconds=None if deadline is None else deadline - time.time(),
        threads=environment.get_threads_per_slot(),
        reading=context.reading,
    )
    joblib.dump(result.model, destination)
    return result.report
