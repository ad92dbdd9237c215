"""Trials and their states, as the search represents them."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from optimizer.space import Params, compute_configuration_key


class State(StrEnum):
    """The state of a trial.

    Attributes:
        RUNNING: The trial has been suggested and has no result yet.
        COMPLETE: It finished with a finite score.
        DISCARDED: It was stopped by early discarding (pruning).
        FAILED: It ended without a finite score.
        IGNORED: It was cancelled. The search does not learn from it or suggest its configuration again, and
            it does not count against the budget.
        EXCLUDED: It ran, and the user excluded it. It is treated like `IGNORED`, but counts against the
            budget.
    """

    RUNNING = "running"
    COMPLETE = "complete"
    DISCARDED = "discarded"
    FAILED = "failed"
    IGNORED = "ignored"
    EXCLUDED = "excluded"


@dataclass(frozen=True)
class Trial:
    """An immutable record of one evaluation of a configuration.

    Scores are in the objective's own direction and units. There is no field for a test score, so a test
    score cannot influence the search.

    Attributes:
        number: The trial's index in its search, starting at 0.
        params: The values of the active hyperparameters, by name.
        state: Whether the trial is running, or how it ended.
        values: One score per objective. A discarded trial has its last intermediate value, and a running or
            failed trial has none.
        violations: One value per outcome constraint. A constraint is met if its value is zero or below.
        curve: The intermediate values of the first objective, as `(step, value)` pairs in order of step.
        seconds: The duration of the trial, if known.
        noise: The standard error of the first score, if known.
        replicate: The number of earlier trials with the same configuration. A trial with a value above 0 is
            a deliberate repeat, and should use a different random seed.
        continues: The number of the discarded trial that this trial runs to completion, or None.
        memo: JSON state that the search method reads back in later suggestions. Store it with the trial.
        origin: An opaque identifier of the `Optimizer` that created the trial, or an empty string.
    """

    number: int
    params: Params
    state: State = State.RUNNING
    values: tuple[float, ...] = ()
    violations: tuple[float, ...] = ()
    curve: tuple[tuple[int, float], ...] = ()
    seconds: float | None = None
    noise: float | None = None
    replicate: int = 0
    continues: int | None = None
    memo: dict[str, Any] | None = None
    origin: str = field(default="", compare=False, repr=False)

    @property
    def value(self) -> float | None:
        """The score of the first objective, or None if the trial has no score."""
        return self.values[0] if self.values else None

    @property
    def is_feasible(self) -> bool:
        """Whether the trial meets every outcome constraint."""
        return all(violation <= 0 for violation in self.violations)

    @cached_property
    def key(self) -> str:
        """A hash of `params`, which is equal for all trials of one configuration."""
        return compute_configuration_key(self.params)
