"""The surrogates of one suggestion: for the objective, failures, outcome constraints and duration."""

from typing import Any

import numpy as np

from optimizer.bayesian.acquisition.base import AcquisitionFunction
from optimizer.bayesian.acquisition.confidence_bound import NegativeLowerConfidenceBound
from optimizer.bayesian.acquisition.improvement import LogProbabilityOfImprovement
from optimizer.bayesian.maximizers.base import AcquisitionMaximizer, CandidatePool
from optimizer.bayesian.numerics import standardize
from optimizer.bayesian.surrogates.base import Surrogate, SurrogatePosterior, SurrogateTrainingData
from optimizer.bayesian.surrogates.encoding import get_point_encoder
from optimizer.samplers.base import Suggestion, SuggestionRequest, select_untried_params
from optimizer.samplers.observations import Observations, warp_costs

WeightedTerms = list[tuple[float, AcquisitionFunction]]
MAX_MEMO_AGE = 200  # the number of recent trials that are searched for a model's memo
START_POINT_COUNT = 5
# Failing regions have no scores, so their uncertainty attracts the search. This weight counteracts that.
FAILURE_TERM_WEIGHT = 5.0
FAILURE_PENALTY_STDS = 1.5


class FittedSurrogates:
    """Surrogates that are fitted to `observations`, at least one of which must have a score.

    Attributes:
        encoder: The encoder from points to `features`.
        memo: The model state to store with the suggested trial, by model name.
        observations: The observations, subsampled to the surrogate's `max_training_rows`.
        features: The encoded points of `observations`.
        ranked_points: The points of `observations`, best first.
        targets: The warped and standardized costs of the observations that did not fail.
        best_target: The lowest feasible target, or the highest target if none is feasible.
        objective_model: The posterior that predicts `targets`.
    """

    def __init__(self, request: SuggestionRequest, observations: Observations, surrogate: Surrogate) -> None:
        self.encoder = get_point_encoder(request.space)
        self.memo: dict[str, Any] = {}
        self._request, self._surrogate = request, surrogate
        self.observations = observations = _subsample_observations(observations, surrogate.max_training_rows)
        self.features = self.encoder.encode_points(observations.points)
        self.ranked_points = observations.points[np.argsort(observations.penalized_costs, kind="stable")]
        self.targets = standardize(warp_costs(observations.scores[~observations.is_failed]))
        is_feasible = observations.is_feasible[~observations.is_failed]
        self.best_target = float(self.targets[is_feasible].min() if is_feasible.any() else self.targets.max())
        self.objective_model = self._fit_objective_model()

    def _fit_model(self, name: str, features: np.ndarray, targets: np.ndarray) -> SurrogatePosterior:
        """Fit the model `name`. Its memo is renewed only when stale, which saves time and storage."""
        memo, age = self.memo.get(name), 0
        if memo is None:
            memo, age = self._request.history.find_memo(name, MAX_MEMO_AGE)
        is_memo_stale = memo is None or age > len(targets) // 8
        data = SurrogateTrainingData(
            self.encoder, features, targets, is_memo_stale, is_objective=name == "cost"
        )
        model = self._surrogate.fit(data, self._request.rng, memo)
        if model.memo is not None:
            self.memo[name] = model.memo
        return model

    def _fit_objective_model(self) -> SurrogatePosterior:
        """Fit the objective, imputing running trials with predictions and failed ones with worse values.

        The imputed values keep suggestions away from both. A constant bad value would instead add
        discontinuities to a smooth objective.
        """
        scored_features = self.features[~self.observations.is_failed]
        model = self._fit_model("cost", scored_features, self.targets)
        if len(scored_features) == len(self.observations) and not len(self.observations.pending_points):
            return model
        pending_features = self.encoder.encode_points(
            self.observations.pending_points[-self._surrogate.max_training_rows :]
        )
        unscored_features = np.vstack([self.features[self.observations.is_failed], pending_features])
        prediction = model.predict(unscored_features)
        failure_count = len(self.observations) - len(scored_features)
        imputed_targets = np.maximum(prediction.mean, self.best_target)
        failure_stds = np.sqrt(prediction.epistemic_variance[:failure_count])
        imputed_targets[:failure_count] += FAILURE_PENALTY_STDS * failure_stds
        features = np.vstack([scored_features, unscored_features])
        targets = np.r_[self.targets, imputed_targets]
        data = SurrogateTrainingData(self.encoder, features, targets, is_memo_stale=False)
        memo = self.memo.get("cost") or self._request.history.find_memo("cost", MAX_MEMO_AGE)[0]
        return self._surrogate.fit(data, self._request.rng, memo)

    def build_feasibility_terms(self) -> WeightedTerms:
        """Return the weighted log probabilities that a trial succeeds and meets each outcome constraint."""
        terms: WeightedTerms = []
        is_failed = self.observations.is_failed
        if is_failed.any():
            # Some trials fail at random anywhere, so the threshold grows with the overall failure rate.
            failure_threshold = 0.2 + is_failed.mean() / 2
            log_probability = self._fit_feasibility_model(
                "failure", self.features, is_failed - failure_threshold
            )
            terms.append((FAILURE_TERM_WEIGHT, log_probability))
        for column, violations in enumerate(self.observations.violations.T):
            if (violations > 0).any():
                is_known = ~np.isnan(violations)
                warped = np.arcsinh(violations[is_known] / (np.median(np.abs(violations[is_known])) or 1.0))
                log_probability = self._fit_feasibility_model(
                    f"constraint {column}", self.features[is_known], warped
                )
                terms.append((1.0, log_probability))
        return terms

    def _fit_feasibility_model(
        self, name: str, features: np.ndarray, values: np.ndarray
    ) -> AcquisitionFunction:
        """Fit a model of `values`, and return the log probability that its value is below zero."""
        scale = values.std() or np.abs(values).max()
        model = self._fit_model(name, features, (values - values.mean()) / scale)
        return LogProbabilityOfImprovement(model, -values.mean() / scale)

    def build_cost_penalty_terms(self, exponent: float) -> WeightedTerms:
        """Return the term `-exponent * log(predicted seconds)`, up to a constant, if two trials are timed."""
        seconds = np.array(
            [self._request.history.trials[row].seconds for row in self.observations.rows], dtype=float
        )
        is_timed = seconds > 0
        if is_timed.sum() < 2:
            return []
        log_seconds = np.log(seconds[is_timed])
        model = self._fit_model("seconds", self.features[is_timed], standardize(log_seconds))
        return [(exponent * log_seconds.std(), NegativeLowerConfidenceBound(model, 0.0))]

    def maximize_acquisition(
        self,
        acquisition: AcquisitionFunction,
        maximizer: AcquisitionMaximizer,
        radius: np.ndarray | float,
        ranked_points: np.ndarray | None = None,
    ) -> Suggestion:
        """Suggest the untried configuration with the highest value of `acquisition`.

        Args:
            acquisition: The function to maximize.
            maximizer: The optimizer of the acquisition function.
            radius: The half-width of the search box around the first of `ranked_points`, as a fraction of
                each range; one value, or one per parameter.
            ranked_points: The points to start from, best first. The default is all observations.
        """
        ranked_points = self.ranked_points if ranked_points is None else ranked_points
        is_start = np.arange(len(ranked_points)) < START_POINT_COUNT
        is_start[np.isnan(ranked_points).argmin(axis=0)] = True  # add the best point of each branch
        pool = CandidatePool(self.encoder, acquisition, ranked_points[is_start], radius)
        maximizer.maximize(pool, self._request.rng)
        return Suggestion(select_untried_params(self._request, pool.get_best_points(500)), self.memo or None)


def _subsample_observations(observations: Observations, max_rows: int) -> Observations:
    """Select `max_rows` observations: the best, the latest and a deterministic sample of the others.

    The latest are needed so that the surrogate knows which regions were just explored.
    """
    if len(observations) <= max_rows:
        return observations
    sort_keys = observations.rows * (5**0.5 - 1) / 2 % 1  # golden-ratio sequence
    sort_keys[np.argsort(observations.penalized_costs, kind="stable")[: max_rows // 3]] = -1
    sort_keys[-(max_rows // 3) :] = -1
    return observations.select_subset(np.sort(np.argpartition(sort_keys, max_rows)[:max_rows]))
