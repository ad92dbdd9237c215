"""URLs for signing in, passwords and API tokens."""

from django.conf import settings
from django.contrib.auth.views import LoginView, LogoutView, PasswordResetConfirmView
from django.urls import path, reverse_lazy

from hpo_web.accounts import passwords, tokens, views
from hpo_web.accounts.sign_in import SignInForm

sign_in = LoginView.as_view(
    template_name="accounts/sign_in.html",
    form_class=SignInForm,
    extra_context={"open_sign_up": settings.OPEN_SIGN_UP},
)
reset_password = PasswordResetConfirmView.as_view(
    template_name="accounts/password.html",
    form_class=passwords.NewPasswordForm,
    post_reset_login=True,
    success_url=reverse_lazy("studies"),
    extra_context={"heading": "Set a new password"},
)

urlpatterns = [
    path("", passwords.edit_account, name="account"),
    path("sign-in/", sign_in, name="sign-in"),
    path("sign-in/<str:secret>/", views.sign_in_by_link, name="sign-in-link"),
    path("sign-up/", passwords.sign_up, name="sign-up"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("reset/<uidb64>/<token>/", reset_password, name="reset-password"),
    path("tokens/", tokens.list_tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", tokens.revoke_token, name="revoke-token"),
]
