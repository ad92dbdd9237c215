"""The dataset model."""

from typing import Any

from django.db import models

from hpo_web.accounts.access import OwnedModel
from hpo_web.core.fields import JSONField
from hpo_web.core.storage import StoredFile


class Dataset(OwnedModel):
    """An uploaded file, parsed with one set of reading options. It is immutable once a study uses it."""

    name = models.CharField(max_length=255)
    sample = models.CharField(max_length=50, blank=True)  # The key in `SAMPLES`, or empty for an upload
    original = StoredFile()  # The uploaded file, which datasets with other reading options can share
    table = StoredFile()  # The parsed table, as Parquet
    rows = models.PositiveBigIntegerField()
    columns = JSONField()
    overrides = JSONField(default=dict)  # The fields of `Reading` that the user set
    reading = JSONField()  # All fields of `Reading`, including the detected ones
    notices = JSONField()
    sheets = JSONField()
    preview = JSONField()  # The first rows, as strings

    def __str__(self) -> str:
        return self.name

    @property
    def blocking_notices(self) -> list[dict[str, Any]]:
        """The notices of ambiguities that must be resolved before a study can use the dataset."""
        return [notice for notice in self.notices if notice["blocking"]]
