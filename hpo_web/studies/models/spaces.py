"""Stored search spaces: the versions of a study's space, and the spaces that users save."""

from typing import Any

from django.db import models

from hpo_web.accounts.access import OwnedModel
from hpo_web.core.fields import JSONField
from hpo_web.studies.schemas import MAX_NAME_LENGTH
from optimizer import Space


class StoredSpace(models.Model):
    """The abstract base of the models that store a search space."""

    parameters = JSONField()  # a list of [name, spec] pairs, since PostgreSQL reorders object keys
    constraints = JSONField()

    class Meta:
        abstract = True

    @property
    def spec(self) -> dict[str, Any]:
        """The hyperparameters in the JSON form that `Space.from_dict` takes."""
        return dict(self.parameters)

    def build_space(self) -> Space:
        """Return a `Space` with the stored hyperparameters and constraints."""
        return Space.from_dict(self.spec, self.constraints)

    def order_params(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return `params` in the order of the space's hyperparameters, with unknown names last."""
        return {name: params[name] for name, _ in self.parameters if name in params} | params


class SearchSpace(StoredSpace):
    """One version of a study's space. An edit adds a version, and earlier trials keep theirs."""

    study = models.ForeignKey("Study", models.CASCADE, related_name="spaces")
    version = models.PositiveIntegerField()
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "version"], name="one_space_per_version")]

    def __str__(self) -> str:
        return f"Version {self.version}"


class SavedSpace(OwnedModel, StoredSpace):
    """A named search space that can be loaded into any study's space editor."""

    name = models.CharField(max_length=MAX_NAME_LENGTH)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="one_saved_space_per_name")]

    def __str__(self) -> str:
        return self.name
