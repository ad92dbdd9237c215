"""The agent's main loop, which runs trials in parallel slots until the study ends or a signal arrives."""

import itertools
import signal
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from hpo_web.agent import command
from hpo_web.agent.output import AmbiguousOutputError
from hpo_web.agent.program import GRACE_PERIOD_SECONDS, AgentShutdown, ProgramObjective
from hpo_web.client.errors import ClientError
from hpo_web.client.study import ObjectiveError, Study
from hpo_web.client.trial import Trial

SHUTDOWN_TIMEOUT_SECONDS = GRACE_PERIOD_SECONDS + 5


@dataclass(frozen=True)
class AgentOptions:
    """The arguments of `hpo-web agent`.

    Attributes:
        template: The program and its arguments, with placeholders.
        parallel: The number of slots. The default is one per GPU, or else 1.
        gpus: The device ids that are assigned to the slots in round-robin order.
        trials: The maximum number of trials that this agent runs.
        seconds: The timeout of each trial. The default is the study's `trial_seconds`.
        metric: The name under which the program prints its score. The default is the study's metric.
        echo: Whether to copy the program's output to standard error.
        progress: Whether to print progress to standard error.
    """

    template: Sequence[str]
    parallel: int | None = None
    gpus: Sequence[str] = ()
    trials: int | None = None
    seconds: float | None = None
    metric: str | None = None
    echo: bool = False
    progress: bool = True


class Agent:
    """A runner of a study's trials, with one thread per slot."""

    def __init__(self, study: Study, options: AgentOptions) -> None:
        info = study.info()
        command.validate_template(options.template, info["space"])
        self._study = study
        self._options = options
        self._shutdown_event = threading.Event()
        self._program = ProgramObjective(
            options.template,
            list(info["space"]),
            options.metric or info["metric"],
            [*(objective["name"] for objective in info["objectives"][1:]), *info["limits"]],
            options.seconds or info["trial_seconds"],
            options.echo,
            self._shutdown_event,
        )
        self._printer = study.start_progress(options.progress)
        self._trial_budget = itertools.count() if options.trials is None else iter(range(options.trials))
        self._trials_by_slot: dict[int, Trial] = {}
        self._errors: list[Exception] = []
        self._received_signal: signal.Signals | None = None

    def run_until_stopped(self) -> signal.Signals | None:
        """Run trials until the study ends or the agent's trial budget is spent.

        Returns:
            The signal that interrupted the agent, or `None`.

        Raises:
            ClientError: If a request fails, the program's output is ambiguous, or the command omits a
                hyperparameter that was added to the search space.
        """
        if omitted_names := command.find_omitted_parameters(
            self._program.template, self._program.parameter_names
        ):
            variables = ", ".join(map(command.get_variable_name, omitted_names))
            self._printer.print_message(
                f"The command omits {', '.join(omitted_names)}. The program must read {variables}."
            )
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, self._handle_signal)
        slot_count = self._options.parallel or len(self._options.gpus) or 1
        slots = [
            threading.Thread(target=self._run_slot, args=[index], daemon=True) for index in range(slot_count)
        ]
        for slot in slots:
            slot.start()
        for slot in slots:
            while slot.is_alive() and not self._received_signal:
                slot.join(0.1)
        if self._received_signal:
            self._wait_for_release(slots)
            return self._received_signal
        if self._errors:
            raise self._errors[0]
        self._study.print_summary(self._printer)
        return None

    def _handle_signal(self, signal_number: int, frame: object) -> None:
        self._received_signal = self._received_signal or signal.Signals(signal_number)
        self._shutdown_event.set()

    def _wait_for_release(self, slots: Sequence[threading.Thread]) -> None:
        """Wait until the slots have released their running trials. An idle slot is not waited for."""
        self._printer.print_message("Stopping. Unfinished trials are returned to the study.")
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        for slot_index, trial in list(self._trials_by_slot.items()):
            if trial.state == "running":
                slots[slot_index].join(max(0, deadline - time.monotonic()))

    def _run_slot(self, slot_index: int) -> None:
        """Run trials in one slot. After an error in any slot, the others finish their trials and exit."""
        budget = itertools.takewhile(
            lambda _: not (self._shutdown_event.is_set() or self._errors), self._trial_budget
        )
        try:
            self._study.run_trials(partial(self._evaluate_trial, slot_index), budget, self._printer)
        except AgentShutdown:
            pass
        except Exception as error:
            self._errors.append(error)

    def _evaluate_trial(self, slot_index: int, trial: Trial) -> float | None:
        self._trials_by_slot[slot_index] = trial
        if self._shutdown_event.is_set():
            raise AgentShutdown
        if error := self._check_new_parameters(trial):
            self._errors.append(error)
            raise AgentShutdown
        gpus = self._options.gpus
        program = replace(self._program, gpu=gpus[slot_index % len(gpus)] if gpus else None)
        try:
            return program(trial)
        except AmbiguousOutputError as output_error:
            # Unless a trial has completed, every later trial would fail in the same way.
            if "complete" not in self._study.final_trial_states:
                self._errors.append(ClientError(f"Trial {trial.number} failed. {output_error}"))
            raise

    def _check_new_parameters(self, trial: Trial) -> ClientError | None:
        """Return an error if the command omits a hyperparameter that was added since the agent started.

        Raises:
            ObjectiveError: If that hyperparameter has since been removed, so that no command can pass it.
        """
        new_names = [name for name in trial.params if name not in self._program.parameter_names]
        if not new_names:
            return None
        omitted_names = command.find_omitted_parameters(
            self._program.template, [*self._program.parameter_names, *new_names]
        )
        if not (omitted_names := [name for name in omitted_names if name in new_names]):
            return None
        names = ", ".join(omitted_names)
        if self._study.info()["space"].keys().isdisjoint(omitted_names):
            raise ObjectiveError(
                f"The command does not pass {names}, which is no longer in the search space."
            )
        return ClientError(
            f"The search space gained {names} while this agent ran, and the command does not pass it. "
            f"Trial {trial.number} was not run. Restart the agent with "
            f"{' and '.join(f'{{{name}}}' for name in omitted_names)} in the command, or with a program "
            f"that reads {' and '.join(map(command.get_variable_name, omitted_names))}."
        )
