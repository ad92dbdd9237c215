"""Tests of password changes, and of the rate limit on failed sign-ins."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from hpo_web.accounts.models import FailedSignIn, User
from hpo_web.accounts.sign_in import MAX_FAILURES_PER_ADDRESS, MAX_FAILURES_PER_USERNAME

PASSWORD = "a long new password"


@pytest.fixture
def user(db):
    return User.objects.create_user("member", password=PASSWORD)


def can_sign_in(username, password=PASSWORD, **options):
    response = Client().post("/accounts/sign-in/", {"username": username, "password": password}, **options)
    return response.status_code == 302


def test_password_change_requires_old_password_and_ends_other_sessions(user):
    browsers = current_browser, _ = Client(), Client()
    for browser in browsers:
        browser.force_login(user)
    fields = {"new_password1": "another long one", "new_password2": "another long one"}
    assert current_browser.post("/accounts/", fields | {"old_password": "wrong"}).context["form"].errors
    current_browser.post("/accounts/", fields | {"old_password": PASSWORD})
    assert [browser.get("/projects/").status_code for browser in browsers] == [200, 302]
    assert can_sign_in(user.username, "another long one")


def test_failed_sign_ins_are_limited_by_username_and_by_address(user):
    for _ in range(MAX_FAILURES_PER_USERNAME):
        assert not can_sign_in(user.username.upper(), "guess")
    assert not can_sign_in(user.username)
    FailedSignIn.objects.update(created=timezone.now() - timedelta(hours=1))
    assert can_sign_in(user.username)

    FailedSignIn.objects.bulk_create(
        FailedSignIn(username=str(index), address="127.0.0.1") for index in range(MAX_FAILURES_PER_ADDRESS)
    )
    assert not can_sign_in(user.username, headers={"X-Forwarded-For": "127.0.0.2"})
    assert can_sign_in(user.username, REMOTE_ADDR="127.0.0.2")
