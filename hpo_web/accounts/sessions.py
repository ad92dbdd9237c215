"""The session backend."""

from django.contrib.sessions.backends import db


class SessionStore(db.SessionStore):
    """Database sessions that delete expired rows at each new session, so that no cron job is needed."""

    def create(self) -> None:
        self.clear_expired()
        super().create()
