"""Services that manage projects, their members and their invitations."""

from contextlib import suppress
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import ProtectedError
from django.http import Http404
from django.urls import reverse
from django.utils import timezone

from hpo_web.accounts.access import WRITER_ROLES, get_writable_project, list_projects
from hpo_web.accounts.models import Membership, Project, Role, User
from hpo_web.core.sanitization import sanitize_json
from hpo_web.datasets import services as datasets
from hpo_web.studies.models import Study
from hpo_web.studies.transaction import lock_study
from hpo_web.teams.models import Invitation, StudyLink
from optimizer import InputError

INVITATION_LIFETIME = timedelta(days=7)


def get_membership_or_404(user: User, project_id: int, *, require_owner: bool = False) -> Membership:
    """Return the membership of `user` in the project with the id `project_id`.

    Raises:
        Http404: The project does not exist, or `user` is not a member.
        PermissionDenied: `require_owner` is true, and `user` is not an owner.
    """
    membership = Membership.objects.select_related("project").filter(user=user, project=project_id).first()
    if membership is None:
        raise Http404
    if require_owner and membership.role != Role.OWNER:
        raise PermissionDenied("Only the project's owners may do that.")
    return membership


def _clean_name(raw_name: str) -> str:
    if not 0 < len(name := sanitize_json(raw_name.strip())) <= 100:
        raise InputError("name", "A project needs a name of at most 100 characters.")
    return name


def _validate_role(role: str) -> str:
    if role not in Role.values:
        raise InputError("role", f"The role must be one of {', '.join(Role.values)}.")
    return role


@transaction.atomic
def create_project(user: User, name: str) -> Project:
    """Create a project with `user` as its owner. Raise InputError if `name` is blank or too long."""
    project = Project.objects.create(name=_clean_name(name))
    project.memberships.create(user=user, role=Role.OWNER)
    return project


def rename_project(project: Project, name: str) -> None:
    """Set the name of `project`. Raise InputError if `name` is blank or too long."""
    project.name = _clean_name(name)
    project.save()


def delete_project(project: Project) -> None:
    """Delete `project`. Raise InputError if it still has studies or datasets."""
    try:
        project.delete()
    except ProtectedError:
        raise InputError(
            "project", "The project still has studies or datasets. Move or delete them first."
        ) from None


def _has_active_owner(project: Project) -> bool:
    return project.memberships.filter(role=Role.OWNER, user__is_active=True).exists()


@transaction.atomic
def disable_user(user: User, administrator: User) -> list[Project]:
    """Disable the account of `user` immediately.

    Returns:
        The projects that had no other active owner. `administrator` becomes their owner.
    """
    owned_projects = list(list_projects(user, [Role.OWNER]).select_for_update())
    User.objects.filter(pk=user.pk).update(is_active=False)
    orphaned_projects = [project for project in owned_projects if not _has_active_owner(project)]
    for project in orphaned_projects:
        project.memberships.update_or_create(user=administrator, defaults={"role": Role.OWNER})
    return orphaned_projects


@transaction.atomic
def set_role(project: Project, user_id: int, role: str | None) -> None:
    """Change a member's role, and revoke their invitations and links if the new role cannot create them.

    Args:
        project: The project to change.
        user_id: The member's user id.
        role: A value of `Role`, or None to remove the member.

    Raises:
        Http404: The user is not a member.
        InputError: `role` is invalid, or the project would have no active owner.
    """
    memberships = Project.objects.select_for_update().get(pk=project.pk).memberships
    if not (membership := memberships.filter(user=user_id)).exists():
        raise Http404
    if role is None:
        membership.delete()
    else:
        membership.update(role=_validate_role(role))
    if not _has_active_owner(project):
        raise InputError("role", "A project needs an owner. Make another member an owner first.")
    if role != Role.OWNER:
        project.invitations.filter(user=user_id).delete()
    if role not in WRITER_ROLES:
        StudyLink.objects.filter(study__project=project, user=user_id).delete()


def create_invitation(project: Project, inviter: User, role: str) -> str:
    """Create an invitation from `inviter` to join `project` with `role`, and return its URL path."""
    project.invitations.filter(expires__lt=timezone.now()).delete()
    secret = Invitation.issue(
        inviter, project=project, role=_validate_role(role), expires=timezone.now() + INVITATION_LIFETIME
    )
    return reverse("invitation", args=[secret])


def find_valid_invitation(secret: str) -> Invitation | None:
    """Return the invitation with `secret`, or None if it is unknown, used or expired."""
    return Invitation.filter_by_secret(secret).filter(expires__gt=timezone.now()).first()


@transaction.atomic
def accept_invitation(invitation: Invitation, user: User) -> None:
    """Add `user` to the project, and delete `invitation`.

    If `user` is already a member, their role is unchanged and the invitation stays valid for its
    recipient.
    """
    if not invitation.project.memberships.filter(user=user).exists():
        if not invitation.delete()[0]:
            raise Http404  # A concurrent request used the invitation.
        invitation.project.memberships.create(user=user, role=invitation.role)


def move_study(study: Study, user: User, project_id: int | None) -> None:
    """Move a study and its datasets, and revoke the share links that other users created.

    Args:
        study: The study to move.
        user: The user who moves it.
        project_id: The destination project, or None to make the study private to `user`.

    Raises:
        PermissionDenied: `user` is not an owner of the study's current project.
        InputError: `user` is not an editor or owner of the destination project.
    """
    if study.project_id:
        get_membership_or_404(user, study.project_id, require_owner=True)
    project = get_writable_project(user, project_id)
    if project_id == study.project_id:
        return
    originals = {
        field: dataset for field in ("dataset", "test_dataset") if (dataset := getattr(study, field))
    }
    with lock_study(study.pk) as study_transaction:
        copies = {
            field: datasets.get_or_copy_to_project(dataset, user, project)
            for field, dataset in originals.items()
        }
        if project_id != study_transaction.study.project_id:
            study_transaction.update_study(job=None)  # The studies of a job read each other's results.
        study_transaction.update_study(project=project, owner=study.owner if project else user, **copies)
        study.links.exclude(user=user).delete()
        for original in originals.values() if study.project_id else ():
            with suppress(InputError):  # Another study in the old project still uses it.
                datasets.delete_dataset(original)
