"""Normalization of metric names, and detection of their train, validation or test label."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache


class SplitLabel(StrEnum):
    """The data split of a score, in order of precedence for names with two labels (`eval_test_loss`)."""

    TEST = "test"
    TRAIN = "train"
    VALIDATION = "validation"


# Words that may accompany a label without changing its meaning, as in "on the test set".
FILLER_WORDS = frozenset({"on", "the", "set", "data", "dataset", "split"})

# The last token of a name that measures a resource, which does not depend on the split.
_RESOURCE_TOKEN = re.compile(
    r"size|params|parameters|weights|complexity|depth|trees|nodes|leaves|features|latency|time|runtime"
    r"|duration|speed|throughput|fps|memory|mem|ram|vram|[kmgt]?(?:flops|macs)|bytes|[kmg]i?b|[mun]?s|secs?"
    r"|seconds|minutes|hours|p\d\d"
)
# A label may be spelled as a variable is: dtest, testset, valid2.
_LABEL = re.compile(
    r"[dxy]?(?:(?P<test>test|testing|tst)|(?P<train>train|training|trn)"
    r"|(?P<validation>val|valid|validate|validation|eval|evaluation|dev|holdout))(?:set|data)?\d*"
)
_TOKEN_BOUNDARY = re.compile(r"""['\u2019]s\b|[\s_/()\[\]{},;:=|'"-]+|\.(?!\d)|(?<=[a-z])(?=[A-Z])""")


@dataclass(frozen=True)
class MetricName:
    """A normalized name. `Valid_1's L2` has the key `valid1l2`, the base `l2` and a dataset index."""

    key: str  # equal for spellings that differ only in case and punctuation
    base: str  # the key without the label
    split: SplitLabel | None
    has_dataset_index: bool


def _tokenize_name(text: str) -> list[str]:
    """Split a name into lowercase tokens, at punctuation and at camel-case boundaries."""
    return [token.lower() for token in _TOKEN_BOUNDARY.split(text) if token]


@lru_cache(maxsize=4_096)
def parse_name(text: str) -> MetricName:
    """Parse `text` as the name of a metric, as a program prints it or as a study defines it."""
    tokens = _tokenize_name(text)
    labels = [match.lastgroup if (match := _LABEL.fullmatch(token)) else None for token in tokens]
    split = next((split for split in SplitLabel if split in labels), None)
    base_tokens, has_dataset_index = [], False
    for token, label, previous_label in zip(tokens, labels, [None, *labels], strict=False):
        if previous_label and token.isdecimal():
            has_dataset_index = True
        elif not label and not (split and token in FILLER_WORDS):
            base_tokens.append(token)
    return MetricName("".join(tokens), "".join(base_tokens), split, has_dataset_index)


def is_resource_name(text: str) -> bool:
    """Return whether `text` is the name of a size or a time, such as `model_size` or `latency_ms`."""
    return any(_RESOURCE_TOKEN.fullmatch(token) for token in _tokenize_name(text)[-1:])


def parse_label(word: str) -> SplitLabel | None:
    """Return the split that a word names, if it is a label alone, such as `test` or `valid_set`."""
    name = parse_name(word)
    return None if name.base not in ("", "results", "metrics", "scores") else name.split


def to_snake_case(text: str) -> str:
    """Return the name under which the metric `text` is stored if the study does not define it."""
    return re.sub(r"(?:['\u2019]s\b|[\s/_-])+", "_", text.strip()).lower()[:200]
