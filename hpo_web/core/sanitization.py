"""Sanitizes values for storage, so that SQLite and PostgreSQL return the same data."""

import math
from collections.abc import Mapping
from typing import Any

from optimizer.space.parameters import to_python_scalar


def sanitize_json(value: Any) -> Any:
    """Return `value` as plain JSON data, recursively.

    NaN and infinities become None, tuples become lists, and NumPy scalars become Python scalars. NUL
    characters and lone surrogates are replaced.
    """
    if value is None:
        return None
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, str):
        return _sanitize_text(value)
    if isinstance(value, (list, tuple)):
        return [sanitize_json(item) for item in value]
    if isinstance(value, Mapping):
        return {_sanitize_text(str(key)): sanitize_json(item) for key, item in value.items()}
    return value if type(scalar := to_python_scalar(value)) is type(value) else sanitize_json(scalar)


def _sanitize_text(value: str) -> str:
    return value.replace("\0", "\ufffd").encode(errors="replace").decode()
