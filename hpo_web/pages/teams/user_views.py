"""The People page, on which an administrator manages accounts."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from hpo_web.accounts.access import get_request_user
from hpo_web.accounts.models import ApiToken, User
from hpo_web.accounts.passwords import create_reset_link
from hpo_web.core.public_urls import build_public_url
from hpo_web.pages.request_parsing import get_posted_id_or_404
from hpo_web.teams import projects


@never_cache
@require_http_methods(["GET", "POST"])
def manage_users(request: HttpRequest) -> HttpResponse:
    """List the accounts. On POST, enable or disable one, or reset its password."""
    if not get_request_user(request).is_superuser:
        raise PermissionDenied("Only an administrator may manage people.")
    context: dict[str, object] = {"accounts": User.objects.order_by("username")}
    if request.method == "POST":
        account = get_object_or_404(
            User.objects.exclude(pk=get_request_user(request).pk), pk=get_posted_id_or_404(request, "person")
        )
        if "reset" not in request.POST:
            if "enable" in request.POST:
                User.objects.filter(pk=account.pk).update(is_active=True)
            elif orphaned_projects := projects.disable_user(account, get_request_user(request)):
                names = ", ".join(project.name for project in orphaned_projects)
                messages.info(request, f"You are now an owner of {names}, since {account} was the only one.")
            return redirect("users")
        # The old password may be compromised, so the account's sessions and API tokens are revoked too.
        account.set_unusable_password()
        account.save(update_fields=["password"])
        ApiToken.objects.filter(user=account).delete()
        context |= {"reset_account": account, "link": build_public_url(request, create_reset_link(account))}
    return render(request, "teams/users.html", context)
