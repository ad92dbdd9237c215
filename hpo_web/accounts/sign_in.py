"""Password sign-in, rate-limited by username and by IP address."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils import timezone

from hpo_web.accounts.models import FailedSignIn

WINDOW_MINUTES = 10
MAX_FAILURES_PER_USERNAME = 10
MAX_FAILURES_PER_ADDRESS = 100


def _get_client_address(request: HttpRequest) -> str:
    # Only the last entry is set by the proxy. A client can forge the others.
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.BEHIND_PROXY else ""
    return (forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", ""))[:100]


class SignInForm(AuthenticationForm):
    """Django's authentication form, with a limit on recent failed attempts."""

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        assert self.request
        username, address = self.cleaned_data["username"].casefold()[:150], _get_client_address(self.request)
        failures = FailedSignIn.objects
        failures.filter(created__lt=timezone.now() - timedelta(minutes=WINDOW_MINUTES)).delete()
        # The attempt is recorded as a failure in advance, so that concurrent attempts count too.
        attempt = failures.create(username=username, address=address)
        if (
            failures.filter(username=username).count() > MAX_FAILURES_PER_USERNAME
            or failures.filter(address=address).count() > MAX_FAILURES_PER_ADDRESS
        ):
            attempt.delete()
            raise ValidationError(f"Too many wrong passwords. Try again in {WINDOW_MINUTES} minutes.")
        cleaned_data = super().clean()
        failures.filter(username=username).delete()
        return cleaned_data
