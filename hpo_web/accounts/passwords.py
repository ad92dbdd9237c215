"""Forms and views for signing up and for setting a password."""

from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.tokens import default_token_generator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from hpo_web.accounts.access import get_request_user
from hpo_web.accounts.models import LOCAL_OWNER_USERNAME, User

PASSWORD_HELP = "At least 10 characters, and not a common password."


def _shorten_password_help(form: Any, field_name: str) -> None:
    """Replace Django's help text on the password field `field_name` and on its confirmation field."""
    form.fields[field_name].help_text = PASSWORD_HELP
    form.fields[field_name.replace("1", "2")].help_text = ""


class SignUpForm(auth_forms.UserCreationForm):
    """The form that creates an account."""

    class Meta:
        model = User
        fields = ("username",)
        field_classes = {"username": auth_forms.UsernameField}
        help_texts = {"username": "Letters, digits and @ . + - _"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _shorten_password_help(self, "password1")

    def clean_username(self) -> str:
        # Commands on the server act as the local owner, so nobody may register that username.
        if self.cleaned_data["username"].casefold() == LOCAL_OWNER_USERNAME:
            self.add_error("username", "That username is reserved for the server's administrator.")
            return ""
        return super().clean_username()


class NewPasswordForm(auth_forms.SetPasswordForm):
    """The form that sets a password without asking for the old one."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _shorten_password_help(self, "new_password1")


class ChangePasswordForm(NewPasswordForm, auth_forms.PasswordChangeForm):
    """The form that changes a password, given the old one."""


def create_reset_link(user: User) -> str:
    """Return the URL path at which `user` can set a new password. It works once, and expires after a day."""
    encoded_user_id = urlsafe_base64_encode(str(user.pk).encode())
    return reverse("reset-password", args=[encoded_user_id, default_token_generator.make_token(user)])


@login_not_required
@sensitive_post_parameters()
@require_http_methods(["GET", "POST"])
def sign_up(request: HttpRequest) -> HttpResponse:
    """Create an account and sign in to it, if the server allows open sign-up."""
    if not settings.OPEN_SIGN_UP:
        raise Http404
    form = SignUpForm(request.POST or None)
    if form.is_valid():
        auth.login(request, form.save())
        return redirect("studies")
    return render(request, "accounts/password.html", {"form": form, "heading": "Create an account"})


@sensitive_post_parameters()
@require_http_methods(["GET", "POST"])
def edit_account(request: HttpRequest) -> HttpResponse:
    """Show the Account page, and set or change the user's password."""
    user = get_request_user(request)
    form = (ChangePasswordForm if user.has_usable_password() else NewPasswordForm)(user, request.POST or None)
    if form.is_valid():
        auth.update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is set, and your other browsers are signed out.")
        return redirect("account")
    return render(request, "accounts/account.html", {"form": form})
