"""The embedded broker: Celery's queues in a SQLite file, for one machine without Redis."""

import json
import sqlite3
import threading
from queue import Empty
from typing import Any

from kombu.transport import virtual


class Channel(virtual.Channel):
    """A kombu channel that stores messages in a SQLite table."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        path = self.connection.client.transport_options["path"]
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        self._execute("PRAGMA synchronous=OFF")  # a lost wake-up is sent again
        self._execute("CREATE TABLE IF NOT EXISTS message (id INTEGER PRIMARY KEY, queue TEXT, body TEXT)")

    def _execute(self, statement: str, *values: str) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()

    def _put(self, queue: str, message: dict[str, Any], **kwargs: Any) -> None:
        self._execute("INSERT INTO message (queue, body) VALUES (?, ?)", queue, json.dumps(message))

    def _get(self, queue: str, timeout: float | None = None) -> dict[str, Any]:
        # Reading first keeps an idle worker from taking the write lock.
        while rows := self._execute(
            "SELECT id, body FROM message WHERE queue = ? ORDER BY id LIMIT 1", queue
        ):
            if self._delete("id = ? AND body = ?", *rows[0]):  # otherwise another worker has just consumed it
                return json.loads(rows[0][1])
        raise Empty

    def _delete(self, condition: str, *values: object) -> int:
        with self._lock:
            return self._database.execute(f"DELETE FROM message WHERE {condition}", values).rowcount

    def _size(self, queue: str) -> int:
        return self._execute("SELECT count(*) FROM message WHERE queue = ?", queue)[0][0]

    def _purge(self, queue: str) -> int:
        return self._delete("queue = ?", queue)

    def close(self) -> None:
        super().close()
        self._database.close()


class SqliteTransport(virtual.Transport):
    """A polling kombu transport. The transport option `path` names its database file."""

    Channel = Channel
    polling_interval = 0.04
    driver_type = driver_name = "sqlite"
    connection_errors: Any = (*virtual.Transport.connection_errors, sqlite3.Error)
