"""Extraction of the name-value pairs in one line of output, each with its split label."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from hpo_web.agent.names import SplitLabel, parse_label, parse_name
from hpo_web.agent.phrases import MAX_PHRASE_CHARACTERS, Phrase, parse_phrase

NUMBER_PATTERN = r"[-+]?(?:(?:\d++(?:\.\d*+)?+|\.\d++)(?:e[-+]?\d++)?+|(?:nan|inf(?:inity)?+)(?!\w))"
BOOSTING_ROUND_PATTERN = re.compile(r"(?<!\S)\[(\d{1,15})\]\s")

_ASSIGNMENT = re.compile(
    r"""(?!(?:(?<=\.\d)|(?<=\.\d\d)):0?\.\d{1,3}[\])]?['"]? ?[=:])"""  # the colon of mAP@0.5:0.95
    rf"""[=:]\s{{0,40}}(?:[\w.]{{1,20}}\(|['"])?(?P<number>{NUMBER_PATTERN})"""
    rf"(?: ?/ ?(?P<denominator>{NUMBER_PATTERN}))?(?=(?P<invalid_suffix>[,.:]\d|\w)?)",
    re.IGNORECASE,
)
_SPLIT_FIELD = re.compile(
    r"""\b(?:split|phase|stage|mode|set|subset|dataset|partition)['"]?[=:] ?['"]?"""
    r"(\w{1,20})(?![\w=:]|[./-]\w| \w{1,40} ?:)",
    re.IGNORECASE,
)
_TRAILING_LABEL = re.compile(
    r"%? *+(?:\(([\w ]{1,30})\)|\[([\w ]{1,30})\] *+$|on (?:the )?(\w{1,20}))", re.IGNORECASE
)
# "Training time: 3, loss: 0.5" does not label the loss.
_NON_SCORE_NAMES = frozenset(
    {"time", "runtime", "seconds", "duration", "size", "rows", "samples", "examples"}
)


@dataclass(frozen=True)
class NameValuePair:
    """A printed number, with the phrase that names it and its split label."""

    phrase: Phrase
    value: float | None  # None where the number is malformed, as in `0,5`
    first_number: float  # the 3 of `3/10`
    split: SplitLabel | None

    def get_name(self, text: str | None = None) -> str:
        """Return the phrase's name, or `text`, with the label that its context gave it."""
        text = text or self.phrase.name
        return text if self.split in (None, parse_name(text).split) else f"{self.split} {text}"


def parse_number(text: str) -> float | None:
    """Return the number that the text consists of, or None."""
    return float(text) if re.fullmatch(NUMBER_PATTERN, text, re.IGNORECASE) else None


def parse_pairs(line: str, parameter_keys: Collection[str] = ()) -> list[NameValuePair]:
    """Parse a JSON object, or else every `NAME=NUMBER` and `NAME: NUMBER`, in time linear in the line.

    Args:
        line: The line, without control sequences or surrounding whitespace.
        parameter_keys: The `MetricName.key` of each hyperparameter, which may be printed among the scores.

    Returns:
        The pairs, in the order of the line.
    """
    pairs = None
    if line.startswith("{"):
        with suppress(ValueError, RecursionError, OverflowError):
            pairs = list(_parse_json_object(json.loads(line)))
    if pairs is None:
        pairs = list(_parse_text(line.replace("\N{MINUS SIGN}", "-"), parameter_keys))
    field_splits = {parse_label(word) for word in _SPLIT_FIELD.findall(line)} - {None}
    return apply_split(pairs, field_splits.pop()) if len(field_splits) == 1 else pairs


def apply_split(pairs: list[NameValuePair], split: SplitLabel | None) -> list[NameValuePair]:
    """Label pairs with the split of their line or section."""
    return [replace(pair, split=_merge_splits(pair.split, split)) for pair in pairs] if split else pairs


def _merge_splits(pair_split: SplitLabel | None, heading_split: SplitLabel | None) -> SplitLabel | None:
    """Under a test heading `eval_loss` is a test score, but under a train heading it keeps its label."""
    if heading_split == SplitLabel.TEST and pair_split != SplitLabel.TRAIN:
        return heading_split
    return pair_split or heading_split


def _parse_json_object(record: dict[str, Any], prefix: str = "") -> Iterator[NameValuePair]:
    for key, value in record.items():
        name = f"{prefix}{key}"[:MAX_PHRASE_CHARACTERS]
        if isinstance(value, dict):
            yield from _parse_json_object(value, f"{name}_")
            continue
        number = parse_number(value) if isinstance(value, str) else value
        is_number = isinstance(number, int | float) and not isinstance(number, bool)
        if number is not None and is_number and (phrase := parse_phrase(name)):
            phrase = replace(phrase, name=name, keys=frozenset([parse_name(name).key]))
            yield NameValuePair(phrase, float(number), float(number), parse_name(name).split)


class _LabelScope:
    """The scope of a label that is a separate word, which also applies to the following pairs.

    In "Test loss: 0.3, accuracy: 0.9" both are test scores. The scope ends at the next such label, or
    where a name repeats.
    """

    def __init__(self, parameter_keys: Collection[str]) -> None:
        self._parameter_keys = parameter_keys
        self._split: SplitLabel | None = None
        self._is_heading = False
        self._bases: set[str] = set()

    def resolve_split(self, phrase: Phrase) -> SplitLabel | None:
        """Return the split of the line's next phrase."""
        base = parse_name(phrase.name).base
        if phrase.prefix_split or phrase.has_dataset or base in self._bases:
            self._split, self._is_heading, self._bases = phrase.prefix_split, phrase.is_heading, set()
        self._bases.add(base)
        if self._is_heading:
            return _merge_splits(phrase.name_split, self._split)
        if not phrase.prefix_split:
            return phrase.name_split or (None if base == "value" else self._split)
        if (
            phrase.has_dataset
            or base in self._parameter_keys
            or (base in _NON_SCORE_NAMES and self._split == "train")
        ):
            self._split = None
        return _merge_splits(phrase.name_split, phrase.prefix_split)


def _parse_text(line: str, parameter_keys: Collection[str]) -> Iterator[NameValuePair]:
    is_boosting_round = bool(BOOSTING_ROUND_PATTERN.search(line))
    scope, position = _LabelScope(parameter_keys), 0
    for match in _ASSIGNMENT.finditer(line):
        text = line[max(position, match.start() - MAX_PHRASE_CHARACTERS) : match.start()]
        position = match.end()
        if not (phrase := parse_phrase(text, is_boosting_round)):
            continue
        split = scope.resolve_split(phrase)
        trailing_label = None if split else _TRAILING_LABEL.match(line, position)
        if trailing_label and (split := parse_label(trailing_label[trailing_label.lastindex or 0])):
            position = trailing_label.end()
        yield NameValuePair(phrase, _parse_value(match), float(match["number"]), split)


def _parse_value(match: re.Match[str]) -> float | None:
    """Return the matched number, the quotient of a fraction such as 437/500, or None if it is malformed."""
    number, denominator = match["number"], match["denominator"]
    if match["invalid_suffix"]:
        return None
    if denominator is None:
        return float(number)
    is_fraction = number.isdecimal() and denominator.isdecimal() and float(denominator) > 0
    return float(number) / float(denominator) if is_fraction else None
