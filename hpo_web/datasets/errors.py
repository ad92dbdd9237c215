"""The error for an ambiguity in a table that matters only once the target column is chosen."""

import json
from typing import Any

from optimizer import InputError
from optimizer.tables.schema import Notice


class AmbiguousTargetError(InputError):
    """The target has values that may or may not be missing-value markers.

    Attributes:
        notice: The question. Its two `fixes` treat the values as missing and keep them, in that
            order.
        dataset_id: The dataset to read again with one of the fixes.
        answers: Each fix as a label and its reading options in JSON.
    """

    def __init__(self, notice: Notice, dataset_id: int, field: str = "target") -> None:
        super().__init__(field, notice.message)
        self.notice = notice
        self.dataset_id = dataset_id
        self.answers = [(label, json.dumps(fields, ensure_ascii=False)) for label, fields in notice.fixes]

    def format_api_message(self) -> str:
        """Return the question, followed by the API request for each answer."""
        bodies = " or ".join(answer for _, answer in self.answers)
        return f"{self.message} To answer, POST /datasets/{self.dataset_id}/read with {bodies}."

    def find_superseded_notices(self, notices: list[dict[str, Any]]) -> list[int]:
        """Return the indices of the dataset's `notices` about the same values as this question."""
        (_, missing_fix), (_, keep_fix) = self.notice.fixes
        [(target, missing_values)] = missing_fix["missing"].items()
        # Each fix also repeats earlier answers, which the intersection removes.
        markers = set(missing_values) & set(keep_fix["keep_values"][target])
        return [
            index
            for index, notice in enumerate(notices)
            for _, fields in notice["fixes"]
            if markers.intersection(fields.get("missing", {}).get(target, ()))
        ]


def parse_reading_overrides(answer: str) -> dict[str, Any]:
    """Parse the reading options in `answer`, which is one of `AmbiguousTargetError.answers`.

    Raises:
        InputError: `answer` is not a JSON object.
    """
    try:
        return dict(json.loads(answer))
    except (ValueError, TypeError, RecursionError):
        raise InputError("answer", "The answer must be a JSON object of reading options.") from None
