"""The parser of request bodies, and the base class of response bodies."""

import json
from typing import Any

from django.http import HttpRequest
from ninja.parser import Parser
from pydantic import BaseModel, ConfigDict

MAX_JSON_DEPTH = 32
MAX_JSON_CONTAINERS = 2_000_000  # A parsed list or object takes about 30 times its size as text.


class ResponseBody(BaseModel):
    """A response schema whose fields are read from an object's attributes."""

    model_config = ConfigDict(from_attributes=True)


class BodyParseError(ValueError):
    """A request body that is not valid JSON or that exceeds a limit."""


def _exceeds_max_depth(value: Any) -> bool:
    level = [[value]]
    for _ in range(MAX_JSON_DEPTH + 1):
        items = (item for node in level for item in (node.values() if isinstance(node, dict) else node))
        level = [item for item in items if isinstance(item, dict | list)]  # type: ignore[misc]
    return bool(level)


class BoundedJsonParser(Parser):
    """A JSON parser with size and depth limits. It accepts NaN and Infinity, for diverged trials."""

    def parse_body(self, request: HttpRequest) -> Any:
        body = request.body
        if (bracket_count := body.count(b"[") + body.count(b"{")) > MAX_JSON_CONTAINERS:
            raise BodyParseError(
                f"The body exceeds the limit of {MAX_JSON_CONTAINERS:,} lists and objects, "
                f"nested up to {MAX_JSON_DEPTH} levels deep."
            )
        try:
            value = json.loads(body)
            if bracket_count <= MAX_JSON_DEPTH or not _exceeds_max_depth(value):
                return value
        except ValueError as error:
            raise BodyParseError(f"The body is not JSON: {error}.") from None
        except RecursionError:
            pass
        raise BodyParseError(f"The body is nested deeper than the limit of {MAX_JSON_DEPTH} levels.")
