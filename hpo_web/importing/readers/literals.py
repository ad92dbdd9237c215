"""Parsing of Python literals. Unlike the table reader, it distinguishes 1, 1.0 and True."""

import ast
import re
from typing import Any

from optimizer.space.parameters import is_number

MAX_PARAMS_LENGTH = 100_000  # characters in one cell of scikit-learn's `params` column

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
# Comma-terminated cells, each empty or a number as Python prints it.
_PLAIN_NUMBERS = re.compile(r"(?:(?:-?(?:0|[1-9]\d{0,17})(?:\.0|\.\d++(?<!0))?(?:e[-+]\d\d)?)?,)*+", re.ASCII)
_KEYWORDS = {"true": True, "false": False, "None": None}
_NUMPY_TYPES = ("float", "int", "uint", "str")  # prefixes, as in np.float64(0.5)


def parse_number(text: str, decimal: str | None = ".") -> int | float | None:
    """Parse `text` as a finite number with the `decimal` mark, or return None."""
    digits = text.replace(",", ".") if decimal == "," else text
    if not (_NUMBER.fullmatch(digits) and is_number(number := float(digits))):
        return None
    return int(digits) if digits.lstrip("+-").isdecimal() else number


def parse_literal(text: str, decimal: str | None = ".") -> Any:
    """Parse `text` as a number, a Boolean or None, or else return it unchanged.

    `decimal` is the decimal separator, as for `parse_number`.
    """
    if (number := parse_number(text, decimal)) is not None:
        return number
    return _KEYWORDS.get(text if text == "None" else text.lower(), text)


def cast_whole_floats(values: list[Any]) -> list[Any]:
    """Cast the floats among `values` to int if all of them are integral."""
    floats = (value for value in values if isinstance(value, float))
    if all(value.is_integer() and abs(value) < 1e15 for value in floats):
        return [int(value) if isinstance(value, float) else value for value in values]
    return values


def is_plain_number_column(texts: list[str]) -> bool:
    """Return whether each of `texts` is empty or a number as Python prints it."""
    joined = ",".join(texts) + ","
    return joined.count(",") == len(texts) and bool(_PLAIN_NUMBERS.fullmatch(joined))


def parse_params_cell(text: str) -> dict[str, Any] | None:
    """Parse, without evaluating, the dict that scikit-learn printed. An object becomes its source text.

    Returns None if the cell is not a valid dict expression, as with `{'f': <function f at 0x1>}`.
    """
    try:
        node = ast.parse(text.strip(), mode="eval").body if len(text) <= MAX_PARAMS_LENGTH else None
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            return {str(_parse_node(key)): _parse_node(value) for key, value in pairs if key}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    return None


def _parse_node(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value) if value is None or isinstance(value, str | bool) or is_number(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(value)) if is_number(value):
            return -value
        case ast.Attribute(ast.Name("np"), "True_" | "False_" as name):
            return name == "True_"
        case ast.Call(ast.Attribute(ast.Name("np"), name), [argument], []) if name.startswith(_NUMPY_TYPES):
            return _parse_node(argument)
    return ast.unparse(node)
