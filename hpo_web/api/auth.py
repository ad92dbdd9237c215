"""Bearer token authentication."""

from django.http import HttpRequest
from django.utils import timezone
from ninja.security import HttpBearer

from hpo_web.accounts.models import ApiToken, User, hash_secret
from hpo_web.core import sql

_SELECT_USER_BY_TOKEN = """
    SELECT account.*, token.last_used AS token_last_used
    FROM accounts_user account JOIN accounts_apitoken token ON token.user_id = account.id
    WHERE token.digest = %s AND account.is_active
"""


class TokenAuth(HttpBearer):
    """Authentication by the API token of an active user. It records the day of the token's last use."""

    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        token = token.strip()
        if user := sql.fetch_instance(User, _SELECT_USER_BY_TOKEN, [hash_secret(token)]):
            request.user = user
            if vars(user)["token_last_used"] != (today := timezone.now().date()):
                ApiToken.filter_by_secret(token).update(last_used=today)
        return user
