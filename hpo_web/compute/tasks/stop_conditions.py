"""Tasks that check whether a study should end, without suggesting a trial."""

from typing import Any

from hpo_web.compute.hosts import StudyHost
from hpo_web.compute.replica import get_replica
from optimizer import Optimizer, Space
from optimizer.samplers.base import MAX_ENUMERATED_POINTS


def count_configurations(space: Space) -> float:
    """Return the number of configurations in `space`, or infinity if it is too large to enumerate."""
    points = space.enumerate_points(MAX_ENUMERATED_POINTS)
    return float("inf") if points is None else len(points)


def get_stop_reason(host: StudyHost, elapsed: float) -> str | None:
    """Return why the study of `host` should end after `elapsed` seconds of its time budget, or None."""
    return get_replica(host).optimizer.stop_reason(elapsed)


def get_stop_reason_with_settings(host: StudyHost, settings: dict[str, Any]) -> str | None:
    """Return why the study of `host` would end at once with the `Optimizer` arguments `settings`.

    The result is None if the study would continue.
    """
    history = get_replica(host).optimizer.history
    optimizer = Optimizer(history.space, **settings)
    optimizer.record(history.trials)
    return optimizer.stop_reason()
