"""Parsing and formatting of search spaces as JSON or YAML.

A document is either the space alone, or `{"space": ..., "constraints": [...]}`.
"""

import json
import math
import re
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from optimizer import InputError
from optimizer.text_encoding import decode_text
from optimizer.versions import FORMAT_VERSIONS, check_format_version

MAX_CHARACTERS = 1_000_000


class _Loader(yaml.SafeLoader):
    """A safe loader that follows YAML 1.2: 1e-5 is a number, and no, on and off are strings."""

    yaml_implicit_resolvers = {
        first_character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(("null", "merge"))]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: Any) -> Any:
        if _measure_expanded_size(node, {}) > MAX_CHARACTERS:
            raise InputError(
                "space",
                f"The YAML aliases (*name) are circular, or expand past {MAX_CHARACTERS:,} characters.",
            )
        return super().construct_document(node)


def _measure_expanded_size(node: yaml.Node, sizes: dict[int, float]) -> float:
    """Estimate the characters in `node` after alias expansion, which can grow exponentially."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if id(node) not in sizes:
        sizes[id(node)] = math.inf  # A circular reference to this node reads this value.
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes[id(node)] = sum((_measure_expanded_size(child, sizes) for child in children), 1.0)
    return sizes[id(node)]


for _tag, _pattern in (
    ("bool", r"true|True|TRUE|false|False|FALSE"),
    ("int", r"[-+]?(0|[1-9][\d_]*)"),
    ("float", r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?"),
):
    _Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), list("tTfF+-.0123456789")
    )


class _Dumper(yaml.SafeDumper):
    """A dumper that quotes every string that `_Loader` or YAML 1.1 would parse as another type."""

    yaml_implicit_resolvers = {
        first_character: yaml.SafeDumper.yaml_implicit_resolvers.get(first_character, []) + resolvers
        for first_character, resolvers in _Loader.yaml_implicit_resolvers.items()
    }

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> Any:
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


def load_json_or_yaml(text: str) -> Any:
    """Parse `text` as JSON or, if that fails, as YAML.

    Raises:
        InputError: `text` is in neither format, or exceeds a limit on size or nesting.
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError("space", f"The text is longer than the limit of {MAX_CHARACTERS:,} characters.")
    try:
        with suppress(json.JSONDecodeError):
            return json.loads(text)
        return yaml.load(text, _Loader)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            "space", f"This is neither JSON nor YAML. On line {line}: {error.problem}."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError("space", "This is neither JSON nor YAML, or it is nested too deeply.") from None


def parse_space(text: str) -> tuple[dict[str, Any], list[Any]]:
    """Parse `text`, and return the space's JSON and its constraints without validating them.

    Raises:
        InputError: `text` is not a JSON or YAML mapping, or has an unsupported format version.
    """
    document = load_json_or_yaml(text)
    if not isinstance(document, dict):
        raise InputError("space", "A search space must map each hyperparameter's name to its definition.")
    # A dict under "format", or one with a "type" under "space", is a hyperparameter of that name.
    if not isinstance(version := document.get("format", {}), dict):
        check_format_version("space", version, "space")
        del document["format"]
    spec = document.get("space")
    is_wrapped = isinstance(spec, dict) and not isinstance(spec.get("type"), str)
    if is_wrapped and document.keys() <= {"space", "constraints"}:
        return document["space"], document.get("constraints") or []
    return document, []


def read_space_file(path: Path) -> tuple[dict[str, Any], list[Any]]:
    """Decode the file at `path`, and parse it as `parse_space` does."""
    return parse_space(decode_text(path.read_bytes(), "space"))


def format_json(spec: dict[str, Any], constraints: list[Any]) -> str:
    """Format `spec` and `constraints` as JSON, with one line for each hyperparameter and constraint."""

    def join_lines(items: list[str], indent: str) -> str:
        return ",\n".join(indent + item for item in items)

    def dumps(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    parameters = [f"{dumps(name)}: {dumps(parameter)}" for name, parameter in spec.items()]
    if not constraints:
        return f"{{\n{join_lines(parameters, '  ')}\n}}"
    constraint_lines = join_lines([dumps(constraint) for constraint in constraints], "    ")
    space_member = f'"space": {{\n{join_lines(parameters, "    ")}\n  }}'
    constraints_member = f'"constraints": [\n{constraint_lines}\n  ]'
    return f'{{\n  "format": {FORMAT_VERSIONS["space"]},\n  {space_member},\n  {constraints_member}\n}}'


def format_yaml(spec: dict[str, Any], constraints: list[Any]) -> str:
    """Format `spec` and `constraints` as YAML that `parse_space` reads back unchanged."""
    document = (
        {"format": FORMAT_VERSIONS["space"], "space": spec, "constraints": constraints}
        if constraints
        else spec
    )
    return yaml.dump(
        document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120
    )
