"""The URLs of the workers page and the monitoring endpoints."""

from django.urls import path

from hpo_web.execution import monitoring, views

urlpatterns = [
    path("workers/", views.list_workers, name="workers"),
    path("healthz", monitoring.check_health, name="healthz"),
    path("metrics", monitoring.export_metrics, name="metrics"),
]
