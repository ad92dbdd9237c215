"""The model that caches analysis results."""

from django.db import models

from hpo_web.core.fields import JSONField
from hpo_web.studies.models import Study


class Analysis(models.Model):
    """The latest result of one analysis of a study."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="analyses")
    key = models.CharField(max_length=64)  # A hash of the package version, analysis name and arguments
    revision = models.PositiveBigIntegerField()  # The study's `results_revision` when the analysis started
    result = JSONField()  # The analysis's return value, or {"error": message}

    class Meta:
        verbose_name_plural = "analyses"
        constraints = [models.UniqueConstraint(fields=["study", "key"], name="one_result_per_analysis")]

    def __str__(self) -> str:
        return f"Analysis of {self.study}"
