"""Parsing of the text before a number: the metric that it names, and the split that it labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from hpo_web.agent.names import FILLER_WORDS, SplitLabel, parse_label, parse_name

MAX_PHRASE_CHARACTERS = 200
MAX_NAME_WORDS = 6

# Words that may stand between a label and a name, as in "Train set: Average loss".
HEADING_WORDS = FILLER_WORDS | {
    *("result", "results", "metric", "metrics", "score", "scores", "performance", "phase", "evaluating"),
    *("average", "avg", "mean", "final", "epoch", "step", "batch", "iter", "iteration", "dataloader"),
}
_COMPLETION_WORDS = frozenset({"after", "done", "finished", "completed", "of"})  # "after training: loss"
_WORD = re.compile(r"""[^\s,;:=|{}()\[\]'"]+(?:'s\b|[(\[][^()\[\]]{1,30}[)\]])?""")
_POSSESSIVE_SUFFIXES = ("'s", "\u2019s")
_WORD_SEPARATOR = re.compile(r"[\])]? +[(\[]?")


@dataclass(frozen=True)
class Phrase:
    """The words before a number. Any suffix of them may be the name: "Final loss" also names `loss`.

    Attributes:
        text: All words that may be part of the name.
        name: The last word, with the label that precedes it.
        keys: The `MetricName.key` of each suffix that is a complete name.
        bases: The `MetricName.base` of each suffix.
        name_split: The label within the last word, as in `test_loss`.
        prefix_split: The label that is a separate word, as in `test loss`.
        is_heading: Whether punctuation separates that label from the name, as in `Test results: loss`.
        has_dataset: Whether the form is LightGBM's `DATASET's METRIC` or XGBoost's `DATASET-METRIC`.
    """

    text: str
    name: str
    keys: frozenset[str]
    bases: frozenset[str]
    name_split: SplitLabel | None
    prefix_split: SplitLabel | None
    is_heading: bool
    has_dataset: bool


@lru_cache(maxsize=4_096)
def parse_phrase(text: str, is_boosting_round: bool = False) -> Phrase | None:
    """Parse the text between the previous number and this one.

    Args:
        text: The text, without the `=` or `:` that ends it.
        is_boosting_round: Whether the line has a round number, so that `x-rmse` names a dataset `x`.

    Returns:
        The phrase, or None if the text does not end in a word.
    """
    text = text.rstrip(" \t'\"")
    matches = list(_WORD.finditer(text))
    if not matches or text[matches[-1].end() :].strip(")]"):
        return None
    words = [match[0] for match in matches]
    # is_adjacent[i] says whether no punctuation separates words[i] from the word before it.
    is_adjacent = [False] + [
        bool(_WORD_SEPARATOR.fullmatch(text, previous.end(), match.start()))
        for previous, match in pairwise(matches)
    ]
    starts = range(max(0, len(words) - MAX_NAME_WORDS), len(words))
    suffixes = {start: parse_name(" ".join(words[start:])) for start in starts}
    is_qualified = {
        start: is_adjacent[start] and _is_qualifier(words[start - 1], words[start]) for start in starts
    }

    first_index = last_index = len(words) - 1
    while first_index > starts[0] and is_adjacent[first_index] and words[first_index - 1][0].isalpha():
        first_index -= 1
    dataset_metrics = _get_dataset_metrics(words[last_index], is_boosting_round)
    label_index = _find_label_index(words[:last_index])
    return Phrase(
        text=text[matches[first_index].start() :],
        name=" ".join(words[last_index - is_qualified[last_index] :]),
        keys=frozenset(suffixes[start].key for start in starts if not is_qualified[start]),
        bases=frozenset([*(name.base for name in suffixes.values()), *dataset_metrics]),
        name_split=suffixes[last_index].split,
        prefix_split=None if label_index is None else parse_name(words[label_index]).split,
        is_heading=label_index is not None and not all(is_adjacent[label_index + 1 :]),
        has_dataset=bool(dataset_metrics)
        or any(word.endswith(_POSSESSIVE_SUFFIXES) for word in words[first_index:]),
    )


def _is_qualifier(word: str, next_word: str) -> bool:
    """Return whether `word` changes the meaning of the name after it: "val loss" is not `loss`."""
    if word.lower() == "best":
        return not parse_label(next_word)
    return word.endswith(_POSSESSIVE_SUFFIXES) or bool(parse_label(word))


def _get_dataset_metrics(word: str, is_boosting_round: bool) -> list[str]:
    """Return the keys of METRIC for each way to parse the word as DATASET-METRIC."""
    return [
        parse_name(word[index + 1 :]).key
        for index, character in enumerate(word)
        if character == "-" and (is_boosting_round or parse_label(word[:index]))
    ]


def _find_label_index(words: Sequence[str]) -> int | None:
    """Return the index of the last word that labels what follows the words, if there is one.

    "Test" labels it from any distance. The other labels also occur in prose, as in "Training is
    complete", so only `HEADING_WORDS` and numbers may follow them.
    """
    is_near = True
    for index in reversed(range(len(words))):
        word = words[index].lower()
        if word.endswith(_POSSESSIVE_SUFFIXES) and parse_name(word).split:
            return index
        if split := parse_label(word):
            is_prose = word == "training" and index > 0 and words[index - 1].lower() in _COMPLETION_WORDS
            if (is_near and not is_prose) or (split == SplitLabel.TEST and word != "testing"):
                return index
        is_near &= is_heading_word(word)
    return None


def parse_description(text: str) -> SplitLabel | None:
    """Return the split that `text`, a progress bar's description such as `Testing DataLoader 0`, labels."""
    words = split_words(text[:MAX_PHRASE_CHARACTERS])
    return None if (index := _find_label_index(words)) is None else parse_name(words[index]).split


def is_heading_word(word: str) -> bool:
    """Return whether the word is one of `HEADING_WORDS`, a number or punctuation."""
    return word.lower().strip(".") in HEADING_WORDS or not any(character.isalpha() for character in word)


def split_words(text: str) -> list[str]:
    """Split text at whitespace and at the punctuation that cannot be part of a name."""
    return _WORD.findall(text)
