"""The API tokens page."""

import html

from django.test import Client

from hpo_web.accounts.models import ApiToken, User


def get_text(response):
    return html.unescape(response.content.decode())


def test_token_is_shown_once_stored_hashed_and_revocable_only_by_owner(owner_client):
    secret = owner_client.post("/accounts/tokens/", {"name": "laptop"}).context["secret"]
    token_client, token = Client(headers={"Authorization": f"Bearer {secret}"}), ApiToken.objects.get()
    assert secret not in str(vars(token))
    assert "Never" in get_text(owner_client.get("/accounts/tokens/"))
    assert token_client.get("/api/v1/studies").status_code == 200
    later_page = get_text(owner_client.get("/accounts/tokens/"))
    assert secret not in later_page
    assert "Never" not in later_page
    other_client = Client()
    other_client.force_login(User.objects.create(username="stranger"))
    assert other_client.post(f"/accounts/tokens/{token.pk}/revoke/").status_code == 404
    owner_client.post(f"/accounts/tokens/{token.pk}/revoke/")
    assert token_client.get("/api/v1/studies").status_code == 401
