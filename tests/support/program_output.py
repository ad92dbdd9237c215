"""A helper that passes text through the agent's output reader."""

from dataclasses import dataclass

from hpo_web.agent.output import OutputReader
from hpo_web.agent.terminal import strip_control_sequences
from hpo_web.client.study import ObjectiveError


@dataclass
class Result:
    score: float | None
    error: str
    metrics: dict
    reports: list


def read_output(text, metric="loss", required_metrics=(), parameters=()):
    reader = OutputReader(metric, required_metrics, parameters)
    lines = [strip_control_sequences(line).rstrip() for line in text.splitlines()]
    reports = [report for line in lines if line and (report := reader.read_line(line))]
    try:
        return Result(reader.get_score(), "", reader.get_metrics(), reports)
    except ObjectiveError as error:
        return Result(None, str(error), reader.get_metrics(), reports)
