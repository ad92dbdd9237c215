"""Reads a study from the database on behalf of a worker subprocess."""

import math
from collections.abc import Mapping
from typing import Any

from django.db.models import F, Q

import optimizer
from hpo_web.compute.messages import ChangeCursor, StudyConfig, StudyResults
from hpo_web.compute.process.rpc import RpcHost
from hpo_web.core import sql, storage
from hpo_web.datasets.services import get_table_files
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.reader_cache import ChangeCache, ChangeCaches, TrialChange

PAGE_SIZE = 2_000
MAX_SOURCE_TRIALS = 200  # per study that is used for transfer learning
_OPTIMIZER_STATES = {"queued": optimizer.State.RUNNING, "cancelled": optimizer.State.IGNORED}
_COLUMNS = (
    *("number", "params", "state", "excluded", "value", "other_values", "violations", "curve"),
    *("seconds", "noise", "replicate", "continues", "memo", "revision", "key"),
)
_SELECT_CHANGES = f"""
    SELECT {", ".join(_COLUMNS)} FROM studies_trial
    WHERE study_id = %s AND (revision, number) > (%s, %s)
    ORDER BY revision, number LIMIT {PAGE_SIZE}
"""


def _to_optimizer_trial(row: Mapping[str, Any]) -> optimizer.Trial:
    trial = optimizer.Trial(
        number=row["number"],
        params=row["params"],
        state=optimizer.State(
            "excluded" if row["excluded"] else _OPTIMIZER_STATES.get(row["state"], row["state"])
        ),
        values=() if row["value"] is None else (row["value"], *row["other_values"]),
        violations=tuple(row["violations"]),
        curve=tuple((stride, math.nan if value is None else value) for stride, value in row["curve"]),
        seconds=row["seconds"],
        noise=row["noise"],
        replicate=row["replicate"],
        continues=row["continues"],
        memo=row["memo"],
    )
    vars(trial)["key"] = row["key"]  # fill the cached property; hashing is slower than reading the row
    return trial


def read_study_results(study: Study) -> StudyResults:
    """Return the validation results of `study`, for transfer learning.

    Above `MAX_SOURCE_TRIALS` trials, they are subsampled to the best trials and an evenly spaced sample.
    """
    trials = study.trials.filter(state__in=("complete", "discarded", "failed"), excluded="")
    if study.spent_trial_count > MAX_SOURCE_TRIALS:
        best_trials = trials.filter(cost__isnull=False).order_by("cost", "number")[: MAX_SOURCE_TRIALS // 3]
        stride = math.ceil(study.next_number / (MAX_SOURCE_TRIALS - MAX_SOURCE_TRIALS // 3))
        trials = trials.alias(remainder=F("number") % stride)
        trials = trials.filter(Q(remainder=0) | Q(pk__in=best_trials.values("pk")))
    rows = trials.order_by("number").values(*_COLUMNS)
    features = study.search.get("features", {})
    return StudyResults(
        study.space.spec, study.directions, features, [_to_optimizer_trial(row) for row in rows]
    )


class StudyReader(RpcHost):
    """The parent process's implementation of `compute.hosts.StudyHost`.

    Readers of one study that exist at the same time and are given the same `caches` share a `ChangeCache`.
    """

    def __init__(self, study: Study, caches: ChangeCaches | None = None) -> None:
        self.study = study
        self._cache = (
            ChangeCache() if caches is None else caches.setdefault(self.get_identity(), ChangeCache())
        )

    def get_identity(self) -> tuple[str, int]:
        return f"{self.study.pk} {self.study.created}", self.study.config_version

    def get_config(self) -> StudyConfig:
        study = self.study
        return StudyConfig(
            space=study.space.spec,
            constraints=study.space.constraints,
            optimizer_settings=study.optimizer_settings,
            baseline_number=study.baseline,
            plugin=study.plugin,
            task=study.task,
            files=get_table_files(study.dataset, study.test_dataset) if study.dataset else None,
            split_path=storage.get_local_path(study.split) if study.split else None,
            is_in_job=study.job_id is not None,
        )

    def get_past_studies(self) -> list[dict[str, Any]]:
        return [
            source.results | {"name": str(source.index)}
            for source in self.study.sources.all()
            if source.results
        ]

    def get_sibling_results(self) -> dict[str, StudyResults]:
        sibling_sources = self.study.sources.filter(results__isnull=True, origin__job=F("study__job"))
        return {
            str(source.index): read_study_results(source.origin)
            for source in sibling_sources.select_related("origin")
            if source.origin
        }

    def read_changes(
        self, after: ChangeCursor, max_age: float = 0.0
    ) -> tuple[list[optimizer.Trial], ChangeCursor, bool]:
        changes, has_more = self._cache.read(after, self._read_page, max_age)
        return [trial for _, trial in changes], changes[-1][0] if changes else after, has_more

    def _read_page(self, after: ChangeCursor) -> tuple[list[TrialChange], bool]:
        rows = sql.fetch_rows(Trial, _SELECT_CHANGES, [self.study.pk, *after])
        changes = [((row["revision"], row["number"]), _to_optimizer_trial(row)) for row in rows]
        return changes, len(rows) == PAGE_SIZE

    def read_arrays(self, number: int) -> bytes | None:
        data = self.study.arrays.filter(trial__number=number).values_list("data", flat=True).first()
        return bytes(data) if data else None

    def read_test_and_train_values(self, after: int) -> list[tuple[int, float | None, float | None]]:
        changed_trials = self.study.trials.filter(revision__gt=after)
        return list(changed_trials.values_list("number", "test_value", "train_value"))
