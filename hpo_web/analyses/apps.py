"""The Django app configuration."""

from django.apps import AppConfig


class AnalysesConfig(AppConfig):
    """The app that stores analysis results."""

    name = "hpo_web.analyses"
    label = "dashboard"  # Existing databases have this label in their table names and migration history.
