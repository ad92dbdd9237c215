"""Routes for projects, their members, and read-only share links."""

from typing import Any

from django.http import HttpRequest
from ninja import Field, Router, Schema

from hpo_web.accounts.access import get_request_user, get_writable_or_404
from hpo_web.accounts.models import Membership, Role
from hpo_web.core.public_urls import build_public_url
from hpo_web.studies.models import Study
from hpo_web.studies.schemas import Id, RequestBody
from hpo_web.teams import links, projects

router = Router(tags=["Projects and sharing"])


class ProjectIn(RequestBody):
    """The name of a project."""

    name: str


class RoleIn(RequestBody):
    """A role in a project."""

    role: Role


class MemberOut(Schema):
    """A member of a project."""

    id: int = Field(alias="user_id")
    username: str = Field(alias="user.username")
    role: str


class ProjectOut(Schema):
    """A project, with your role in it and its members."""

    id: int = Field(alias="project_id")
    name: str = Field(alias="project.name")
    role: str
    members: list[MemberOut] = Field(alias="project.memberships")


class MoveStudyIn(RequestBody):
    """The destination of a study."""

    project: Id | None = Field(description="The project's id, or null to make the study private to you.")


class CreatedLinkOut(Schema):
    """A new invitation or share link."""

    url: str = Field(description="The link's URL. It cannot be retrieved again later.")


class LinkOut(Schema):
    """A share link, without its secret URL."""

    id: int
    made_by: str = Field(alias="user.username")


def _get_owner_membership_or_404(request: HttpRequest, pk: int) -> Membership:
    return projects.get_membership_or_404(get_request_user(request), pk, require_owner=True)


@router.get("/projects", response=list[ProjectOut])
def list_projects(request: HttpRequest) -> Any:
    """List the projects that you are a member of."""
    memberships = get_request_user(request).memberships
    return memberships.prefetch_related("project__memberships__user").order_by("project")


@router.post("/projects", response={201: ProjectOut})
def create_project(request: HttpRequest, body: ProjectIn) -> Membership:
    """Create a project, with you as its owner."""
    return _get_owner_membership_or_404(
        request, projects.create_project(get_request_user(request), body.name).pk
    )


@router.patch("/projects/{int:pk}", response=ProjectOut)
def rename_project(request: HttpRequest, pk: int, body: ProjectIn) -> Membership:
    """Rename a project that you own."""
    membership = _get_owner_membership_or_404(request, pk)
    projects.rename_project(membership.project, body.name)
    return membership


@router.delete("/projects/{int:pk}", response={204: None})
def delete_project(request: HttpRequest, pk: int) -> None:
    """Delete a project that you own."""
    projects.delete_project(_get_owner_membership_or_404(request, pk).project)


@router.post("/projects/{int:pk}/invitations", response={201: CreatedLinkOut})
def invite(request: HttpRequest, pk: int, body: RoleIn) -> dict[str, str]:
    """Create a link that invites one person to the project with the given role."""
    path = projects.create_invitation(
        _get_owner_membership_or_404(request, pk).project, get_request_user(request), body.role
    )
    return {"url": build_public_url(request, path)}


@router.put("/projects/{int:pk}/members/{int:member}", response={204: None})
def set_role(request: HttpRequest, pk: int, member: int, body: RoleIn) -> None:
    """Change a member's role."""
    projects.set_role(_get_owner_membership_or_404(request, pk).project, member, body.role)


@router.delete("/projects/{int:pk}/members/{int:member}", response={204: None})
def remove_member(request: HttpRequest, pk: int, member: int) -> None:
    """Remove a member from a project.

    Owners can remove any member, and other members can remove themselves.
    """
    user = get_request_user(request)
    membership = projects.get_membership_or_404(user, pk, require_owner=member != user.pk)
    projects.set_role(membership.project, member, None)


@router.post("/studies/{int:pk}/move", response={204: None})
def move_study(request: HttpRequest, pk: int, body: MoveStudyIn) -> None:
    """Move a study into a project, or make it private."""
    projects.move_study(get_writable_or_404(request, Study, pk), get_request_user(request), body.project)


@router.post("/studies/{int:pk}/links", response={201: CreatedLinkOut})
def create_link(request: HttpRequest, pk: int) -> dict[str, str]:
    """Create a link that lets anyone view the study without an account."""
    path = links.create_link(get_writable_or_404(request, Study, pk), get_request_user(request))
    return {"url": build_public_url(request, path)}


@router.get("/studies/{int:pk}/links", response=list[LinkOut])
def list_links(request: HttpRequest, pk: int) -> Any:
    """List a study's share links."""
    return get_writable_or_404(request, Study, pk).links.select_related("user").order_by("pk")


@router.delete("/studies/{int:pk}/links/{int:link}", response={204: None})
def revoke_link(request: HttpRequest, pk: int, link: int) -> None:
    """Revoke a share link."""
    links.revoke_link(get_writable_or_404(request, Study, pk), link)
