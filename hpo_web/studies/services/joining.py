"""Gets or creates a study by name, so that concurrently starting workers share one study."""

import threading
from weakref import WeakValueDictionary

from hpo_web.accounts.models import User
from hpo_web.core.sanitization import sanitize_json
from hpo_web.datasets.models import Dataset
from hpo_web.studies.models import Study
from hpo_web.studies.schemas import StudyRequest
from hpo_web.studies.services import creation
from hpo_web.studies.transaction import Conflict
from optimizer import InputError

# Planning a study can take seconds, so only requests for the same study wait for each other.
_creation_locks: WeakValueDictionary[tuple[object, ...], threading.Lock] = WeakValueDictionary()
_creation_locks_guard = threading.Lock()


def create_or_join(user: User, request: StudyRequest) -> tuple[Study, bool]:
    """Return the oldest study with the requested name in the requested project, or create it.

    Args:
        user: The user whose permissions apply, and the owner of a new study.
        request: The study's settings, including its name.

    Returns:
        The study, and whether this call created it.

    Raises:
        InputError: If the name is empty, or the settings of a new study are invalid.
        Conflict: If the existing study has a different space, objective, dataset or workflow.
    """
    if not (name := sanitize_json(request.name.strip())):
        raise InputError("name", "Joining a study needs its name.")
    named_studies = Study.objects.writable_by(user).filter(name=name, project=request.project).order_by("pk")
    key = (name, request.project, None if request.project else user.pk)
    with _creation_locks_guard:
        creation_lock = _creation_locks.setdefault(key, threading.Lock())
    with creation_lock:
        new_study = None if named_studies.exists() else creation.create_study(user, request)
    study = named_studies.earliest("pk")
    if new_study == study:
        return study, True
    if new_study and not new_study.next_number:  # another web server created the study first
        new_study.delete()
    _require_same_problem(study, request)
    return study, False


def _get_table_file_name(dataset_id: int | None) -> str | None:
    """Return the name of the stored table, which a dataset shares with its copies in other projects."""
    return Dataset.objects.filter(pk=dataset_id or 0).values_list("table", flat=True).first()


def _has_different_workflow(study: Study, request: StudyRequest) -> bool:
    if study.task:  # for images, `auto` means `neural`
        is_implied = request.workflow == "auto" and study.task["shape"]["image"]
        return not is_implied and request.workflow != study.task["workflow"]
    return request.workflow not in ("auto", study.plugin)


def _require_same_problem(study: Study, request: StudyRequest) -> None:
    """Raise `Conflict` if `request` describes another problem, whose results would mislead the search.

    Any version of an edited space matches.
    """
    directions = [request.direction] if isinstance(request.direction, str) else request.direction
    requested_space = (sanitize_json(request.space), sanitize_json(request.constraints))
    differences = {
        "space": request.space
        and all((version.spec, version.constraints) != requested_space for version in study.spaces.all()),
        "direction": directions and directions != study.directions,
        "metric": request.metric and request.metric != study.metric,
        "dataset": _get_table_file_name(request.dataset) != _get_table_file_name(study.dataset_id),
        "test file": _get_table_file_name(request.test_dataset)
        != _get_table_file_name(study.test_dataset_id),
        "workflow": _has_different_workflow(study, request),
        "list of objectives": request.objectives
        and request.objectives != [objective["name"] for objective in study.objectives[1:]],
        "set of limits": request.limits and request.limits != dict(study.limits),
    }
    if task := study.task:
        requested_task = {
            "target": request.target,
            "task": request.task,
            "weight": request.weight,
            "split_by": request.split_by,
        }
        stored_task = task | {"task": task["kind"]}
        differences |= {
            name: value not in (None, stored_task[name]) for name, value in requested_task.items()
        }
    for setting, is_different in differences.items():
        if is_different:
            raise Conflict(
                f"Study {study.pk} is named {study.name!r} too, but has another {setting}. "
                "Choose a new name, or join that study by its id.",
                "different",
            )
