"""The exceptions that the client raises."""


class ClientError(Exception):
    """The base class of the client's errors. Their messages are written for users."""


class Unreachable(ClientError):
    """The server could not be reached, or did not respond before the timeout."""


class Refused(ClientError):
    """The server returned an error response.

    Attributes:
        status: The HTTP status code, or 0 if the server closed the connection without a response.
        field: The name of the invalid input, or `None` if the error is not about one input.
        reason: The machine-readable cause of a 409 response, such as `paused` or `full`.
    """

    def __init__(self, message: str, status: int = 0, field: str | None = None, reason: str = "") -> None:
        super().__init__(message)
        self.status, self.field, self.reason = status, field, reason


class Finished(Refused):
    """The study has ended, so `Study.ask` has no more trials to return."""
