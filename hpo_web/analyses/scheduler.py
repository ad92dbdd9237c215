"""Background scheduling of analyses.

Analyses run one at a time in a low-priority subprocess, and each result is cached with the study's
`results_revision`.
"""

import hashlib
import json
import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import psutil
from django.db import close_old_connections

from hpo_web.analyses.models import Analysis
from hpo_web.analyses.rate_limit import TokenBucket
from hpo_web.compute import tasks
from hpo_web.compute.process.errors import ProcessCrashed, RemoteError
from hpo_web.compute.process.pool import ProcessPool
from hpo_web.core import environment
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Study
from hpo_web.studies.reader import StudyReader
from optimizer import InputError

PACKAGE_VERSION = version("hpo-web")  # Part of the cache key, because result formats change between versions.
MAX_CHARGED_SECONDS = 3.0  # Keeps one large study from delaying the others for minutes.
MAX_ATTEMPTS = 2  # An analysis is retried immediately if its subprocess crashes.
RETRY_DELAY_SECONDS = 10.0  # A cached failure expires after this time.
FAILURE_MESSAGE = "The analysis failed. The server's log has the details."

logger = logging.getLogger(__name__)
pool = ProcessPool(1, niceness=5)
_executor = ThreadPoolExecutor(1, thread_name_prefix="analyses")
_lock = threading.Lock()
_pending_futures: dict[tuple[int, str], Future[None]] = {}
# A low priority is not enough, because Linux may apply niceness only within a scheduling group.
# The capacity lets a short study refresh after each trial.
cpu_budget = TokenBucket(refill_rate=0.05, capacity=4.0)


@dataclass(frozen=True)
class CachedAnalysis:
    """The cached result of an analysis.

    Attributes:
        result: The analysis's JSON, `{"error": message}` if it failed, or None before the first result.
        is_current: Whether the result includes the study's latest trial results.
    """

    result: dict[str, Any] | None
    is_current: bool


def prestart_pool() -> None:
    """Start the subprocess and its imports now, so that a study's first analysis is not delayed."""
    pool.prestart_processes(tasks.preloading.preload_analyses)


def request_analysis(study: Study, name: str, *arguments: Any, wait_seconds: float = 0) -> CachedAnalysis:
    """Return the cached result of an analysis, and schedule a new one if it is missing or stale.

    Args:
        study: The study to analyze.
        name: The name of the analysis, such as "importance".
        *arguments: The JSON-serializable arguments of the analysis.
        wait_seconds: The maximum time to wait for a newly scheduled analysis.

    Returns:
        The latest result, which may be stale or absent.
    """
    key = hashlib.sha256(json.dumps([PACKAGE_VERSION, name, *arguments]).encode()).hexdigest()
    cached = _get_cached(study, key)
    # Refreshes are rate-limited while trials run. A first result, or one that a caller waits for, is not.
    is_running = study.state == Study.State.RUNNING and (
        study.running or study.runner == Study.Runner.WORKERS
    )
    is_rate_limited = bool(cached and is_running and not wait_seconds)
    is_stale = cached is None or cached.revision < study.results_revision
    if is_stale and not (is_rate_limited and cpu_budget.wait_seconds):
        with _lock:
            if (study.pk, key) not in _pending_futures:
                _pending_futures[study.pk, key] = _executor.submit(
                    _compute_and_store, study.pk, key, name, arguments, is_rate_limited
                )
            future = _pending_futures[study.pk, key]
        if wait_seconds and wait([future], wait_seconds).done:
            cached = _get_cached(study, key)
    if cached is None:
        return CachedAnalysis(None, is_current=False)
    return CachedAnalysis(cached.result, is_current=cached.revision >= study.results_revision)


def _get_cached(study: Study, key: str) -> Analysis | None:
    """Return the cached analysis, unless it is a failure that is due for a retry."""
    cached = study.analyses.filter(key=key).first()
    has_failed = cached and cached.result.get("error") == FAILURE_MESSAGE
    return None if cached and has_failed and cached.result.get("retry_at", 0) <= time.time() else cached


def _run_analysis(study: Study, name: str, arguments: tuple[Any, ...]) -> tuple[Any, float]:
    """Return the analysis's result and CPU seconds, retrying in a new subprocess after a crash."""

    def call_subprocess() -> tuple[Any, float]:
        return pool.call(
            tasks.analyses.run_analysis, StudyReader(study), study.results_revision, name, arguments
        )

    for _ in range(MAX_ATTEMPTS - 1):
        try:
            return call_subprocess()
        except ProcessCrashed as error:
            logger.warning("The %s analysis of study %s is retried after: %s", name, study.pk, error)
    return call_subprocess()


def _is_cpu_saturated() -> bool:
    """Return whether under half a core was idle since the last call, so trials may have been delayed."""
    return sum(psutil.cpu_percent(percpu=True)) / 100 > environment.count_cores() - 0.5


def _compute_and_store(
    study_id: int, key: str, name: str, arguments: tuple[Any, ...], is_rate_limited: bool
) -> None:
    try:
        close_old_connections()
        study = Study.objects.get(pk=study_id)
        try:
            result, cpu_seconds = _run_analysis(study, name, arguments)
            if _is_cpu_saturated() and is_rate_limited:
                cpu_budget.consume(min(cpu_seconds, MAX_CHARGED_SECONDS))
        except InputError as error:
            result = {"error": error.message}
        except (RemoteError, ProcessCrashed) as error:
            logger.error("The %s analysis of study %s failed:\n%s", name, study_id, error)
            result = {"error": FAILURE_MESSAGE, "retry_at": time.time() + RETRY_DELAY_SECONDS}
        fields = {"revision": study.results_revision, "result": sanitize_json(result)}
        Analysis.objects.update_or_create(study=study, key=key, defaults=fields)
    except Study.DoesNotExist:
        pass
    except Exception:
        logger.exception("The %s analysis of study %s was not stored", name, study_id)
    finally:
        with _lock:
            del _pending_futures[study_id, key]
