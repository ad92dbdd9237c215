"""The health check and the Prometheus metrics endpoint."""

import secrets
from collections import Counter
from collections.abc import Iterator

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import Error, connection
from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hpo_web.execution.models import Worker
from hpo_web.studies.models import Study, Trial


@login_not_required
@require_safe
def check_health(request: HttpRequest) -> JsonResponse:
    """Return 200 if the database responds, and otherwise 503."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return JsonResponse({"status": "no database"}, status=503)
    return JsonResponse({"status": "ok"})


def _build_labeled_gauge(
    label: str, name: str, documentation: str, values: dict[str, int]
) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, documentation, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


class MetricsCollector(Collector):
    """A collector that reads from the database, so that any web process reports the whole installation."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        study_counts = dict.fromkeys(Study.State.values, 0)
        study_counts.update(Study.objects.values_list("state").annotate(Count("pk")))
        sums = Study.objects.aggregate(*(Sum(state) for state in Trial.State.values))
        trial_counts = {state: sums[f"{state}__sum"] or 0 for state in Trial.State.values}
        workers, slots_by_queue = list(Worker.filter_alive()), Counter[str]()
        for worker in workers:
            slots_by_queue.update(dict.fromkeys(worker.queues, worker.slots))
        busy = Study.objects.filter(runner=Study.Runner.WORKERS).aggregate(busy=Sum("running", default=0))
        yield _build_labeled_gauge("state", "hpo_web_studies", "Studies.", study_counts)
        yield _build_labeled_gauge("state", "hpo_web_trials", "Trials.", trial_counts)
        yield _build_labeled_gauge(
            "queue", "hpo_web_queue_slots", "Slots that serve a queue.", slots_by_queue
        )
        yield GaugeMetricFamily("hpo_web_workers", "Live workers.", len(workers))
        yield GaugeMetricFamily(
            "hpo_web_slots", "Slots of live workers.", sum(worker.slots for worker in workers)
        )
        yield GaugeMetricFamily("hpo_web_busy_slots", "Slots that run a trial.", busy["busy"])


@login_not_required
@require_safe
def export_metrics(request: HttpRequest) -> HttpResponse:
    """Return the Prometheus metrics, or 401 unless the request has the bearer token `METRICS_TOKEN`."""
    authorization, expected = request.headers.get("Authorization", ""), f"Bearer {settings.METRICS_TOKEN}"
    if not (settings.METRICS_TOKEN and secrets.compare_digest(authorization.encode(), expected.encode())):
        return HttpResponse(status=401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(MetricsCollector()), CONTENT_TYPE_LATEST)
