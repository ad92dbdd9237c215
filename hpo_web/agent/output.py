"""Extraction of a trial's score, metrics and intermediate values from its program's output."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from hpo_web.agent.metrics import MAX_QUOTED_CHARACTERS, MatchPriority, MetricMatch, MetricMatcher
from hpo_web.agent.names import SplitLabel, parse_name, to_snake_case
from hpo_web.agent.pairs import BOOSTING_ROUND_PATTERN, NameValuePair, apply_split, parse_number, parse_pairs
from hpo_web.agent.phrases import parse_description
from hpo_web.agent.sections import SectionParser
from hpo_web.agent.terminal import is_mid_epoch, split_progress_bar
from hpo_web.client.study import ObjectiveError

STEP_NAMES = ("step", "epoch")  # in order of precedence
MAX_STEP = 1e15
MAX_METRICS = 100
MAX_LISTED_NAMES = 20

_STEP = re.compile(r"\b(step|epoch)\s++\[?\s*+(\d{1,15})\b(?!\.\d)", re.IGNORECASE)
_EPOCH_HEADER = re.compile(r"\W*+epoch\W++(\d{1,15})(?: ?(?:/|of) ?\d++)?\W*+", re.IGNORECASE)
_SPLIT_FIELDS = {SplitLabel.TEST: "test_value", SplitLabel.TRAIN: "train_value"}


class AmbiguousOutputError(ObjectiveError):
    """Several numbers on one line could be the value of a metric."""


class OutputReader:
    """A line-by-line parser for the output of one run.

    Args:
        metric: The name of the first objective.
        required_metrics: The names of the additional objectives and of the limited metrics.
        parameters: The names of the hyperparameters, which are not metrics if the program prints them.
    """

    def __init__(
        self, metric: str, required_metrics: Sequence[str] = (), parameters: Collection[str] = ()
    ) -> None:
        self._objective = MetricMatcher(metric, accepts_generic_name=True)
        self._required_metrics = [MetricMatcher(name) for name in required_metrics]
        self._parameter_keys = {parse_name(name).key for name in parameters}
        self._sections = SectionParser(self._parameter_keys)
        self._other_values: dict[str, float] = {}
        self._split_values: dict[str, float] = {}
        self._printed_names: dict[str, None] = {}
        self._labeled_lines: dict[str, str] = {}  # by required metric, where it had a test or train label
        self._header_epoch: int | None = None  # from a line such as "Epoch 2/3", until its score follows

    def read_line(self, line: str) -> tuple[int, float] | None:
        """Read the next line, and return (step, score) if it reports an intermediate value."""
        bar, line = split_progress_bar(line)
        if bar:
            self._read_progress_bar(bar)
        text = line.strip()
        if (number := parse_number(text)) is not None:
            self._read_unlabeled_number(number)
            return None
        if header := _EPOCH_HEADER.fullmatch(text):
            self._header_epoch = int(header[1])
        if not (pairs := self._sections.parse_line(line)):
            return None
        self._record_names(pairs)
        objective_match = self._objective.find_match(pairs, text)
        is_current = self._objective.update_match(objective_match)
        self._read_other_metrics(pairs, text, has_objective=objective_match is not None)
        if not (objective_match and is_current) or objective_match.value is None:
            return None
        step = self._find_step(pairs, text)
        return None if step is None else (step, objective_match.value)

    def get_score(self) -> float:
        """Return the first objective's value.

        Raises:
            AmbiguousOutputError: If the line that determines a metric has several candidates for it.
            ObjectiveError: If the score is missing, a metric's number is malformed, or an additional
                objective or limit was printed only with a test or train label.
        """
        for metric in (self._objective, *self._required_metrics):
            if metric.match and metric.match.error:
                error_class = AmbiguousOutputError if metric.match.is_ambiguous else ObjectiveError
                raise error_class(metric.match.error)
            if not metric.match and (line := self._labeled_lines.get(metric.name)):
                raise ObjectiveError(
                    f"{metric.name} was printed only as a test or train score, which the search must not "
                    f"use: {line}\nIf it is not one, print it before the label or on another line."
                )
        if self._objective.match and self._objective.match.value is not None:
            return self._objective.match.value
        message = f"The program printed no {self._objective.name}=NUMBER."
        if names := list(self._printed_names):
            base = parse_name(self._objective.name).base
            names.sort(key=lambda name: base not in parse_name(name).key)
            message += f" It printed {', '.join(names[:MAX_LISTED_NAMES])}: choose one with --metric."
        if self._split_values:
            message += " A test or train score is the objective only if the metric has that label too."
        raise ObjectiveError(message)

    def get_metrics(self) -> dict[str, float]:
        """Return all other values by name, including `test_value` and `train_value`."""
        required_values = {
            metric.name: metric.match.value
            for metric in self._required_metrics
            if metric.match and metric.match.value is not None
        }
        return self._other_values | self._split_values | required_values

    def _read_progress_bar(self, bar: str) -> None:
        """Read a bar's score at the lowest priority, since it is rounded and may be redrawn at exit."""
        description = bar.partition(":")[0]
        pairs = apply_split(parse_pairs(bar, self._parameter_keys), parse_description(description))
        self._record_names(pairs)
        objective_match = self._objective.find_match(pairs, bar)
        if objective_match and objective_match.value is not None:
            self._objective.update_match(replace(objective_match, priority=MatchPriority.INFERRED))

    def _read_unlabeled_number(self, number: float) -> None:
        if self._sections.end_section() == SplitLabel.TEST:
            self._split_values["test_value"] = number
        else:
            self._objective.update_match(MetricMatch(MatchPriority.INFERRED, number))

    def _record_names(self, pairs: list[NameValuePair]) -> None:
        for pair in pairs:
            if len(self._printed_names) < MAX_METRICS and self._is_metric(pair):
                self._printed_names[pair.get_name()] = None

    def _is_metric(self, pair: NameValuePair) -> bool:
        name = parse_name(pair.phrase.name)
        is_named = any(character.isalpha() for character in name.key)
        return is_named and name.base not in STEP_NAMES and name.key not in self._parameter_keys

    def _read_other_metrics(self, pairs: list[NameValuePair], line: str, has_objective: bool) -> None:
        """Read all metrics but the objective. Undeclared ones are stored only from lines with results."""
        has_results = has_objective or line.startswith("{")
        for metric in self._required_metrics:
            has_results |= metric.update_match(metric.find_match(pairs, line))
            if not metric.match and any(parse_name(metric.name).key in pair.phrase.keys for pair in pairs):
                self._labeled_lines[metric.name] = line[:MAX_QUOTED_CHARACTERS]
        other_values = {}
        for pair in pairs:
            if pair.value is None or self._objective.get_priority(pair) is not None:
                continue
            if pair.split in _SPLIT_FIELDS and self._objective.is_measured_by(pair):
                self._split_values[_SPLIT_FIELDS[pair.split]] = pair.value
                has_results = True
            elif self._is_metric(pair) and not self._is_required(pair):
                other_values[to_snake_case(pair.get_name())] = pair.value
        for name, value in other_values.items() if has_results else ():
            if name in self._other_values or len(self._other_values) < MAX_METRICS:
                self._other_values[name] = value

    def _is_required(self, pair: NameValuePair) -> bool:
        return any(metric.get_priority(pair) is not None for metric in self._required_metrics)

    def _find_step(self, pairs: list[NameValuePair], line: str) -> int | None:
        """Return the step of a line that holds the score, and consume the epoch of a preceding header."""
        steps = {name.lower(): float(digits) for name, digits in _STEP.findall(line)}
        for pair in pairs:
            if self._objective.get_priority(pair) is None:
                steps |= dict.fromkeys(pair.phrase.keys.intersection(STEP_NAMES), pair.first_number)
        if steps:
            self._header_epoch = None
            step = next(steps[name] for name in STEP_NAMES if name in steps)
            return int(step) if 0 <= step <= MAX_STEP and step.is_integer() else None
        if any(pair.phrase.has_dataset for pair in pairs) and (match := BOOSTING_ROUND_PATTERN.search(line)):
            return int(match[1])
        if is_mid_epoch(line):
            return None
        epoch, self._header_epoch = self._header_epoch, None
        return epoch
