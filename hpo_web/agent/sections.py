"""Stateful parsing of output sections, in which a heading labels the lines below it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from hpo_web.agent.names import SplitLabel, parse_label, parse_name
from hpo_web.agent.pairs import NameValuePair, apply_split, parse_number, parse_pairs
from hpo_web.agent.phrases import MAX_PHRASE_CHARACTERS, is_heading_word, parse_phrase, split_words

_ALPHANUMERIC = re.compile(r"[^\W_]")
_DECIMAL = re.compile(r"\d\.\d")
_TABLE_HEADER = re.compile(r"\W*+(?:Test|Validate) metric\W++DataLoader \d")  # Lightning's
_STEP_PREFIX = re.compile(r"\W*+(?:step|epoch)(?:=|:? )\[?\d", re.IGNORECASE)
_CELL_BOUNDARY = re.compile(r"[│|]| {2}")


@dataclass
class _Section:
    split: SplitLabel
    is_table: bool
    is_indented: bool  # a train heading requires it, because "Training..." also announces a whole run
    names: set[str] = field(default_factory=set)

    def add_line(self, line: str, pairs: list[NameValuePair]) -> bool:
        """Add the line and return True, unless it ends the section."""
        is_indented = line[0].isspace() or line[0] in "│|"
        self.is_indented |= is_indented and not self.names
        names = {pair.phrase.name for pair in pairs}
        has_next_step = bool(self.names or self.split == SplitLabel.TRAIN) and bool(_STEP_PREFIX.match(line))
        if (self.is_indented and not is_indented) or has_next_step or not self.names.isdisjoint(names):
            return False
        self.names |= names
        return True


class SectionParser:
    """A line parser that applies the split label of a heading to the pairs in its section.

    A section begins at a heading such as `***** test metrics *****`. It ends at a line with no pair, at a
    dedent, at a line such as `Epoch 3 ...`, or where a name repeats.
    """

    def __init__(self, parameter_keys: Collection[str]) -> None:
        self._parameter_keys = parameter_keys
        self._section: _Section | None = None

    def parse_line(self, line: str) -> list[NameValuePair]:
        """Return the pairs of the next line, which keeps its indentation."""
        if not _ALPHANUMERIC.search(line):
            return []
        section = self._section
        pairs = _parse_table_row(line) if section and section.is_table else []
        pairs = pairs or parse_pairs(line.strip(), self._parameter_keys)
        if section and pairs and section.add_line(line, pairs):
            return apply_split(pairs, section.split)
        split = None if pairs else _parse_heading(line)
        self._section = (
            _Section(split, bool(_TABLE_HEADER.match(line)), split == SplitLabel.TRAIN) if split else None
        )
        return pairs

    def end_section(self) -> SplitLabel | None:
        """End the section, and return its split if no line has followed its heading."""
        section, self._section = self._section, None
        return section.split if section and not section.names else None


def _parse_heading(line: str) -> SplitLabel | None:
    """Return the split that `line` labels if it is a heading, or None.

    A heading has exactly one label. Either its other words are `HEADING_WORDS`, or the label is test and
    the line ends with a colon.
    """
    if len(line) > MAX_PHRASE_CHARACTERS or _DECIMAL.search(line):  # "test 0.35" is a result
        return None
    words = split_words(line)
    splits = {parse_label(word) for word in words} - {None}
    if len(splits) != 1:
        return None
    split = splits.pop()
    is_plain = all(parse_label(word) or is_heading_word(word) for word in words)
    return split if is_plain or (split == SplitLabel.TEST and line.rstrip().endswith(":")) else None


def _parse_table_row(line: str) -> list[NameValuePair]:
    """Parse a row of a Lightning table: a metric's name, and one value per data loader."""
    cells = [cell.strip() for cell in _CELL_BOUNDARY.split(line) if cell.strip()]
    pairs = []
    for index, cell in enumerate(cells[1:]):
        name = cells[0][:MAX_PHRASE_CHARACTERS] + (f"/dataloader_idx_{index}" if len(cells) > 2 else "")
        if (value := parse_number(cell)) is not None and (phrase := parse_phrase(name)):
            pairs.append(NameValuePair(phrase, value, value, parse_name(name).split))
    return pairs
