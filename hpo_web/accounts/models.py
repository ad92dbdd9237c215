"""Models for users, their credentials, and projects."""

import hashlib
import secrets
from typing import Any, Self

from django.contrib.auth.models import AbstractUser
from django.db import models

LOCAL_OWNER_USERNAME = "owner"


class User(AbstractUser):
    """A user account."""

    @classmethod
    def get_local_owner(cls) -> Self:
        """Return the account of whoever can read the data directory, creating it with no password."""
        defaults = {"password": "!", "is_superuser": True}
        return cls.objects.get_or_create(username=LOCAL_OWNER_USERNAME, defaults=defaults)[0]


def hash_secret(secret: str) -> str:
    """Return the SHA-256 digest of `secret`, in hexadecimal."""
    return hashlib.sha256(secret.encode()).hexdigest()


class HashedSecret(models.Model):
    """An abstract model for a random secret that belongs to a user. Only its hash is stored."""

    PREFIX = ""

    user = models.ForeignKey(User, models.CASCADE)
    digest = models.CharField(max_length=64, unique=True)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    @classmethod
    def issue(cls, user: User, **fields: Any) -> str:
        """Create a row for `user` with the model's other `fields`, and return its secret in plain text."""
        secret = cls.PREFIX + secrets.token_urlsafe(32)
        cls._default_manager.create(user=user, digest=hash_secret(secret), **fields)
        return secret

    @classmethod
    def filter_by_secret(cls, secret: str) -> models.QuerySet[Self]:
        """Return a queryset with the row for `secret`. It is empty if the row's user is disabled."""
        rows = cls._default_manager.filter(digest=hash_secret(secret), user__is_active=True)
        return rows.select_related("user")


class ApiToken(HashedSecret):
    """A bearer token for the HTTP API."""

    PREFIX = "hpo_"

    name = models.CharField(max_length=100)
    last_used = models.DateField(null=True)

    def __str__(self) -> str:
        return self.name


class SignInLink(HashedSecret):
    """An expiring link that signs its user in without a password."""

    expires = models.DateTimeField()
    single_use = models.BooleanField()

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"


class FailedSignIn(models.Model):
    """A failed sign-in attempt, recorded for rate limiting by username and by IP address."""

    username = models.CharField(max_length=150)
    address = models.CharField(max_length=100)
    created = models.DateTimeField(auto_now_add=True, db_index=True)

    def __str__(self) -> str:
        return f"{self.username} from {self.address}"


class Role(models.TextChoices):
    """A member's role in a project."""

    VIEWER = "viewer"  # Can view and download.
    EDITOR = "editor"  # Can also create, change and delete studies.
    OWNER = "owner"  # Can also manage the members, and move studies out of the project.


class Project(models.Model):
    """A group of users who share studies and datasets."""

    name = models.CharField(max_length=100)

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    """The role of one user in one project."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "project"], name="one_role_per_project")]

    def __str__(self) -> str:
        return f"{self.user}, {self.role} of {self.project}"
