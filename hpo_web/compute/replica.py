"""A subprocess's in-memory replica of a study, which is cached between calls and updated incrementally."""

import io
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from hpo_web.compute import plugins
from hpo_web.compute.hosts import StudyHost
from hpo_web.compute.messages import ChangeCursor, StudyConfig, StudyResults
from optimizer import Optimizer, PastStudy, Space, Trial
from optimizer.evaluation import Arrays, Evaluator
from optimizer.history import History
from optimizer.transfer import past_study

if TYPE_CHECKING:
    from hpo_web.compute.dataset_context import DatasetContext

MAX_REPLICAS = 4


class Replica:
    """A study's configuration, and an optimizer that holds its trials."""

    config_version = -1
    config: StudyConfig
    optimizer: Optimizer
    _cursor: ChangeCursor

    def load_config(self, host: StudyHost, config_version: int) -> None:
        """Load the configuration at `config_version` from `host`, and create an optimizer with no trials."""
        self.config, self._past_studies = host.get_config(), host.get_past_studies()
        self._create_optimizer(
            Space.from_dict(self.config.space, self.config.constraints), self._past_studies
        )
        self.config_version, self._cursor = config_version, (-1, 0)

    def sync(self, host: StudyHost) -> None:
        """Record the changed trials of `host`. The cursor advances last, so a failure loses no change."""
        changed_trials: dict[int, Trial] = {}
        cursor, has_more = self._cursor, True
        while has_more:
            page, cursor, has_more = host.read_changes(cursor)
            changed_trials |= {trial.number: trial for trial in page}
        self.optimizer.record(changed_trials[number] for number in sorted(changed_trials))
        self._cursor = cursor

    def _create_optimizer(self, space: Space, past: Any) -> None:
        self.optimizer = Optimizer(space, **self.config.optimizer_settings | {"past": past})

    def learn_from_siblings(self, host: StudyHost) -> None:
        """Rebuild the optimizer with the job's other studies, read from `host`, as past studies."""
        siblings = [build_past_study(results, name) for name, results in host.get_sibling_results().items()]
        history = self.optimizer.history
        self._create_optimizer(history.space, [*siblings, *self._past_studies])
        self.optimizer.record(history.trials)

    @cached_property
    def dataset_context(self) -> "DatasetContext":
        """The study's table, task and split."""
        # Imported here, since only studies on tables need pandas and scikit-learn.
        from hpo_web.compute.dataset_context import DatasetContext

        return DatasetContext(self.config)

    @cached_property
    def evaluator(self) -> Evaluator:
        """The plug-in or the table workflow that evaluates the study's trials."""
        if self.config.plugin:
            return plugins.get_plugin(self.config.plugin)
        return self.dataset_context.build_evaluator()


@lru_cache(maxsize=MAX_REPLICAS)
def _get_cached_replica(study_key: str) -> Replica:
    return Replica()


def get_replica(host: StudyHost) -> Replica:
    """Return this subprocess's replica of the study of `host`, brought up to date."""
    study_key, config_version = host.get_identity()
    replica = _get_cached_replica(study_key)
    if replica.config_version != config_version:
        replica.load_config(host, config_version)
    replica.sync(host)
    return replica


def build_past_study(results: StudyResults, name: str | None = None) -> PastStudy:
    """Convert `results` to a `PastStudy` with the given `name`."""
    history = History(Space.from_dict(results.space), results.directions)
    history.upsert_trials(results.trials)
    return past_study.build_past_study(history, results.features, name)


def serialize_arrays(arrays: Arrays) -> bytes:
    """Return `arrays` in .npz format, without pickled objects."""
    buffer = io.BytesIO()
    keyword_arrays: dict[str, Any] = arrays
    np.savez(buffer, allow_pickle=False, **keyword_arrays)
    return buffer.getvalue()


def load_arrays(host: StudyHost, number: int) -> Arrays | None:
    """Return the stored arrays of trial `number` from `host`, or None if it has none."""
    data = host.read_arrays(number)
    return dict(np.load(io.BytesIO(data))) if data else None
