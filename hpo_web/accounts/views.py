"""The view behind a sign-in link."""

from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from hpo_web.accounts.sign_in_links import redeem_link


@login_not_required
@never_cache
@require_GET
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Sign in the user whose link has `secret`, and redirect to the list of studies."""
    if user := redeem_link(secret):
        auth.login(request, user)
    elif not request.user.is_authenticated:
        messages.error(request, "That sign-in link has expired or has been used.")
    return redirect("studies")
