"""Views for projects and invitations."""

from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from hpo_web.accounts.access import get_request_user
from hpo_web.accounts.models import Role
from hpo_web.accounts.passwords import SignUpForm
from hpo_web.core.public_urls import build_public_url
from hpo_web.pages.form_errors import flash_errors
from hpo_web.pages.request_parsing import get_posted_id_or_404
from hpo_web.teams import projects

MAX_LISTED_STUDIES = 200


@require_http_methods(["GET", "POST"])
def list_projects(request: HttpRequest) -> HttpResponse:
    """Show the user's projects. On POST, create a project."""
    user = get_request_user(request)
    if request.method == "POST":
        with flash_errors(request):
            return redirect("project", projects.create_project(user, request.POST.get("name", "")).pk)
    memberships = user.memberships.select_related("project").annotate(studies=Count("project__study"))
    return render(request, "teams/projects.html", {"memberships": memberships.order_by("project__name")})


@never_cache
@require_http_methods(["GET", "POST"])
def manage_project(request: HttpRequest, pk: int) -> HttpResponse:
    """Show project `pk`. On POST, apply the action of the submitted button."""
    user, data, link = get_request_user(request), request.POST, None
    require_owner = request.method == "POST" and "leave" not in data
    membership = projects.get_membership_or_404(user, pk, require_owner=require_owner)
    project = membership.project
    with flash_errors(request):
        if "leave" in data or ("remove" in data and get_posted_id_or_404(request, "member") == user.pk):
            projects.set_role(project, user.pk, None)
            return redirect("projects")
        if "delete" in data:
            projects.delete_project(project)
            return redirect("projects")
        if "invite" in data:
            # The secret appears only in this response, never in a session or a flash message.
            link = build_public_url(request, projects.create_invitation(project, user, data.get("role", "")))
        elif "rename" in data:
            projects.rename_project(project, data.get("name", ""))
        elif "remove" in data:
            projects.set_role(project, get_posted_id_or_404(request, "member"), None)
        elif "member" in data:
            projects.set_role(project, get_posted_id_or_404(request, "member"), data.get("role", ""))
            messages.success(request, "The role is saved.")
        elif "revoke" in data:
            project.invitations.filter(pk=get_posted_id_or_404(request, "revoke")).delete()
    if request.method == "POST" and not link:
        return redirect("project", pk)
    context = {
        "project": project,
        "is_owner": membership.role == Role.OWNER,
        "roles": Role.values,
        "link": link,
        "members": project.memberships.select_related("user").order_by("user__username"),
        "invitations": project.invitations.filter(expires__gt=timezone.now()).order_by("pk"),
        "studies": project.study_set.only("name", "state", "project").order_by("-pk")[:MAX_LISTED_STUDIES],
    }
    return render(request, "teams/project.html", context)


@login_not_required
@never_cache
@sensitive_post_parameters()
@require_http_methods(["GET", "POST"])
def accept_invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """Show the invitation with `secret`. On POST, accept it, creating an account if nobody is signed in."""
    invitation, is_signed_in = projects.find_valid_invitation(secret), request.user.is_authenticated
    form = None if is_signed_in else SignUpForm(request.POST or None)
    if invitation and request.method == "POST" and (form is None or form.is_valid()):
        with transaction.atomic():
            user = form.save() if form else get_request_user(request)
            projects.accept_invitation(invitation, user)
        auth.login(request, user)
        return redirect("project", invitation.project_id)
    context = {"invitation": invitation, "form": form}
    return render(request, "teams/invitation.html", context, status=200 if invitation else 404)
