"""Links that sign a user in without a password."""

from datetime import timedelta

from django.urls import resolve, reverse
from django.utils import timezone

from hpo_web.accounts.models import SignInLink, User

LINK_LIFETIME = timedelta(days=1)


def issue_link(user: User, *, single_use: bool) -> str:
    """Create a sign-in link for `user` and return its URL path. A `single_use` link works only once."""
    SignInLink.objects.filter(expires__lt=timezone.now()).delete()
    secret = SignInLink.issue(user, expires=timezone.now() + LINK_LIFETIME, single_use=single_use)
    return reverse("sign-in-link", args=[secret])


def revoke_link(path: str) -> None:
    """Delete the sign-in link whose URL `path` was returned by `issue_link`."""
    SignInLink.filter_by_secret(resolve(path).kwargs["secret"]).delete()


def redeem_link(secret: str) -> User | None:
    """Return the user whose link has `secret`, or None if it is unknown, expired or already used."""
    link = SignInLink.filter_by_secret(secret).filter(expires__gt=timezone.now()).first()
    if link is None or (link.single_use and not link.delete()[0]):
        return None
    return link.user
