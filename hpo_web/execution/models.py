"""The database record of each Celery worker."""

from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models.functions import Now

from hpo_web.core.fields import JSONField

WORKER_RETENTION = timedelta(days=1)


class Worker(models.Model):
    """A worker and its latest heartbeat, from which pages explain why a study is waiting."""

    name = models.CharField(max_length=200, unique=True)
    slots = models.PositiveIntegerField()
    queues = JSONField(default=list)
    started = models.DateTimeField(auto_now_add=True)
    last_heartbeat_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name

    @classmethod
    def record_heartbeat(cls, name: str, slots: int, queues: list[str]) -> bool:
        """Record that the worker `name` is alive, and return whether it is elected as the lease reaper.

        The oldest live worker is elected. Every other worker runs one statement, so the election adds no
        load. `slots` is the worker's number of slots, and `queues` holds the names of the queues that it
        serves.
        """
        fields = {"slots": slots, "queues": queues, "last_heartbeat_at": Now()}
        cutoff = Now() - timedelta(seconds=settings.LEASE_SECONDS / 2)
        has_older_worker = models.Exists(
            cls.objects.filter(pk__lt=models.OuterRef("pk"), last_heartbeat_at__gt=cutoff)
        )
        if cls.objects.filter(has_older_worker, name=name).update(**fields):
            return False
        if cls.objects.filter(name=name).update(**fields):
            return True
        cls.objects.filter(last_heartbeat_at__lt=Now() - WORKER_RETENTION).delete()
        cls.objects.create(name=name, **fields)
        return not cls.objects.filter(has_older_worker, name=name).exists()

    @classmethod
    def list_serving_queue(cls, queue: str) -> list["Worker"]:
        """Return the live workers that serve `queue`."""
        return [worker for worker in cls.filter_alive() if queue in worker.queues]

    @classmethod
    def get_served_queues(cls) -> set[str]:
        """Return the queues that at least one live worker serves."""
        return {queue for worker in cls.filter_alive() for queue in worker.queues}

    @classmethod
    def filter_alive(cls) -> models.QuerySet["Worker"]:
        """Return the workers that sent a heartbeat within the last `LEASE_SECONDS`."""
        return cls.objects.filter(last_heartbeat_at__gt=Now() - timedelta(seconds=settings.LEASE_SECONDS))
