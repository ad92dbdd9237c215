"""The workers page."""

from collections import defaultdict

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_GET

from hpo_web.accounts.access import get_request_user
from hpo_web.execution.models import Worker
from hpo_web.studies.models import Study, Trial


@require_GET
def list_workers(request: HttpRequest) -> HttpResponse:
    """Show each worker and what it runs, naming only the studies that the user may read."""
    is_finalizing = Q(finalization_lease__isnull=False)
    busy_studies = Study.objects.filter(Q(running__gt=0) | is_finalizing, runner=Study.Runner.WORKERS)
    readable_studies = {
        study.pk: study for study in busy_studies.readable_by(get_request_user(request)).only("name")
    }
    work_by_worker: dict[str, list[dict[str, object]]] = defaultdict(list)
    now = timezone.now()
    trials = Trial.objects.filter(study__in=busy_studies, state=Trial.State.RUNNING).order_by("worker")
    for study_id, number, slot, started in trials.values_list("study", "number", "worker", "started"):
        seconds = max(0.0, (now - (started or now)).total_seconds())
        work_by_worker[slot.rpartition("/")[0]].append(
            {"study": readable_studies.get(study_id), "number": number, "seconds": seconds}
        )
    for study_id, slot in busy_studies.filter(is_finalizing).values_list("pk", "finalization_worker"):
        work_by_worker[slot.rpartition("/")[0]].append(
            {"study": readable_studies.get(study_id), "number": None}
        )
    alive_ids = set(Worker.filter_alive().values_list("pk", flat=True))
    rows = [
        {
            "worker": worker,
            "alive": worker.pk in alive_ids,
            "silence": (now - worker.last_heartbeat_at).total_seconds(),
            "work": work_by_worker[worker.name],
        }
        for worker in Worker.objects.order_by("name")
    ]
    rows.sort(key=lambda row: not row["alive"])
    return render(request, "execution/workers.html", {"rows": rows, "any_alive": bool(alive_ids)})
