"""One run of the user's program, as the objective of a trial."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpo_web.agent import command
from hpo_web.agent.output import OutputReader
from hpo_web.agent.terminal import split_progress_bar, strip_control_sequences
from hpo_web.client.study import ObjectiveError
from hpo_web.client.trial import Trial
from hpo_web.compute.process.process_group import GuardedProcess

POLL_SECONDS = 0.05
GRACE_PERIOD_SECONDS = 3.0  # between SIGTERM and SIGKILL
READ_SIZE_BYTES = 1024**2
MAX_LINE_BYTES = 10_000
MAX_LAST_LINE_CHARACTERS = 300
OVERWRITING_LINE_ENDINGS = (b"\r", b"\x1b[A\n")  # a terminal overwrites a line that ends in one of these


class AgentShutdown(BaseException):
    """The agent is shutting down, so the running trial must be returned to the study."""


@dataclass(frozen=True)
class ProgramObjective:
    """An objective that runs the user's program and reads the score from its output.

    Attributes:
        template: The program and its arguments, with placeholders.
        parameter_names: The names of all hyperparameters in the search space.
        metric: The name under which the program prints the first objective.
        required_metrics: The names of the additional objectives and the limited metrics.
        timeout_seconds: The time limit of one run, if any.
        echo: Whether to copy the program's output to standard error.
        shutdown_event: An event that terminates the program when it is set.
        gpu: The value of `CUDA_VISIBLE_DEVICES`, or `None` to inherit it.
    """

    template: Sequence[str]
    parameter_names: Sequence[str]
    metric: str
    required_metrics: Sequence[str]
    timeout_seconds: float | None
    echo: bool
    shutdown_event: threading.Event
    gpu: str | None = None

    def __call__(self, trial: Trial) -> float | None:
        """Run the program for `trial`, and return its score, or `None` if the trial was stopped.

        Raises:
            ObjectiveError: If the program fails, times out or prints no usable score.
            AgentShutdown: If `shutdown_event` is set during the run.
        """
        reader = OutputReader(self.metric, self.required_metrics, trial.params)
        with tempfile.TemporaryDirectory(prefix="hpo-web-trial-", ignore_cleanup_errors=True) as directory:
            params_file, trial_directory = Path(directory, "params.json"), Path(directory, "files")
            params_file.write_text(json.dumps(trial.params))
            trial_directory.mkdir()
            builtin_values = {
                "params_file": str(params_file),
                "trial_number": trial.number,
                "trial_dir": str(trial_directory),
            }
            try:
                exit_code, last_line = self._run_program(trial, builtin_values, reader)
            except ObjectiveError:
                _attach_files(trial, trial_directory)
                raise
            _attach_files(trial, trial_directory)
        trial.record(**reader.get_metrics())
        if trial.should_stop:
            return None
        if exit_code:
            raise ObjectiveError(_format_exit_error(exit_code, last_line))
        return reader.get_score()

    def _build_environment(self, trial: Trial, builtin_values: Mapping[str, Any]) -> dict[str, str]:
        environment = {
            name: value
            for name, value in os.environ.items()
            if name != "HPO_WEB_TOKEN" and not name.startswith("HPO_PARAM_")
        }
        for name, value in trial.params.items():
            environment[command.get_variable_name(name)] = command.format_value(value)
        environment |= {f"HPO_{name.upper()}": str(value) for name, value in builtin_values.items()}
        environment |= {"HPO_REPLICATE": str(trial.replicate), "PYTHONUNBUFFERED": "1"}
        if self.gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = self.gpu
        return environment

    def _run_program(
        self, trial: Trial, builtin_values: Mapping[str, Any], reader: OutputReader
    ) -> tuple[int, str]:
        """Run the program, feeding its output to `reader`. Return its exit code and last output line."""
        names = [*self.parameter_names, *trial.params]
        # A hyperparameter shadows the built-in placeholder of the same name, even while it is inactive.
        values = {name: value for name, value in builtin_values.items() if name not in names} | trial.params
        guarded_process = GuardedProcess(
            command.build_arguments(self.template, names, values),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._build_environment(trial, builtin_values),
        )
        process, last_line, last_step = guarded_process.process, "", -1
        deadline = time.monotonic() + (self.timeout_seconds or float("inf"))
        try:
            for lines in _read_line_batches(process):
                self._log_lines(trial, [text for text, is_overwritten in lines if not is_overwritten])
                for line, _ in lines:
                    last_line = split_progress_bar(line)[1].strip()[:MAX_LAST_LINE_CHARACTERS] or last_line
                    report = reader.read_line(line)
                    if report and report[0] >= last_step and not trial.should_stop:
                        last_step = report[0]
                        trial.report(*report)
                if self.shutdown_event.is_set():
                    raise AgentShutdown
                if trial.should_stop:
                    break
                if time.monotonic() > deadline and process.poll() is None:
                    raise ObjectiveError(
                        f"The program was terminated at its time limit of {self.timeout_seconds:g} s."
                    )
        finally:
            guarded_process.terminate(GRACE_PERIOD_SECONDS)
            assert process.stdout
            process.stdout.close()
        return process.returncode, last_line

    def _log_lines(self, trial: Trial, lines: list[str]) -> None:
        if lines:
            trial.log("\n".join(lines))
            if self.echo:
                sys.stderr.write("".join(f"[{trial.number}] {line}\n" for line in lines))


def _format_exit_error(exit_code: int, last_line: str) -> str:
    cause = (
        f"signal {-exit_code} ({signal.strsignal(-exit_code)})" if exit_code < 0 else f"exit code {exit_code}"
    )
    return f"The program ended with {cause}." + (f" Its last output was: {last_line}" if last_line else "")


def _read_line_batches(process: subprocess.Popen[bytes]) -> Iterator[list[tuple[str, bool]]]:
    """Yield batches of (line, is_overwritten) from the output of `process` until it exits.

    A batch may be empty. Subprocesses that outlive `process` are not waited for.
    """
    assert process.stdout
    pipe, partial_line, has_exited, is_pipe_closed = process.stdout.fileno(), b"", False, False
    while not has_exited:
        if is_pipe_closed:
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
        has_exited, chunk = process.poll() is not None, b""
        if not is_pipe_closed and select.select([pipe], [], [], 0 if has_exited else POLL_SECONDS)[0]:
            chunk = os.read(pipe, READ_SIZE_BYTES)
            is_pipe_closed = not chunk
        lines = (partial_line + chunk + b"\n" * has_exited).splitlines(keepends=True)
        partial_line = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        # Truncation preserves the last byte, because a trailing \r may be the start of \r\n.
        partial_line = partial_line[:MAX_LINE_BYTES] + partial_line[MAX_LINE_BYTES:][-1:]
        yield [
            (text, line.endswith(OVERWRITING_LINE_ENDINGS))
            for line in lines
            if (text := strip_control_sequences(line[:MAX_LINE_BYTES].decode(errors="replace")).rstrip())
        ]


def _attach_files(trial: Trial, directory: Path) -> None:
    for path in sorted(directory.rglob("*")):
        if path.is_file():
            trial.attach(path, "-".join(path.relative_to(directory).parts))
