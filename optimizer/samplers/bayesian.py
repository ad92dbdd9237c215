"""Bayesian optimization with a configurable surrogate, acquisition function and maximizer."""

import numpy as np

from optimizer.bayesian.acquisition.base import AcquisitionContext, AcquisitionFactory, WeightedAcquisitionSum
from optimizer.bayesian.maximizers.base import AcquisitionMaximizer
from optimizer.bayesian.surrogates.base import Surrogate
from optimizer.catalog.components import ACQUISITIONS, MAXIMIZERS, SURROGATES
from optimizer.catalog.methods import DEFAULT_KAPPA
from optimizer.errors import InputError
from optimizer.samplers.base import Suggestion, SuggestionRequest
from optimizer.samplers.fitted_surrogates import FittedSurrogates
from optimizer.samplers.initial_design import suggest_initial_params
from optimizer.samplers.observations import Observations, collect_observations

SEARCH_RADIUS = 0.4  # uncertainty is highest in distant corners, which would otherwise be overexplored


class BayesianSampler:
    """The `gp`, `forest` and `bnn` methods. `build_bayesian_options` describes the arguments.

    Raises:
        InputError: If the maximizer needs gradients that a component lacks, or if `kappa` or `xi` is set
            for an acquisition function that does not use it.
    """

    def __init__(
        self,
        surrogate: str = "gp",
        acquisition: str = "ei",
        maximizer: str = "local",
        kappa: float = DEFAULT_KAPPA,
        xi: float = 0.0,
        initial_trials: int | None = None,
        initial_design: str = "centre",
    ) -> None:
        self.surrogate: Surrogate = SURROGATES.create_instance(surrogate)
        self.acquisition_factory: AcquisitionFactory = ACQUISITIONS.create_instance(acquisition)
        self.maximizer: AcquisitionMaximizer = MAXIMIZERS.create_instance(maximizer)
        self.kappa, self.xi = kappa, xi
        self.initial_trials, self.initial_design = initial_trials or 5, initial_design
        for component, entry in (
            (self.surrogate, SURROGATES[surrogate]),
            (self.acquisition_factory, ACQUISITIONS[acquisition]),
        ):
            if self.maximizer.requires_gradients and not component.is_differentiable:
                raise InputError(
                    "maximizer",
                    f"The maximizer {maximizer} requires gradients, but {entry.name} has none. "
                    "Choose a maximizer that needs no gradients, such as local.",
                )
        for option_name, is_set in (("kappa", kappa != DEFAULT_KAPPA), ("xi", xi != 0)):
            if is_set and self.acquisition_factory.option_name != option_name:
                acquisition_names = [
                    name
                    for name, entry in ACQUISITIONS.items()
                    if entry.load_implementation().option_name == option_name
                ]
                raise InputError(
                    "acquisition",
                    f"{option_name} has no effect on the acquisition {acquisition}. "
                    f"Omit it, or set acquisition to one of {', '.join(acquisition_names)}.",
                )

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        observations = collect_observations(request)
        if self.is_in_initial_design(len(request.history), observations):
            return Suggestion(suggest_initial_params(request, self.initial_design, self.initial_trials))
        surrogates = FittedSurrogates(request, observations, self.surrogate)
        return self.optimize_acquisition(request, surrogates, SEARCH_RADIUS)

    def is_in_initial_design(self, started_trial_count: int, observations: Observations) -> bool:
        """Return whether `started_trial_count` or the scored `observations` are too few for a surrogate."""
        return started_trial_count < self.initial_trials or observations.scored_count < 2

    def optimize_acquisition(
        self, request: SuggestionRequest, surrogates: FittedSurrogates, radius: np.ndarray | float
    ) -> Suggestion:
        """Suggest the acquisition's maximum under `surrogates`, within `radius` of the incumbent.

        `request` supplies the iteration number and the random generator.
        """
        iteration = len(request.history) - self.initial_trials
        context = AcquisitionContext(
            surrogates.objective_model, surrogates.best_target, iteration, request.rng, self.kappa, self.xi
        )
        terms = [
            (1.0, self.acquisition_factory.build_function(context)),
            *surrogates.build_feasibility_terms(),
        ]
        if self.acquisition_factory.is_cost_aware:
            terms += surrogates.build_cost_penalty_terms(1.0)
        return surrogates.maximize_acquisition(WeightedAcquisitionSum(terms), self.maximizer, radius)
