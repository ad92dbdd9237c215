"""The library's exceptions and shared stop reasons. Their messages are shown to users."""

from optimizer.number_format import format_count

SPACE_EXHAUSTED_MESSAGE = "Every configuration in the search space has been tried."


class InputError(ValueError):
    """An invalid argument, setting or file.

    Attributes:
        field: The name of the argument or setting that is invalid.
        message: The cause, as a sentence for the user. It is also the string form of the exception.
    """

    def __init__(self, field: str, message: str) -> None:
        super().__init__(field, message)
        self.field = field
        self.message = message

    def __str__(self) -> str:
        return self.message


class SpaceExhausted(Exception):
    """Raised when a search has no untried configuration left that satisfies the space's constraints."""


def format_budget_stop_reason(trial_budget: int) -> str:
    """Return the stop reason of a search or a study that has run all of its `trial_budget` trials."""
    return f"The budget of {format_count(trial_budget, 'trial')} is spent."
