"""The Django app configuration of this package."""

from importlib import import_module

from django.apps import AppConfig


class ExecutionConfig(AppConfig):
    """An app configuration that installs the database's idle timeout at startup."""

    name = "hpo_web.execution"

    def ready(self) -> None:
        import_module("hpo_web.core.database")  # connects its signal receiver
