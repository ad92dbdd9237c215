"""Transfer learning from past studies: proposing sources, taking their snapshots, and reporting weights."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from django.core.exceptions import ObjectDoesNotExist
from django.db.models import F, Q

from hpo_web.accounts.models import User
from hpo_web.compute import tasks
from hpo_web.compute.messages import PlannedStudy, SplitTable, StudyResults
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.compute.process.rpc import RpcHost
from hpo_web.compute.tasks.transfer import SourceCandidate
from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.datasets.services import get_table_files
from hpo_web.studies.models import SearchSpace, Source, Study
from hpo_web.studies.reader import read_study_results
from hpo_web.studies.schemas import StudyRequest
from optimizer import InputError, Space
from optimizer.search import NON_ADAPTIVE_METHODS
from optimizer.transfer.past_study import get_transfer_trial_limit

MAX_PROPOSED_SOURCES = 20
MAX_CANDIDATE_STUDIES = 300  # only the newest studies are considered
MIN_COMPLETE_TRIALS = 3
MAX_TRANSFER_TRIALS = 200  # sources do not influence later trials


class SourceRepository(RpcHost):
    """The parent process's implementation of `compute.hosts.PastStudiesHost`."""

    def get_table(self, study_id: int) -> SplitTable | None:
        study = Study.objects.filter(pk=study_id).first()
        if not (study and study.dataset and study.task and study.split):
            return None
        try:
            files = get_table_files(study.dataset, study.test_dataset)
            return SplitTable(files, storage.get_local_path(study.split).read_bytes(), study.task["target"])
        except OSError:
            return None

    def get_results(self, study_id: int) -> StudyResults | None:
        try:
            return read_study_results(Study.objects.get(pk=study_id))
        except ObjectDoesNotExist:
            return None


@dataclass(frozen=True)
class ProposedSources:
    """The past studies that are proposed for a new study.

    Attributes:
        studies: (study, match score) pairs, with scores from 0 to 1.
        leaking_count: The number of other matching studies that are omitted because of test leakage.
    """

    studies: list[tuple[Study, float]] = field(default_factory=list)
    leaking_count: int = 0


def propose_sources(user: User, space: Space, plan: PlannedStudy | None = None) -> ProposedSources:
    """Find past studies whose search spaces match that of a new study.

    Args:
        user: The user whose readable studies are considered.
        space: The new study's search space.
        plan: The new study's plan if it is on a table, which enables the test leakage check.

    Returns:
        Up to `MAX_PROPOSED_SOURCES` studies, the most similar first.
    """
    studies = Study.objects.readable_by(user).filter(archived=False, complete__gte=MIN_COMPLETE_TRIALS)
    if plan:  # workflows share many hyperparameter names, but not their optimal values
        studies = studies.filter(Q(task__isnull=True) | Q(task__workflow=plan.task.workflow))
    studies_by_id = {
        study.pk: study for study in studies.defer("search", "report").order_by("-pk")[:MAX_CANDIDATE_STUDIES]
    }
    spaces = SearchSpace.objects.filter(study__in=list(studies_by_id), version=F("study__space_version"))
    task_kind, names, candidates = plan.task.kind if plan else None, set(space.names), []
    for stored_space in spaces.order_by("-study_id"):
        if names & stored_space.spec.keys():
            task = studies_by_id[stored_space.study_id].task or {}
            candidates.append(
                SourceCandidate(
                    stored_space.study_id, stored_space.spec, bool(task), task.get("kind") == task_kind
                )
            )
    if not candidates:
        return ProposedSources()
    table = plan.table if plan else None
    match_scores, leaking_ids = foreground_pool.call_with_affinity(
        _get_affinity_key(plan),
        tasks.transfer.choose_sources,
        SourceRepository(),
        space,
        table,
        candidates,
        MAX_PROPOSED_SOURCES,
    )
    return ProposedSources(
        [(studies_by_id[pk], score) for pk, score in match_scores.items()], len(leaking_ids)
    )


def _get_affinity_key(plan: PlannedStudy | None) -> Path | None:
    """Return the path of the new study's table, which the subprocess that planned it has loaded."""
    return plan.table.files.table if plan else None


def explain_unused_sources(past: object, seed: object, method: object) -> str:
    """Return why a request's `past`, `seed` and `method` disable the proposed past studies, or ""."""
    if past == "none":
        return "None is used."
    if method in NON_ADAPTIVE_METHODS:
        return "None is used, since this search method does not use results."
    if past != "proposed" and seed not in (None, ""):
        return "None is used, since a seed is set to make the study reproducible. “Yes, always” uses them."
    return ""


def _validate_source_ids(user: User, ids: list[int], plan: PlannedStudy | None) -> list[int]:
    """Return `ids` without duplicates. Raise `InputError` if one is inaccessible or leaks test rows."""
    readable_studies = Study.objects.readable_by(user).filter(pk__in=ids)
    if unknown_ids := set(ids) - set(readable_studies.values_list("pk", flat=True)):
        raise InputError("past", f"You have no study with the id {min(unknown_ids)}.")
    table_study_ids = list(readable_studies.filter(task__isnull=False).values_list("pk", flat=True))
    if plan and (
        leaking_ids := foreground_pool.call_with_affinity(
            _get_affinity_key(plan),
            tasks.transfer.find_leaking_sources,
            SourceRepository(),
            plan.table,
            table_study_ids,
        )
    ):
        raise InputError(
            "past", f"Study {leaking_ids[0]} may have been trained on rows of this study's test split."
        )
    return list(dict.fromkeys(ids))


def snapshot_sources(
    user: User, request: StudyRequest, space: Space, plan: PlannedStudy | None
) -> list[Source]:
    """Copy the results of the past studies that a request selects.

    Args:
        user: The user whose permissions apply.
        request: The new study's settings, of which `past` and `past_except` select the studies.
        space: The new study's search space.
        plan: The new study's plan, if it is on a table.

    Returns:
        Unsaved sources. A study whose results are empty, all failed or constant is omitted.

    Raises:
        InputError: If an explicitly listed study is inaccessible or leaks test rows.
    """
    if isinstance(request.past, list):
        ids = _validate_source_ids(user, request.past, plan)
    elif explain_unused_sources(request.past, request.seed, request.method):
        ids = []
    else:
        ids = [study.pk for study, _ in propose_sources(user, space, plan).studies]
    ids = [pk for pk in ids if pk not in request.past_except]
    if not ids:
        return []
    snapshots = foreground_pool.call_with_affinity(
        _get_affinity_key(plan), tasks.transfer.snapshot_results, SourceRepository(), space, ids
    )
    return [
        Source(origin_id=pk, results=sanitize_json(asdict(snapshot))) for pk, snapshot in snapshots.items()
    ]


def attach_sources(study: Study, sources: list[Source]) -> None:
    """Store copies of `sources` for `study`, with indices that follow those of its existing sources."""
    if sources:
        existing_count = study.sources.count()
        origins = Study.objects.filter(pk__in=[source.origin_id for source in sources]).only("pk")
        origins_by_id = {origin.pk: origin for origin in origins}  # some may have been deleted by now
        Source.objects.bulk_create(
            Source(
                study=study,
                index=existing_count + index,
                origin=origins_by_id.get(source.origin_id),
                results=source.results,
            )
            for index, source in enumerate(sources)
        )


@dataclass(frozen=True)
class WeightedSource:
    """A source and its influence on a study's suggestions.

    Attributes:
        study: The past study, or None if it is deleted or the user may not read it.
        result_count: The number of results in the snapshot, or None for a study of the same job.
        weight: Its weight in the latest suggestion, from 0 to 1.
        influenced_trial_count: The number of trials in whose suggestion it had a weight.
    """

    study: Study | None
    result_count: int | None
    weight: float
    influenced_trial_count: int


def get_weighted_sources(study: Study, user: User | None) -> list[WeightedSource]:
    """Return the sources of `study` by descending weight, naming only the studies that `user` may read."""
    if not (rows := list(study.sources.values_list("index", "origin_id", "results__values"))):
        return []
    readable_studies = Study.objects.readable_by(user) if user else Study.objects.none()
    origins = readable_studies.only("name").in_bulk([origin_id for _, origin_id, _ in rows if origin_id])
    trials = study.trials.filter(memo__has_key="transfer").order_by("number")
    trial_weights = trials.values_list("memo__transfer", flat=True)
    early_weights, latest_weights = list(trial_weights[:MAX_TRANSFER_TRIALS]), trial_weights.last() or {}
    sources = [
        WeightedSource(
            origins.get(origin_id),
            values and len(values),
            latest_weights.get(str(index), 0.0),
            sum(str(index) in weights for weights in early_weights),
        )
        for index, origin_id, values in rows
    ]
    return sorted(sources, key=lambda source: (-source.weight, -source.influenced_trial_count))


def describe_weights(study: Study, sources: list[WeightedSource]) -> str:
    """Return a caption that explains the weights of `sources` in `study`, or why they are all zero."""
    search = study.search
    transfer_trial_count = get_transfer_trial_limit(
        search["method"], len(study.objectives), len(search.get("first", ()))
    )
    if any(source.weight for source in sources):
        return (
            "Weights are those of the latest suggestion. The rest of 100% goes to this study's own results."
        )
    if study.next_number > transfer_trial_count:
        return f"Past studies influence only the first {transfer_trial_count} trials, which have all started."
    if any(source.influenced_trial_count for source in sources):
        return "Past studies are ignored, since this study's results disagree with them. That may change."
    return "Past studies have not influenced any trial yet."
