"""Views for a study's Sharing tab and its share links."""

from contextlib import suppress

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from hpo_web.accounts.access import WRITER_ROLES, get_request_user, get_writable_or_404, list_projects
from hpo_web.core.public_urls import build_public_url
from hpo_web.pages.form_errors import flash_errors
from hpo_web.pages.request_parsing import get_posted_id_or_404
from hpo_web.studies.models import Study
from hpo_web.teams import links, projects
from hpo_web.teams.models import StudyLink


@never_cache
@require_http_methods(["GET", "POST"])
def manage_sharing(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the Sharing tab of study `pk`. On POST, create or revoke a share link, or move the study."""
    user, study, link = get_request_user(request), get_writable_or_404(request, Study, pk), None
    if "link" in request.POST:
        link = build_public_url(request, links.create_link(study, user))
    elif request.method == "POST":
        with flash_errors(request):
            if "revoke" in request.POST:
                with suppress(StudyLink.DoesNotExist):  # The form may be submitted twice.
                    links.revoke_link(study, get_posted_id_or_404(request, "revoke"))
            else:
                project_id = get_posted_id_or_404(request, "project") if request.POST.get("project") else None
                projects.move_study(study, user, project_id)
                location = "in the project" if project_id is not None else "private to you"
                messages.success(request, f"The study is now {location}.")
        return redirect("study-sharing", pk)
    context = {
        "study": study,
        "link": link,
        "links": study.links.select_related("user").order_by("pk"),
        "projects": list_projects(user, WRITER_ROLES),
        "can_move": not study.project_id
        or projects.get_membership_or_404(user, study.project_id).role == "owner",
    }
    return render(request, "teams/sharing.html", context)


@login_not_required
@never_cache
@require_GET
def follow_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Store the share link with `secret` in the session, and redirect to its study."""
    if (link := StudyLink.filter_by_secret(secret).first()) is None:
        raise Http404
    links.add_link_to_session(request, link)
    return redirect("study", link.study_id)
