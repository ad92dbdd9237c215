"""The `Optimizer` class, which is the library's ask-and-tell interface."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from optimizer import results
from optimizer.blas_threads import limit_blas_threads
from optimizer.catalog.entries import CatalogOption
from optimizer.catalog.methods import METHODS
from optimizer.catalog.rules import DISCARDING_RULES
from optimizer.catalog.transfer import TRANSFER_STRATEGIES
from optimizer.directions import DIRECTIONS
from optimizer.discarding.base import DiscardingContext, DiscardingRule, should_discard_trial
from optimizer.errors import InputError, SpaceExhausted
from optimizer.history import History
from optimizer.results import Score
from optimizer.samplers.base import Sampler, SuggestionRequest
from optimizer.selection import pareto
from optimizer.selection.recommendation import recommend_trial
from optimizer.space import Params, Space
from optimizer.space.parameters import to_python_scalar
from optimizer.stopping.rules import StopRules
from optimizer.stopping.termination import RerunPolicy, TerminationPolicy
from optimizer.transfer.past_study import (
    DatasetFeatures,
    PastStudy,
    build_past_study,
    get_transfer_trial_limit,
    validate_features,
    validate_past_studies,
)
from optimizer.trials import State, Trial

if TYPE_CHECKING:
    from optimizer.transfer.sampler import TransferSampler

NON_ADAPTIVE_METHODS = ("grid", "random", "sobol")  # they ignore all results, including past studies


class Optimizer:
    """A hyperparameter search that suggests configurations and learns from their results.

    Call `optimize` to run a whole search, or write the loop with `ask`, `report` and `tell`. To keep the
    trials in your own storage, use `record`, `propose`, `should_discard` and `stop_reason` instead. Every
    argument except `space` is optional and can be plain JSON.

    Args:
        space: The search space.
        method: The search method: `auto`, `gp`, `turbo`, `forest`, `tpe`, `bnn`, `cmaes`, `evolution`,
            `sobol`, `grid` or `random`.
        direction: `"minimize"` or `"maximize"`, or a list with one direction per objective.
        budget: The number of trials, including discarded and failed ones. None sets no limit.
        seed: A non-negative integer that makes the suggestions reproducible. None picks a random seed,
            which is then available as the attribute `seed`.
        options: The options of `method`, by name.
        first: Configurations to run before any others. They are never discarded. If past studies are used,
            these configurations get only the even-numbered trials.
        max_steps: The number of steps, such as epochs, in a complete trial. Setting it enables early
            discarding (pruning) for a search with one objective.
        discarding: The early discarding rule: `auto` (the default), `median`, `halving`, `hyperband`,
            `extrapolation`, `top-k` or `none`.
        discarding_options: The options of the `discarding` rule, by name.
        stop: Stop conditions, with the keys `target` (a score to reach), `patience` (a number of
            consecutive trials without improvement) and `noise` (True to stop at the noise level).
        reruns: True to end by rerunning the three best configurations twice each, or a mapping with the
            keys `finalists` and `repeats`. It requires `budget`, `seconds` or `stop`.
        seconds: The time budget, measured from the first `ask`. Running trials are not interrupted.
        past: Past studies to warm-start from, each a `PastStudy` or a mapping with the same keys. They are
            copied, and must contain validation scores only. A study's direction defaults to this search's,
            and its name to its index in `past`.
        features: Numeric meta-features of the dataset, by name. Past studies with similar features get more
            weight.
        transfer: The transfer learning strategy: `auto`, `scot` or `preference-gp`.

    Raises:
        InputError: If an argument is invalid.

    Example:
        space = Space.from_dict({"x": {"type": "float", "low": -5, "high": 5}})
        search = Optimizer(space, budget=20, seed=0)
        best = search.optimize(lambda trial: (trial.params["x"] - 2) ** 2)
        print(best.params, best.value)
    """

    def __init__(
        self,
        space: Space,
        method: str = "auto",
        direction: str | Sequence[str] = "minimize",
        budget: int | None = None,
        seed: int | None = None,
        *,
        options: Mapping[str, Any] | None = None,
        first: Sequence[Params] = (),
        max_steps: int | None = None,
        discarding: str | None = None,
        discarding_options: Mapping[str, Any] | None = None,
        stop: Mapping[str, Any] | None = None,
        reruns: Mapping[str, Any] | bool | None = None,
        seconds: float | None = None,
        past: Sequence[PastStudy | Mapping[str, Any] | None] = (),
        features: DatasetFeatures | None = None,
        transfer: str = "auto",
    ) -> None:
        if not isinstance(space, Space):
            raise InputError("space", "space must be a Space. Create one with Space.from_dict.")
        self.directions = tuple(direction) if isinstance(direction, list | tuple) else (str(direction),)
        if not self.directions or any(name not in DIRECTIONS for name in self.directions):
            raise InputError("direction", f"The direction must be minimize or maximize, not {direction!r}.")
        for field, value in (("options", options), ("discarding_options", discarding_options)):
            if not isinstance(value, Mapping | None):
                raise InputError(field, f"{field} must map names to values, not {value!r}.")
        if not isinstance(first, list | tuple):
            raise InputError("first", "first must be a list of configurations.")
        self.space = space
        self.budget: int | None = _validate_minimum(1, int, "budget", budget)
        self.max_steps: int | None = _validate_minimum(1, int, "max_steps", max_steps)
        self.seed: int = secrets.randbits(31) if seed is None else _validate_minimum(0, int, "seed", seed)
        self.history = History(space, self.directions)
        self._first_configurations = [space.check(params) for params in first]
        self._sampler: Sampler = METHODS.create_instance(method, options)
        self._features = validate_features(features, "features")
        self._enable_transfer(past, transfer, method)
        rule_name = "auto" if discarding is None else discarding
        self._discarding_rule = self._create_discarding_rule(rule_name, discarding_options)
        self._discarding_context = DiscardingContext(self.history, self.max_steps or 0, self.budget)
        self._termination = TerminationPolicy(
            self._discarding_context,
            _validate_minimum(0.001, float, "seconds", seconds),
            StopRules(self.history, stop),
            self._discarding_rule,
            RerunPolicy.from_settings(reruns),
        )
        if self._termination.rerun_policy.finalists and not self._termination.has_stop_condition:
            raise InputError(
                "reruns", "Reruns take place at the end of a search. Set a budget or a stop condition."
            )
        self._origin = secrets.token_hex(8)
        self._started_at: float | None = None
        self._asked_at: dict[int, float] = {}
        self._exhaustion_reason: str | None = None

    def _enable_transfer(self, past: Any, transfer: str, method: str) -> None:
        studies = validate_past_studies(() if past is None else past, self.directions[0])
        strategy_name = TRANSFER_STRATEGIES.get_available_entry(transfer).name
        self._transfer_sampler: TransferSampler | None = None
        if studies and method not in NON_ADAPTIVE_METHODS:
            from optimizer.transfer import sampler  # SciPy is slow to import

            transfer_trial_count = get_transfer_trial_limit(
                method, len(self.directions), len(self._first_configurations)
            )
            self._transfer_sampler = sampler.TransferSampler(
                self._sampler,
                self.space,
                studies,
                self._features,
                strategy_name,
                transfer_trial_count,
                self._first_configurations,
            )
            self._sampler = self._transfer_sampler

    def _create_discarding_rule(self, name: str, options: Mapping[str, Any] | None) -> DiscardingRule:
        rule: DiscardingRule = DISCARDING_RULES.create_instance(name, options)
        if self.max_steps and len(self.directions) == 1:
            return rule
        if name in ("auto", "none"):
            return DiscardingRule()
        if self.max_steps:
            raise InputError("discarding", "Early discarding supports only one objective, not several.")
        raise InputError("discarding", f"The discarding rule {name} needs trials with steps. Set max_steps.")

    def record(self, trials: Iterable[Trial]) -> None:
        """Add trials from your own storage, or replace the recorded trials that have the same numbers.

        Args:
            trials: The trials, in any state. They are not validated.
        """
        self.history.upsert_trials(trials)

    def propose(self, elapsed: float | None = None) -> Trial:
        """Return the next trial without recording it.

        On one machine, the same seed and recorded trials give the same trial.

        Args:
            elapsed: The seconds of the time budget that are spent.

        Returns:
            A running trial. Store its `memo` with it. The pair `(key, replicate)` is unique in a search.

        Raises:
            SpaceExhausted: If no untried configuration is left.
        """
        number = self.history.next_number
        # Alternate with transfer suggestions, so that a long `first` list does not delay the warm start.
        is_transfer_trial = number % 2 and self._transfer_sampler and self._transfer_sampler.sources
        for params in () if is_transfer_trial else self._first_configurations:
            if not self.history.count_runs(params):
                return Trial(number, params)
        if priority_trial := self._termination.get_priority_trial(elapsed):
            return priority_trial
        rng = np.random.default_rng([self.seed, number])
        request = SuggestionRequest(self.history, rng, self.seed, self.budget)
        try:
            with limit_blas_threads():
                suggestion = self._sampler.suggest(request)
        except SpaceExhausted:
            if repeat_trial := self._termination.create_repeat_trial(is_final_phase=True):
                return repeat_trial
            raise
        return Trial(number, suggestion.params, memo=suggestion.memo)

    def should_discard(self, trial: Trial) -> bool:
        """Decide whether to discard a running trial at the last step of its `curve`, without recording it.

        Args:
            trial: The running trial, with its intermediate values so far in `curve`.

        Returns:
            True if the trial should stop. Trial 0, repeats and the configurations in `first` never do.
        """
        if trial.params in self._first_configurations:
            return False
        return should_discard_trial(self._discarding_rule, self._discarding_context, trial)

    def stop_reason(self, elapsed: float | None = None) -> str | None:
        """Check the budgets and the stop conditions.

        Args:
            elapsed: The seconds of the time budget that are spent. The default is the time since the first
                `ask`.

        Returns:
            A sentence that says why the search should end now, or None if it should continue.
        """
        if elapsed is None and self._started_at is not None:
            elapsed = time.monotonic() - self._started_at
        return self._termination.get_stop_reason(elapsed) or self._exhaustion_reason

    def ask(self) -> Trial:
        """Suggest a trial and record it as running.

        Several trials may be running at once. The budget is not enforced here, so check `stop_reason`.

        Returns:
            The new trial. Evaluate its `params`, and pass the score to `tell`.

        Raises:
            SpaceExhausted: If no untried configuration is left.
        """
        if self._started_at is None:
            self._started_at = time.monotonic()
        try:
            trial = replace(self.propose(time.monotonic() - self._started_at), origin=self._origin)
        except SpaceExhausted as error:
            self._exhaustion_reason = str(error)
            raise
        self.record([trial])
        self._asked_at[trial.number] = time.monotonic()
        return _copy_trial(trial)

    def report(self, trial: Trial | int, step: int, value: float | None) -> bool:
        """Record an intermediate value, and apply the early discarding (pruning) rule.

        Args:
            trial: A trial from `ask`, or its number.
            step: The epoch, fold or other step, as an increasing integer that starts at 0 or 1. Repeating
                the last step replaces its value.
            value: The score of the first objective at `step`.

        Returns:
            True if the trial is discarded. Stop evaluating it, and do not call `tell`.

        Raises:
            InputError: If the trial is complete, has failed or belongs to another search, or if `step` or
                `value` is invalid.
        """
        stored_trial = self._get_stored_trial(trial)
        if stored_trial.state == State.DISCARDED:
            return True
        if stored_trial.state != State.RUNNING:
            raise InputError(
                "trial",
                f"Trial {stored_trial.number} is {stored_trial.state}, so it accepts no more reports.",
            )
        stored_trial = results.apply_report(stored_trial, step, value)
        if self.should_discard(stored_trial):
            stored_trial = results.mark_discarded(stored_trial, self._measure_duration(stored_trial))
        self.record([stored_trial])
        return stored_trial.state == State.DISCARDED

    def tell(
        self,
        trial: Trial | int,
        value: Score,
        *,
        constraints: Score = None,
        seconds: float | None = None,
        noise: float | None = None,
    ) -> Trial:
        """Record the result of a trial. Telling the same result again has no effect.

        Args:
            trial: A trial from `ask`, or its number.
            value: The score, or a sequence with one score per objective. NaN, an infinity or None records a
                failure.
            constraints: The values of the outcome constraints, each of which is met at zero or below. Every
                result must have the same number of them.
            seconds: The duration of the trial. The default is the time since `ask`.
            noise: The standard error of the first score.

        Returns:
            The complete or failed trial.

        Raises:
            InputError: If the trial already has a different result or belongs to another search, or if an
                argument is invalid.
        """
        stored_trial = self._get_stored_trial(trial)
        seconds = self._measure_duration(stored_trial) if seconds is None else seconds
        finished_trial = results.apply_result(stored_trial, self.history, value, constraints, seconds, noise)
        if stored_trial.state == State.RUNNING:
            self.record([finished_trial])
            return _copy_trial(finished_trial)
        get_result = attrgetter("state", "values", "violations")
        if get_result(finished_trial) == get_result(stored_trial):
            return _copy_trial(stored_trial)
        raise InputError(
            "trial",
            f"Trial {stored_trial.number} is already {stored_trial.state}, so its result cannot change.",
        )

    def add(
        self,
        params: Params,
        value: Score,
        *,
        constraints: Score = None,
        seconds: float | None = None,
        noise: float | None = None,
    ) -> Trial:
        """Record a result that was obtained elsewhere, as a new trial that counts against the budget.

        Args:
            params: A value for each active hyperparameter.
            value: The score, or one score per objective, as for `tell`.
            constraints: The values of the outcome constraints, as for `tell`.
            seconds: The duration of the evaluation, if known.
            noise: The standard error of the first score.

        Returns:
            The complete or failed trial.

        Raises:
            InputError: If `params` is not in the space, or another argument is invalid.
        """
        params = self.space.check(params)
        replicate = self.history.count_runs(params)
        trial = Trial(self.history.next_number, params, replicate=replicate, origin=self._origin)
        trial = results.apply_result(trial, self.history, value, constraints, seconds, noise)
        self.record([trial])
        return _copy_trial(trial)

    def optimize(self, objective: Callable[[Trial], Score]) -> Trial | None:
        """Run trials one at a time until a budget, a stop condition or an exhausted space ends the search.

        Args:
            objective: A function that takes a `Trial` and returns its score, or one score per objective. It
                may call `report` or `tell` itself, and if that ends the trial, its return value is ignored.
                If it raises an exception, its trial fails and the exception propagates.

        Returns:
            The recommended trial, which is the value of `best`.

        Raises:
            InputError: If the space is not finite and the search has no budget and no stop condition.
        """
        if not self._termination.has_stop_condition and not self._termination.stop_rules.is_space_finite:
            raise InputError("budget", "This search would never end. Set budget, seconds or stop.")
        while not self.stop_reason():
            try:
                trial = self.ask()
            except SpaceExhausted:
                break
            try:
                value = objective(trial)
                if self._get_stored_trial(trial).state == State.RUNNING:
                    self.tell(trial, value)
            finally:
                if self._get_stored_trial(trial).state == State.RUNNING:
                    self.tell(trial, None)
        return self.best

    def _get_stored_trial(self, trial: Trial | int) -> Trial:
        number = trial.number if isinstance(trial, Trial) else to_python_scalar(trial)
        if not isinstance(number, int) or self.history.find_row(number) is None:
            raise InputError("trial", f"This search has no trial {number!r}.")
        stored_trial = self.history.get_trial(number)
        if isinstance(trial, Trial) and not _is_same_trial(trial, stored_trial):
            raise InputError("trial", f"Trial {number} belongs to another search.")
        return stored_trial

    def _measure_duration(self, trial: Trial) -> float | None:
        """Return the seconds since `ask` returned `trial`, or None if it did not come from `ask`."""
        asked_at = self._asked_at.get(trial.number)
        return None if asked_at is None else time.monotonic() - asked_at

    @property
    def trials(self) -> list[Trial]:
        """All trials, in order of their numbers."""
        return sorted(map(_copy_trial, self.history.trials), key=lambda trial: trial.number)

    @property
    def best(self) -> Trial | None:
        """The recommended trial, or None if no trial is eligible.

        It is the eligible trial with the best first objective, or the earliest one in a tie. If its
        configuration was rerun, its `values` are the means over the runs.
        """
        recommendation = recommend_trial(self.history.get_eligible_trials(), self.history.signs)
        if recommendation is None:
            return None
        trial = _copy_trial(self.history.get_trial(recommendation.number))
        return replace(trial, values=recommendation.values)

    @property
    def pareto_front(self) -> list[Trial]:
        """The eligible trials that no other trial dominates, from the best to the worst first objective.

        The `values` of a configuration that was rerun are the means over its runs.
        """
        eligible = self.history.get_eligible_trials()
        indices = eligible.get_pareto_front()
        mean_values = (self.history.signs * eligible.costs[indices]).tolist()
        return [
            replace(_copy_trial(self.history.trials[row]), values=tuple(values))
            for row, values in zip(eligible.rows[indices], mean_values, strict=True)
        ]

    def as_past(self, name: str | None = None) -> PastStudy:
        """Export this search's results for transfer learning.

        Args:
            name: The name that identifies the study in a later search.

        Returns:
            A study to pass in another optimizer's `past`.
        """
        return build_past_study(self.history, self._features, name)

    def hypervolume(self, reference: Sequence[float] | None = None) -> float:
        """Compute the volume of the objective space that the Pareto front dominates.

        Args:
            reference: The point that bounds the volume, as one score per objective. By default it lies a
                tenth of each objective's range beyond the worst score. Pass a fixed point to compare
                searches.

        Returns:
            The hypervolume, which is 0 if no trial is eligible.

        Raises:
            InputError: If `reference` does not have one finite score per objective.
        """
        costs = self.history.get_eligible_trials().costs
        if reference is None:
            if not len(costs):
                return 0.0
            return pareto.compute_hypervolume(costs, pareto.compute_reference_point(costs))
        reference_point = np.array(results.parse_numbers(reference, "reference"))
        if len(reference_point) != len(self.directions) or not np.isfinite(reference_point).all():
            raise InputError("reference", f"The reference needs {len(self.directions)} finite score(s).")
        return pareto.compute_hypervolume(costs, self.history.signs * reference_point)


def _copy_trial(trial: Trial) -> Trial:
    """Copy `trial` and its `params`, so that a caller who mutates them cannot change the history."""
    return replace(trial, params=dict(trial.params))


def _is_same_trial(trial: Trial, stored_trial: Trial) -> bool:
    """Compare origins if both have one, since all searches of a space start with the same configuration."""
    if trial.origin and stored_trial.origin:
        return trial.origin == stored_trial.origin
    return trial.key == stored_trial.key


def _validate_minimum(minimum: float, value_type: type[int] | type[float], name: str, value: Any) -> Any:
    if value is None:
        return None
    return CatalogOption(name, name, value_type, low=minimum).validate_value(value, name)
