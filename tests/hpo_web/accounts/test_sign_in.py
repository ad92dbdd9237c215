"""Tests of sign-in links, sessions and the default security settings."""

import stat
from datetime import timedelta

import pytest
from django.conf import settings
from django.contrib.sessions.models import Session
from django.utils import timezone

from hpo_web.accounts.models import ApiToken, SignInLink
from hpo_web.accounts.sign_in_links import issue_link, revoke_link


def can_sign_in_with_link(client, link):
    client.logout()
    return client.get(link, follow=True).request["PATH_INFO"] == "/"


@pytest.mark.parametrize(
    "path", ["/", "/datasets/", "/datasets/new/", "/studies/1/", "/studies/1/trials.csv"]
)
def test_pages_require_sign_in(client, db, path):
    assert client.get(path).url.startswith("/accounts/sign-in/")


def test_api_requires_token_and_ignores_session(owner_client, api):
    assert owner_client.get("/api/v1/studies/1").status_code == 401
    assert owner_client.get("/api/v1/studies/1", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert api.get("/api/v1/studies/1").status_code == 404


def test_health_check_does_not_require_sign_in(client, db):
    assert client.get("/healthz").json() == {"status": "ok"}


def test_sign_in_link_works_until_used_revoked_or_expired(client, owner):
    single_use, reusable, expired = (issue_link(owner, single_use=flag) for flag in (True, False, False))
    outcomes = [can_sign_in_with_link(client, link) for link in (single_use, single_use, reusable, reusable)]
    assert outcomes == [True, False, True, True]
    revoke_link(reusable)
    assert not can_sign_in_with_link(client, reusable)
    SignInLink.objects.update(expires=timezone.now() - timedelta(seconds=1))
    assert not can_sign_in_with_link(client, expired)


def test_default_settings_are_secure(client, owner):
    token = ApiToken.issue(owner, name="test")
    assert token not in str(list(ApiToken.objects.values()))
    assert not owner.has_usable_password()
    assert len(settings.SECRET_KEY) >= 50
    for name in ("secret-key", "broker.sqlite3"):
        assert stat.S_IMODE((settings.DATA_DIR / name).stat().st_mode) == 0o600
    assert client.get("/accounts/sign-in/", headers={"Host": "rebound.example"}).status_code == 400
    assert "default-src 'self'" in client.get("/accounts/sign-in/").headers["Content-Security-Policy"]


def test_new_session_deletes_expired_sessions(client, owner):
    for key, days in (("old", -1), ("valid", 1)):
        Session.objects.create(session_key=key, expire_date=timezone.now() + timedelta(days=days))
    assert can_sign_in_with_link(client, issue_link(owner, single_use=True))
    assert set(Session.objects.values_list("pk", flat=True)) == {"valid", client.session.session_key}
