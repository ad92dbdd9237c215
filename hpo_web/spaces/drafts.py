"""Drafts, which represent a search space in the visual editor.

A draft consists of lists, and each value in it is a token: the text of an input element. The editor
never receives the space's own JSON, because JavaScript would turn 1.0 into 1 and reorder keys such
as "2". Each class converts from and to that JSON with `from_spec` and `to_spec`.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, Field

from optimizer.space.parsing import MAX_CONSTRAINTS, MAX_PARAMETERS

_DECIMAL_PATTERN = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def parse_token(token: str) -> Any:
    """Parse `token` as a number, a boolean, null or a quoted string, or else return it stripped."""
    token = token.strip()
    with suppress(ValueError, RecursionError):
        if not token.startswith(("[", "{")):
            return json.loads(token)
    if _DECIMAL_PATTERN.fullmatch(token):
        return float(token) if set(token) & set(".eE") or len(token) > 100 else int(token)
    return {"True": True, "False": False}.get(token, token)


def format_token(value: Any) -> str:
    """Format `value` for `parse_token`. A string is quoted only if it would be parsed as something else."""
    is_plain_string = (
        isinstance(value, str) and value.isprintable() and "," not in value and parse_token(value) == value
    )
    return value if is_plain_string and value else json.dumps(value, ensure_ascii=False)


def _parse_nonblank_tokens(**tokens: str) -> dict[str, Any]:
    return {name: parse_token(token) for name, token in tokens.items() if token.strip()}


def _format_tokens(spec: dict[str, Any], *names: str) -> dict[str, str]:
    return {name: format_token(spec[name]) for name in names if spec.get(name) is not None}


def _build_unique_dict(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values_by_name: dict[str, Any] = {}
    for name, value in pairs:
        if name in values_by_name:
            raise ValueError(f"{name} is named twice")
        values_by_name[name] = value
    return values_by_name


class ClauseDraft(BaseModel):
    """A condition that a hyperparameter is in `values` or, if that is None, between `min` and `max`."""

    parameter: str
    values: list[str] | None = None
    min: str = ""
    max: str = ""

    @classmethod
    def from_spec(cls, name: str, spec: Any) -> "ClauseDraft":
        """Create the draft of the condition `spec` on the hyperparameter `name`."""
        if isinstance(spec, dict):
            return cls(parameter=name, values=None, **_format_tokens(spec, "min", "max"))
        return cls(parameter=name, values=[format_token(value) for value in spec])

    def to_spec(self) -> Any:
        """Return the condition as a list of values, or as a dict of bounds."""
        if self.values is None:
            return _parse_nonblank_tokens(min=self.min, max=self.max)
        return list(map(parse_token, self.values))


def _create_clause_drafts(when: dict[str, Any] | None) -> list[ClauseDraft]:
    return [ClauseDraft.from_spec(name, clause) for name, clause in sorted((when or {}).items())]


def _build_when_spec(clauses: list[ClauseDraft]) -> dict[str, Any]:
    return _build_unique_dict((clause.parameter, clause.to_spec()) for clause in clauses)


class ParameterDraft(BaseModel):
    """A hyperparameter. Its `type` decides whether the bounds or the `choices` apply."""

    name: str
    type: Literal["float", "int", "categorical", "ordinal"]
    low: str = ""
    high: str = ""
    log: bool = False
    step: str = ""
    choices: list[str] = []
    default: str = ""
    when: list[ClauseDraft] = []

    @classmethod
    def from_spec(cls, name: str, spec: dict[str, Any]) -> "ParameterDraft":
        """Create the draft of the hyperparameter `name` from its valid `spec`."""
        fields: dict[str, Any] = _format_tokens(spec, "low", "high", "step")
        return cls(
            name=name,
            type=spec["type"],
            log=spec.get("log", False),
            choices=[format_token(choice) for choice in spec.get("choices", ())],
            default=format_token(spec["default"]) if "default" in spec else "",
            when=_create_clause_drafts(spec.get("when")),
            **fields,
        )

    def to_spec(self) -> dict[str, Any]:
        """Return the hyperparameter's JSON. Raise ValueError for a blank bound or a repeated parent."""
        spec: dict[str, Any] = {"type": self.type}
        if self.type in ("float", "int"):
            if not (self.low.strip() and self.high.strip()):
                raise ValueError("enter its lower and upper bounds")
            spec |= _parse_nonblank_tokens(low=self.low, high=self.high, step=self.step) | (
                {"log": True} if self.log else {}
            )
        else:
            spec["choices"] = list(map(parse_token, self.choices))
        return (
            spec
            | _parse_nonblank_tokens(default=self.default)
            | ({"when": _build_when_spec(self.when)} if self.when else {})
        )


class TermDraft(BaseModel):
    """A hyperparameter in a constraint, with its coefficient in a sum or its exponent in a product."""

    parameter: str
    weight: str = "1"


class ConstraintDraft(BaseModel):
    """A forbidden combination (`when`), or bounds on a sum or a product of `terms`."""

    kind: Literal["forbid", "sum", "product"]
    when: list[ClauseDraft] = []
    terms: list[TermDraft] = []
    min: str = ""
    max: str = ""

    @classmethod
    def from_spec(cls, spec: dict[str, Any]) -> "ConstraintDraft":
        """Create the draft of a constraint from its valid `spec`."""
        if "forbid" in spec:
            return cls(kind="forbid", when=_create_clause_drafts(spec["forbid"]))
        kind: Any = "sum" if "sum" in spec else "product"
        terms = [
            TermDraft(parameter=name, weight=format_token(weight))
            for name, weight in sorted(spec[kind].items())
        ]
        return cls(kind=kind, when=[], terms=terms, **_format_tokens(spec, "min", "max"))

    def to_spec(self) -> dict[str, Any]:
        """Return the constraint's JSON. Raise ValueError if it is empty or repeats a name."""
        if not (self.when if self.kind == "forbid" else self.terms):
            raise ValueError("the constraint needs at least one hyperparameter")
        if self.kind == "forbid":
            return {"forbid": _build_when_spec(self.when)}
        weights = _build_unique_dict((term.parameter, parse_token(term.weight)) for term in self.terms)
        return {self.kind: weights} | _parse_nonblank_tokens(min=self.min, max=self.max)


class SpaceDraft(BaseModel):
    """A search space with its constraints."""

    parameters: list[ParameterDraft] = Field([], max_length=MAX_PARAMETERS)
    constraints: list[ConstraintDraft] = Field([], max_length=MAX_CONSTRAINTS)


def create_draft(spec: dict[str, Any], constraints: list[Any]) -> SpaceDraft:
    """Create the draft of a validated `spec` and its `constraints`. Equivalent spaces have equal drafts."""
    return SpaceDraft(
        parameters=[ParameterDraft.from_spec(name, parameter) for name, parameter in spec.items()],
        constraints=[ConstraintDraft.from_spec(constraint) for constraint in constraints],
    )


def describe_parameter(spec: dict[str, Any]) -> str:
    """Summarize a hyperparameter's `spec`, such as "int 1 to 8, log scale, when model is mlp"."""
    draft = ParameterDraft.from_spec("", spec)
    values = f"{{{', '.join(draft.choices)}}}" if draft.choices else f"{draft.low} to {draft.high}"
    parts = [
        f"{draft.type} {values}",
        "log scale" * draft.log,
        draft.step and f"step {draft.step}",
        draft.default and f"default {draft.default}",
    ]
    for clause in draft.when:
        bounds = filter(
            None, (clause.min and f"at least {clause.min}", clause.max and f"at most {clause.max}")
        )
        parts.append(f"when {clause.parameter} is {' or '.join(clause.values or ()) or ' and '.join(bounds)}")
    return ", ".join(filter(None, parts))
