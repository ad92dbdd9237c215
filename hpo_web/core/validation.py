"""Maps pydantic's validation errors to the input fields that caused them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from optimizer.errors import InputError

T = TypeVar("T")
_UNION_MEMBER_NAMES = {"float", "int", "str", "bool", "constrained-str", "constrained-int"}


def format_field_path(location: Sequence[str | int]) -> str:
    """Join an error's `location` with dots, without the type names of union members that pydantic adds."""
    parts = map(str, location)
    return ".".join(part for part in parts if part not in _UNION_MEMBER_NAMES and "[" not in part)


def validate_record(validate: Callable[[Any], T], data: Any, subject: str) -> T:
    """Return `validate(data)`, converting a pydantic error to an `InputError` that names `subject`."""
    try:
        return validate(data)
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = format_field_path(first_error["loc"])
        location = f" at {field_path}" if field_path else ""
        raise InputError("file", f"{subject} is not valid{location}: {first_error['msg']}.") from None


def to_input_errors(error: ValidationError, default_field: str = "") -> list[InputError]:
    """Convert each of the error's details to an `InputError` for its top-level field.

    Args:
        error: The error that a model's validation raised.
        default_field: The field to report where the input as a whole is invalid.
    """
    return [
        InputError(str(detail["loc"][0]) if detail["loc"] else default_field, f"{detail['msg']}.")
        for detail in error.errors()
    ]
