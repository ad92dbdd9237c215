"""Views that create, list and revoke API tokens."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from hpo_web.accounts.access import get_request_user
from hpo_web.accounts.models import ApiToken


class TokenForm(forms.Form):
    """The form that names a new API token."""

    name = forms.CharField(
        label="What is it for?", max_length=100, widget=forms.TextInput({"placeholder": "The GPU server"})
    )


@never_cache
@require_http_methods(["GET", "POST"])
def list_tokens(request: HttpRequest) -> HttpResponse:
    """Show the user's tokens. On POST, create a token and show its secret once."""
    user, form, secret = get_request_user(request), TokenForm(request.POST or None), None
    if form.is_valid():  # The secret appears only in this response, never in a session or a flash message.
        secret, form = ApiToken.issue(user, name=form.cleaned_data["name"]), TokenForm()
    tokens = ApiToken.objects.filter(user=user).order_by("-pk")
    return render(request, "accounts/tokens.html", {"form": form, "secret": secret, "tokens": tokens})


@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    """Delete the signed-in user's token `pk`."""
    token = get_object_or_404(ApiToken, user=get_request_user(request), pk=pk)
    token.delete()
    messages.success(request, f"The token “{token.name}” no longer works.")
    return redirect("tokens")
