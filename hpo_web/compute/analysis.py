"""Runs an analysis of a study in a worker subprocess."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hpo_web.compute.hosts import StudyHost
from hpo_web.compute.replica import get_replica, load_arrays
from hpo_web.compute.tasks.spaces import find_unsupported_parameters
from optimizer.analysis.findings import Findings
from optimizer.analysis.importance import importance
from optimizer.analysis.outlook import outlook
from optimizer.analysis.overfitting import overfitting
from optimizer.analysis.slices import contour, slice_of
from optimizer.blas_threads import limit_blas_threads
from optimizer.history import History
from optimizer.lru_cache import LruCache
from optimizer.trials import State

ANALYSES: dict[str, Callable[..., Any]] = {
    "importance": importance,
    "overfitting": overfitting,
    "outlook": outlook,
    "slice": slice_of,
    "contour": contour,
}

_findings_cache = LruCache[Findings](max_entries=1)  # a page asks for several analyses of one revision
_scores_cache: WeakKeyDictionary[History, tuple[int, np.ndarray]] = WeakKeyDictionary()  # (revision, scores)


def run_analysis(host: StudyHost, revision: int, name: str, arguments: tuple[Any, ...]) -> tuple[Any, float]:
    """Run `ANALYSES[name]` with `arguments` on the study of `host` at `revision`.

    Returns:
        The result of the analysis, and the CPU seconds that it took.
    """
    started_at = time.process_time()
    findings = _findings_cache.get_or_create(
        (host.get_identity(), revision), lambda: _build_findings(host, revision)
    )
    with limit_blas_threads():
        return ANALYSES[name](findings, *arguments), time.process_time() - started_at


def _load_test_and_train_values(host: StudyHost, history: History, revision: int) -> np.ndarray:
    """Return a (trials, 2) array that is NaN for incomplete trials. Only changed trials are read."""
    cached_revision, cached_scores = _scores_cache.get(history, (-1, np.empty((0, 2))))
    scores = np.vstack([cached_scores, np.full((len(history) - len(cached_scores), 2), np.nan)])
    changed_rows = {
        row: values
        for number, *values in host.read_test_and_train_values(cached_revision)
        if (row := history.find_row(number)) is not None  # None if the trial is newer than the history
    }
    scores[list(changed_rows)] = np.array(list(changed_rows.values()), dtype=float).reshape(-1, 2)
    _scores_cache[history] = revision, scores
    return np.where(history.has_state(State.COMPLETE)[:, None], scores, np.nan)


def _build_findings(host: StudyHost, revision: int) -> Findings:
    replica = get_replica(host)
    history = replica.optimizer.history
    scores = _load_test_and_train_values(host, history, revision)
    return Findings(
        history=history,
        test_values=scores[:, 0],
        train_values=scores[:, 1],
        baseline=replica.config.baseline_number,
        scorers=replica.dataset_context.scorers if replica.config.task else {},
        load_arrays=partial(load_arrays, host),
        seed=replica.optimizer.seed,
        supports_space=lambda space: not find_unsupported_parameters(replica.config.task, space),
    )
