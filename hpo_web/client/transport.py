"""The HTTP transport, with keep-alive connections and retries while the server is unavailable."""

import http.client
import json
import logging
import os
import random
import secrets
import shutil
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

from hpo_web.client.errors import ClientError, Finished, Refused, Unreachable

CONNECT_TIMEOUT_SECONDS = 10
READ_TIMEOUT_SECONDS = 600
MAX_BACKOFF_SECONDS = 2.0
MAX_ERROR_ATTEMPTS = 3  # for errors that are unlikely to be transient, such as a 500 response
LARGE_BODY_BYTES = 1024**2
CHUNK_BYTES = 1024**2
UNAVAILABLE_STATUS_CODES = (502, 503, 504)
_FILE_NAME_ESCAPES = str.maketrans({'"': r"\"", "\\": "_", "\r": " ", "\n": " "})

logger = logging.getLogger("hpo_web.client")


def generate_backoff_delays() -> Iterator[float]:
    """Yield retry delays in seconds, with exponential backoff and jitter to desynchronize workers."""
    seconds = 0.02
    while True:
        yield seconds * random.SystemRandom().uniform(0.5, 1)
        seconds = min(2 * seconds, MAX_BACKOFF_SECONDS)


def _to_serializable(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy and PyTorch
        return value.tolist()
    raise TypeError(f"{value!r} cannot be sent, since it is not a number, a string, a list or a dict.")


class MultipartBody:
    """A multipart request body that streams a file in chunks, and reopens it for each attempt."""

    def __init__(self, path: Path, file_name: str, **fields: Any) -> None:
        """Encode `fields` as JSON parts, which precede the file at `path`."""
        boundary, escaped_name = secrets.token_hex(16), file_name.translate(_FILE_NAME_ESCAPES)
        self._path, self._size = path, path.stat().st_size
        path.open("rb").close()  # fail now, so that a file error is not retried as a network error
        part_prefix = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = "".join(
            f'{part_prefix}"{field}"\r\n\r\n{json.dumps(value, default=_to_serializable)}\r\n'
            for field, value in fields.items()
        )
        head += f'{part_prefix}"file"; filename="{escaped_name}"\r\n\r\n'
        self._head, self._tail = head.encode(errors="replace"), f"\r\n--{boundary}--\r\n".encode()
        self.headers = {
            "Content-Type": f"multipart/form-data; boundary={boundary}",
            "Content-Length": str(len(self._head) + self._size + len(self._tail)),
        }

    def __iter__(self) -> Iterator[bytes]:
        yield self._head
        remaining_bytes = self._size
        try:
            with self._path.open("rb") as file:
                while chunk := file.read(min(remaining_bytes, CHUNK_BYTES)):
                    remaining_bytes -= len(chunk)
                    yield chunk
        except OSError as error:
            raise ClientError(f"{self._path} cannot be read: {error}") from None
        if remaining_bytes:
            raise ClientError(f"{self._path} shrank while it was being sent.")
        yield self._tail


class HttpTransport:
    """A thread-safe client for the JSON API of one server.

    Attributes:
        url: The server's base URL, without a trailing slash.
        retry_timeout: The default number of seconds for which a request is retried.
    """

    def __init__(self, url: str, token: str, retry_timeout: float) -> None:
        self.url, self.retry_timeout = url.rstrip("/"), retry_timeout
        self._url_parts = urlsplit(self.url)
        if self._url_parts.scheme not in ("http", "https") or not self._url_parts.hostname:
            raise ClientError(f"{url!r} is not a server URL. Use the form http://127.0.0.1:8000.")
        if not (token.isascii() and token.isprintable()):
            raise ClientError("The token contains invalid characters. Copy it again.")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._thread_local = threading.local()

    def _get_connection(self, reconnect: bool) -> http.client.HTTPConnection:
        """Return this thread's connection. One inherited through a fork is left to the parent process."""
        owner_pid, connection = getattr(self._thread_local, "cached_connection", (None, None))
        if reconnect or connection is None or connection.sock is None or owner_pid != os.getpid():
            is_https = self._url_parts.scheme == "https"
            connection_class = http.client.HTTPSConnection if is_https else http.client.HTTPConnection
            try:
                connection = connection_class(self._url_parts.netloc, timeout=CONNECT_TIMEOUT_SECONDS)
                connection.connect()
            except (ssl.SSLCertVerificationError, http.client.InvalidURL) as error:
                raise ClientError(f"{self.url} cannot be used: {error}") from None
            connection.sock.settimeout(READ_TIMEOUT_SECONDS)
            self._thread_local.cached_connection = os.getpid(), connection
        return connection

    def _send_request(
        self, method: str, path: str, body: Any, output: IO[bytes] | None, reconnect: bool
    ) -> tuple[int, bytes]:
        headers = self._headers | body.headers if isinstance(body, MultipartBody) else self._headers
        connection = self._get_connection(reconnect)
        try:
            with suppress(ConnectionError):  # an error response may arrive before the whole body is sent
                connection.request(method, f"{self._url_parts.path}/api/v1{path}", body, headers)
            response = connection.getresponse()
            if output and response.status == 200:
                shutil.copyfileobj(response, output)
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
            return response.status, response.read()
        except BaseException:
            connection.close()
            raise

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        retry_timeout: float | None = None,
        idempotent: bool = True,
        output: IO[bytes] | None = None,
    ) -> Any:
        """Send a request, and retry it while the server is unavailable.

        Args:
            method: The HTTP method.
            path: The path and query string below `/api/v1`.
            body: A `MultipartBody`, a value to encode as JSON, or `None`.
            retry_timeout: The number of seconds to retry for, or `None` for the transport's default.
            idempotent: Whether the request is safe to repeat. Otherwise it is sent only once.
            output: A file to stream the response body to. Such a request is sent only once.

        Returns:
            The decoded JSON response, or `None` if it is empty or was written to `output`.

        Raises:
            Refused: If the server returns an error response.
            Unreachable: If the server is still unavailable when the timeout expires.
        """
        if not isinstance(body, MultipartBody | None):
            body = json.dumps(body, default=_to_serializable).encode()
        deadline = time.monotonic() + (self.retry_timeout if retry_timeout is None else retry_timeout)
        idempotent = idempotent and output is None
        is_large = isinstance(body, MultipartBody) or len(body or b"") > LARGE_BODY_BYTES
        delays, attempt_count, error_count = generate_backoff_delays(), 0, 0
        while True:
            attempt_count += 1
            try:
                status, content = self._send_request(
                    method, path, body, output, reconnect=is_large or not idempotent
                )
                return self._parse_response(status, content)
            except Refused as error:
                error_count += error.status == 500
                is_transient = error.status in (500, *UNAVAILABLE_STATUS_CODES) and not error.reason
                if not (is_transient and idempotent and error_count < MAX_ERROR_ATTEMPTS):
                    raise
                cause = f"error {error.status}"
            except (OSError, http.client.HTTPException) as error:
                cause = getattr(error, "strerror", None) or str(error)
                error_count += is_large and isinstance(error, BrokenPipeError | ConnectionResetError)
                if error_count == MAX_ERROR_ATTEMPTS:
                    raise Refused(
                        f"{self.url} repeatedly closed the connection during a large request. "
                        "The request may exceed a size limit."
                    ) from None
            # Always retry once, because the server may only have closed an idle keep-alive connection.
            if not idempotent or (attempt_count > 1 and time.monotonic() >= deadline):
                raise Unreachable(f"The server at {self.url} is not responding ({cause}).")
            if attempt_count == 2:
                logger.warning("The server at %s is not responding (%s). Retrying.", self.url, cause)
            time.sleep(next(delays))

    def _parse_response(self, status: int, content: bytes) -> Any:
        try:
            payload: Any = json.loads(content) if content else None
            if 200 <= status < 300:
                return payload
            field, reason = payload["detail"][0]["field"], payload.get("reason", "")
            message = " ".join(": ".join(filter(None, detail.values())) for detail in payload["detail"])
        except (ValueError, LookupError, TypeError):
            hint = "See the server's log." if status == 500 else "Is this the URL of an hpo-web server?"
            raise Refused(f"{self.url} returned status {status}. {hint}", status) from None
        raise (Finished if reason == "finished" else Refused)(message, status, field, reason)
