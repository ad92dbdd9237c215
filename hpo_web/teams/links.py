"""Read-only share links.

Following a link stores it in the browser's session, where it gives access to its study until it is
revoked.
"""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from hpo_web.accounts.models import User
from hpo_web.core.middleware import PageLoginRequiredMiddleware
from hpo_web.studies.models import Study
from hpo_web.teams.models import StudyLink

SESSION_KEY = "study_links"
MAX_LINKS_PER_SESSION = 50
# A link gives no access to the dataset, to attached files, or to the model, which can contain training rows.
LINK_ACCESSIBLE_ROUTES = {
    *("study", "study-header", "study-trials", "study-explore", "study-overfitting", "study-model"),
    *("trial", "compare-trials", "download-best", "download-trial", "download-trials", "download-report"),
}


def create_link(study: Study, user: User) -> str:
    """Create a share link to `study` on behalf of `user`, and return its URL path."""
    return reverse("follow-study-link", args=[StudyLink.issue(user, study=study)])


def revoke_link(study: Study, link_id: int) -> None:
    """Delete the share link `link_id` of `study`, or raise `StudyLink.DoesNotExist` if there is none."""
    study.links.get(pk=link_id).delete()


def add_link_to_session(request: HttpRequest, link: StudyLink) -> None:
    """Store `link` in the session of `request`, evicting the oldest link if the session is full."""
    other_digests = [digest for digest in request.session.get(SESSION_KEY, []) if digest != link.digest]
    request.session[SESSION_KEY] = [link.digest, *other_digests][:MAX_LINKS_PER_SESSION]


class LoginOrLinkRequiredMiddleware(PageLoginRequiredMiddleware):
    """Middleware that requires sign-in, unless a share link in the session covers the page."""

    def process_view(self, request: HttpRequest, *view_arguments: Any) -> Any:
        match = request.resolver_match
        if (
            match
            and match.view_name in LINK_ACCESSIBLE_ROUTES
            and (digests := request.session.get(SESSION_KEY))
        ):
            linked_studies = Study.objects.filter(
                pk=match.kwargs["pk"], links__digest__in=digests, links__user__is_active=True
            )
            if study := linked_studies.first():
                request.linked_study = study  # type: ignore[attr-defined]
                return None
        return super().process_view(request, *view_arguments)
