"""Tests that session and CSRF middleware do not apply to the API."""

from django.test import Client

from hpo_web.accounts.models import ApiToken
from tests.support.studies import create_study


def test_api_uses_no_session_csrf_token_or_login(owner):
    study = create_study(owner, space={"x": {"type": "float", "low": 0, "high": 2}}, direction="minimize")
    client, path = Client(enforce_csrf_checks=True), f"/api/v1/studies/{study.pk}/ask"
    client.force_login(owner)
    headers = {"Authorization": f"Bearer {ApiToken.issue(owner, name='test')}"}

    without_token = client.post(path, {}, "application/json")
    with_token = client.post(path, {}, "application/json", headers=headers)

    assert (without_token.status_code, with_token.status_code) == (401, 200)
    for response in (without_token, with_token):
        assert not response.cookies
        assert not response.wsgi_request.session.accessed
