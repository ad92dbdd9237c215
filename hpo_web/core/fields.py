"""A fast JSON model field that returns the same numbers on SQLite and PostgreSQL."""

import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

import orjson
from django.db import models

_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19  # orjson may round an integer with this many digits


def _parse_integer(digits: str) -> int | float:
    was_float = abs(int(digits)) >= 2**63 and Decimal(repr(float(digits))) == Decimal(digits)
    return float(digits) if was_float else int(digits)


class JSONField(models.JSONField):
    """A JSON field that uses orjson, and restores large floats.

    PostgreSQL writes 1e23 without an exponent, which would be read as an integer too large for NumPy and
    orjson.
    """

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        if connection.vendor == "sqlite" and isinstance(value, dict | list):
            with suppress(TypeError):  # for example an integer beyond 64 bits
                return orjson.dumps(value).decode()
        return super().get_db_prep_save(value, connection)

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        if not isinstance(value, str):
            return value
        try:
            if _LONG_NUMBER not in value.encode().translate(_DIGITS_TO_ZEROS):
                return orjson.loads(value)
            return json.loads(value, parse_int=_parse_integer if connection.vendor == "postgresql" else None)
        except ValueError:  # for example the unquoted string that SQLite returns for a key lookup
            return super().from_db_value(value, expression, connection)
