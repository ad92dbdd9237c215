"""Matching of printed name-value pairs to the study's metrics."""

from dataclasses import dataclass
from enum import IntEnum

from hpo_web.agent.names import SplitLabel, is_resource_name, parse_name
from hpo_web.agent.pairs import NameValuePair

MAX_QUOTED_CHARACTERS = 200


class MatchPriority(IntEnum):
    """How directly a pair names a metric. A match replaces an earlier one of equal or lower priority."""

    INFERRED = 0  # a lone number, a progress bar, or the metric on a validation dataset
    GENERIC = 1  # printed as `value`
    NAMED = 2


@dataclass(frozen=True)
class MetricMatch:
    """A metric's value on one line, or the reason why the line does not determine it."""

    priority: MatchPriority
    value: float | None = None
    error: str = ""
    is_ambiguous: bool = False


class MetricMatcher:
    """A matcher for one objective or limited metric, which stores the current match."""

    def __init__(self, name: str, accepts_generic_name: bool = False) -> None:
        self.name = name
        self.match: MetricMatch | None = None
        self._parsed_name = parse_name(name)
        self._accepts_generic_name = accepts_generic_name
        self._ignores_labels = not accepts_generic_name and is_resource_name(name)

    def get_priority(self, pair: NameValuePair) -> MatchPriority | None:
        """Return how directly the pair names this metric, or None if it does not.

        A test or train score names it only if the metric's own name has the same label. The
        exception is an additional objective or limit on a resource, which is not a score:
        `test loss: 0.35 size=12` names `size`.
        """
        name, phrase = self._parsed_name, pair.phrase
        if pair.split in (SplitLabel.TEST, SplitLabel.TRAIN) and pair.split != name.split:
            return MatchPriority.INFERRED if self._ignores_labels and name.key in phrase.keys else None
        if name.key in phrase.keys:
            return MatchPriority.NAMED
        if self._accepts_generic_name and "value" in phrase.keys:
            return MatchPriority.GENERIC
        has_same_split = pair.split == name.split if name.split else phrase.has_dataset
        if has_same_split and name.base in phrase.bases and not name.has_dataset_index:
            return MatchPriority.INFERRED
        return None

    def is_measured_by(self, pair: NameValuePair) -> bool:
        """Return whether the pair is this metric on any split."""
        return not pair.phrase.bases.isdisjoint([self._parsed_name.base, "value"])

    def find_match(self, pairs: list[NameValuePair], line: str) -> MetricMatch | None:
        """Return this metric's match on a line, or None if none of the line's pairs names it."""
        priorities = [self.get_priority(pair) for pair in pairs]
        priority = max((priority for priority in priorities if priority is not None), default=None)
        if priority is None:
            return None
        candidates = [pair for pair, other in zip(pairs, priorities, strict=True) if other == priority]
        # "loss: 0.3 mean loss: 0.5" has two candidates, and one of them has no other word in its name.
        exact_candidates = [
            pair
            for pair in candidates
            if parse_name(pair.get_name(pair.phrase.text)).key == self._parsed_name.key
        ]
        candidates = exact_candidates or candidates
        choices = dict.fromkeys((pair.get_name(pair.phrase.text), repr(pair.value)) for pair in candidates)
        quoted_line = line[:MAX_QUOTED_CHARACTERS]
        if len(choices) > 1:
            names = list(dict.fromkeys(name for name, _ in choices))[:10]
            hint = "Name one as the metric" if len(names) > 1 else "Print them under different names"
            if len(names) > 1 and self._accepts_generic_name:
                hint = "Choose one with --metric"
            error = f"The metric {self.name} is ambiguous in: {quoted_line}\n{hint}: {', '.join(names)}."
            return MetricMatch(priority, error=error, is_ambiguous=True)
        if (value := candidates[0].value) is None:
            error = f"{self.name} is not a plain number, such as 0.31, in: {quoted_line}"
            return MetricMatch(priority, error=error)
        return MetricMatch(priority, value)

    def update_match(self, match: MetricMatch | None) -> bool:
        """Store `match` unless the current one has a higher priority, and return whether it was stored."""
        if match is None or (self.match and match.priority < self.match.priority):
            return False
        self.match = match
        return True
