"""Models for invitations and share links."""

from django.db import models

from hpo_web.accounts.models import HashedSecret, Project, Role
from hpo_web.studies.models import Study


class Invitation(HashedSecret):
    """A single-use invitation to a project, which also permits sign-up. `user` is the inviter."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=10, choices=Role)
    expires = models.DateTimeField()

    def __str__(self) -> str:
        return f"Invitation to {self.project}"


class StudyLink(HashedSecret):
    """A link that gives read access to a study, except its dataset and model. `user` is its creator."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="links")

    def __str__(self) -> str:
        return f"Link to {self.study}"
