"""Access control. Every view and API route looks up its objects through this module.

An object without a project is private to its owner. Access to an object in a project depends only
on the members' roles.
"""

from typing import Any, Self, TypeVar

from django.core.exceptions import PermissionDenied
from django.db import models
from django.http import Http404, HttpRequest

from hpo_web.accounts.models import Membership, Project, Role, User
from hpo_web.core import sql
from optimizer import InputError

OwnedT = TypeVar("OwnedT", bound="OwnedModel")
WRITER_ROLES = (Role.EDITOR, Role.OWNER)


def _select_project_ids(user: Any, roles: Any) -> models.QuerySet[Any, Any]:
    return Membership.objects.filter(user=user, role__in=roles).values("project")


def list_projects(user: User, roles: Any = Role.values) -> models.QuerySet[Project]:
    """Return the projects in which `user` has one of the `roles`, ordered by name."""
    return Project.objects.filter(pk__in=_select_project_ids(user, roles)).order_by("name", "pk")


def get_writable_project(user: User, pk: int | None) -> Project | None:
    """Return the project with the id `pk`, or None if `pk` is None.

    Raises:
        InputError: The project does not exist, or `user` is not one of its editors or owners.
    """
    if pk is None:
        return None
    if project := list_projects(user, WRITER_ROLES).filter(pk=pk).first():
        return project
    raise InputError("project", f"You are not an editor of a project with the id {pk}.")


def _build_access_filter(user: Any, roles: Any) -> models.Q:
    """Return a filter for the private objects of `user`, and those in projects with one of `roles`."""
    return models.Q(project=None, owner=user) | models.Q(project__in=_select_project_ids(user, roles))


class OwnedQuerySet(models.QuerySet[Any]):
    """A queryset of an `OwnedModel`, with filters for a user's access."""

    def readable_by(self, user: User) -> Self:
        """Keep the objects that `user` can read."""
        return self.filter(_build_access_filter(user, Role.values))

    def writable_by(self, user: User) -> Self:
        """Keep the objects that `user` can change."""
        return self.filter(_build_access_filter(user, WRITER_ROLES))

    def annotate_editable(self, user: User) -> Self:
        """Set `is_editable` on each object to whether `user` can change it."""
        editable = models.Case(
            models.When(_build_access_filter(user, WRITER_ROLES), then=True), default=False
        )
        return self.annotate(is_editable=editable)


class OwnedModel(models.Model):
    """An abstract model that belongs to a user, and optionally to a project.

    Attributes:
        is_editable: Whether the requesting user can change the object. It is set by
            `get_readable_or_404` and `annotate_editable`.
        is_opened_by_link: Whether the request has access only through a read-only share link.
    """

    owner = models.ForeignKey(User, models.PROTECT)
    project = models.ForeignKey(Project, models.PROTECT, null=True)
    created = models.DateTimeField(auto_now_add=True)

    objects = OwnedQuerySet.as_manager()
    is_editable = False
    is_opened_by_link = False

    class Meta:
        abstract = True


def get_request_user(request: HttpRequest) -> User:
    """Return the user of an authenticated `request`."""
    assert isinstance(request.user, User)
    return request.user


def _fetch_if_readable(user: User, model: type[OwnedT], pk: int) -> OwnedT | None:
    """Look up `pk` in `readable_by(user).annotate_editable(user)`, 20 times faster than the ORM."""
    query = f"""
        SELECT owned.*, membership.role FROM "{model._meta.db_table}" owned
        LEFT JOIN accounts_membership membership
            ON membership.project_id = owned.project_id AND membership.user_id = %s
        WHERE owned.id = %s
    """
    if (instance := sql.fetch_instance(model, query, [user.pk, pk])) is None:
        return None
    is_private_to_user = instance.project_id is None and instance.owner_id == user.pk
    role = Role.OWNER if is_private_to_user else vars(instance)["role"]
    instance.is_editable = role in WRITER_ROLES
    return instance if role else None


def get_readable_or_404(request: HttpRequest, model: type[OwnedT], pk: int) -> OwnedT:
    """Return the `model` instance with the id `pk`, with `is_editable` set for the user of `request`.

    Raises:
        Http404: The instance does not exist, or neither the user nor a share link gives access to it.
    """
    user = get_request_user(request) if request.user.is_authenticated else None
    if user and (instance := _fetch_if_readable(user, model, pk)):
        return instance
    # The middleware sets this attribute only on the pages that a share link gives access to.
    linked_study = getattr(request, "linked_study", None)
    if isinstance(linked_study, model) and linked_study.pk == pk:
        linked_study.is_opened_by_link = True
        return linked_study
    raise Http404


def get_writable_or_404(request: HttpRequest, model: type[OwnedT], pk: int) -> OwnedT:
    """Return the `model` instance with the id `pk`, if the user of `request` can change it.

    Raises:
        Http404: The instance does not exist, or the request has no access to it.
        PermissionDenied: The request has read-only access to it.
    """
    instance = get_readable_or_404(request, model, pk)
    if not instance.is_editable:
        raise PermissionDenied(f"You have read-only access to this {model._meta.verbose_name}.")
    return instance
