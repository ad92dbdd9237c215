"""A scikit-learn search estimator that chooses each candidate from the scores so far.

It uses only what scikit-learn documents for subclasses of `BaseSearchCV`: `_run_search`, its
`evaluate_candidates` callback, `_checked_cv_orig` and the layout of `cv_results_`.
"""

import math
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import check_random_state, check_scalar, get_tags

from optimizer.errors import SpaceExhausted
from optimizer.search import Optimizer
from optimizer.space import Params
from optimizer.space.distributions import convert_distributions
from optimizer.space.parameters import is_number, to_python_scalar
from optimizer.trials import Trial

EstimatorParams = dict[str, Any]
CVResults = dict[str, Any]  # in the layout of `cv_results_`

REPLACEMENT_SAMPLE_SIZE = 4096  # configurations among which a repeated candidate's replacement is chosen


class _CachedSplits:
    """A splitter that reuses its first splits, because scores from different shuffles are not comparable."""

    def __init__(self, cv: Any) -> None:
        self._cv = cv
        self._splits: list[Any] = []

    def split(self, *data: Any, **params: Any) -> list[Any]:
        self._splits = self._splits or list(self._cv.split(*data, **params))
        return self._splits


class _CandidateSampler:
    """A source of distinct candidates, although many quantiles of a discrete distribution share a value."""

    def __init__(self, distributions: Any, method: str, budget: int, rng: np.random.RandomState) -> None:
        space, self._decode = convert_distributions(distributions, rng)
        self.optimizer = Optimizer(space, method, "maximize", budget, int(rng.randint(2**31 - 1)))
        self.candidates: list[EstimatorParams] = []  # indexed by trial number
        self._budget = budget
        self._keys: set[frozenset[Any]] = set()

    def ask_batch(self, batch_size: int) -> list[int]:
        """Suggest up to `batch_size` trials and return their numbers, or [] once the search has ended."""
        start = len(self.candidates)
        for _ in range(min(batch_size, self._budget - start)):
            try:
                trial = self.optimizer.propose()
                if self._get_key(trial.params) in self._keys:
                    trial = self._find_nearest_new_trial(trial)
            except SpaceExhausted:
                break
            self.optimizer.record([trial])
            self._keys.add(self._get_key(trial.params))
            self.candidates.append(self._decode(trial.params))
        return list(range(start, len(self.candidates)))

    def _get_key(self, params: Params) -> frozenset[Any]:
        """Key scalars by type and value, since 1 and 1.0 can differ in meaning, and objects by identity."""
        return frozenset(
            (name, type(value), value if np.isscalar(value) else id(value))
            for name, value in self._decode(params).items()
        )

    def _find_nearest_new_trial(self, trial: Trial) -> Trial:
        space = self.optimizer.space
        rng = np.random.default_rng([self.optimizer.seed, trial.number])
        points = space.sample(rng, REPLACEMENT_SAMPLE_SIZE)
        distances = np.nan_to_num(np.abs(points - space.encode([trial.params])), nan=1.0).sum(axis=1)
        for point in points[np.argsort(distances, kind="stable")]:
            params = space.decode(point)
            if self._get_key(params) not in self._keys:
                return Trial(trial.number, params)
        raise SpaceExhausted


class SearchCV(BaseSearchCV):
    """A drop-in replacement for `RandomizedSearchCV` that chooses each candidate from the scores so far.

    It has the same methods and fitted attributes, such as `best_params_`, `best_score_`, `best_estimator_`
    and `cv_results_`. All candidates are scored on the same splits, and none is repeated.

    Args:
        estimator: The scikit-learn estimator or pipeline to tune.
        param_distributions: A dict that maps parameter names to SciPy distributions or lists of values, a
            list of such dicts, or a `Space` or its JSON form.
        n_iter: The maximum number of candidates. A small space can be exhausted sooner.
        method: The search method, as for `Optimizer`.
        scoring: The metric or metrics, as in scikit-learn. With several metrics, the search maximizes the
            one that `refit` names, or else the first.
        n_jobs: The number of parallel fits. If it exceeds the number of splits, several candidates run at
            once, and the candidates then depend on it.
        refit: Whether to refit the best candidate on all the data, the name of the metric that selects it,
            or a function that selects it from `cv_results_`.
        cv: The number of folds, a splitter or an iterable of splits. The default is five folds.
        verbose: The verbosity level of scikit-learn's progress messages.
        pre_dispatch: The number of jobs that joblib dispatches ahead of execution.
        random_state: A seed or `RandomState` that makes the candidates reproducible.
        error_score: The score of a fit that raises an exception, or `"raise"` to propagate the exception.
        return_train_score: Whether `cv_results_` includes the training scores.

    Example:
        search = SearchCV(SVC(), {"C": loguniform(0.01, 100)}, n_iter=20, random_state=0)
        print(search.fit(X, y).best_params_)
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        method: str = "auto",
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.method = method
        self.random_state = random_state
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def _run_search(self, evaluate_candidates: Callable[..., CVResults], *, callback_ctx: Any) -> None:
        budget = int(check_scalar(self.n_iter, "n_iter", Integral, min_val=1))
        rng = check_random_state(self.random_state)
        sampler = _CandidateSampler(self.param_distributions, self.method, budget, rng)
        batch_size = math.ceil(effective_n_jobs(self.n_jobs) / max(self.n_splits_, 1))
        search_context = callback_ctx.subcontext(
            task_name="search", max_subtasks=math.ceil(budget / batch_size)
        )
        search_context.call_on_fit_task_begin(estimator=self)
        cv = _CachedSplits(self._checked_cv_orig)
        results: CVResults = {}
        errors: dict[int, ValueError] = {}  # by trial number
        while numbers := sampler.ask_batch(batch_size):
            fit_count = len(numbers) * self.n_splits_
            context = search_context.subcontext(
                task_name="batch", max_subtasks=fit_count, sequential_subtasks=False
            )
            context.call_on_fit_task_begin(estimator=self)
            try:
                with warnings.catch_warnings():
                    # This warning covers all candidates so far, so it would repeat for every batch.
                    warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")
                    results = evaluate_candidates(
                        sampler.candidates[numbers[0] :], cv=cv, callback_ctx=context
                    )
                scores = self._get_objective_scores(results)[-len(numbers) :].tolist()
            except ValueError as error:  # scikit-learn records nothing of a batch in which every fit fails
                if self.error_score == "raise" or "fits failed" not in str(error):
                    raise
                errors |= dict.fromkeys(numbers, error)
                scores = [None] * len(numbers)
            context.call_on_fit_task_end(estimator=self)
            for number, score in zip(numbers, scores, strict=True):
                sampler.optimizer.tell(number, score)
        search_context.call_on_fit_task_end(estimator=self)
        if errors:
            first_error = next(iter(errors.values()))
            if not results:
                raise first_error
            message = (
                f"{len(errors)} candidates failed and score {self.error_score}. First error: {first_error}"
            )
            warnings.warn(message, FitFailedWarning, stacklevel=2)
            _insert_failed_rows(results, sampler.candidates, list(errors), float(self.error_score))
        if not np.isfinite(all_scores := self._get_objective_scores(results)).all():
            warnings.warn(f"One or more of the test scores are non-finite: {all_scores}", stacklevel=2)

    def _get_objective_scores(self, results: CVResults) -> np.ndarray:
        """Return the mean test scores of the metric that `refit` names, or else of the first metric."""
        first_key = next(key for key in results if key.startswith("mean_test_"))
        return np.asarray(results.get(f"mean_test_{self.refit}", results[first_key]))


def _insert_failed_rows(
    results: CVResults, candidates: list[EstimatorParams], failed_indexes: list[int], error_score: float
) -> None:
    """Add to `results`, in place, the rows of the candidates that scikit-learn did not record."""
    is_recorded = ~np.isin(np.arange(len(candidates)), failed_indexes)
    for key in [key for key in results if not key.startswith(("param", "rank_"))]:
        is_score = not key.startswith("std_") and not key.endswith(("mean_fit_time", "mean_score_time"))
        column = np.full(len(candidates), error_score if is_score else 0.0)
        column[is_recorded] = results[key]
        results[key] = column
    for key in [key for key in results if key.startswith("rank_")]:
        means = results[key.replace("rank_", "mean_", 1)]
        results[key] = rankdata(np.where(np.isnan(means), np.inf, -means), method="min").astype(np.int32)
    results["params"] = candidates
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        values = {index: candidate[name] for index, candidate in enumerate(candidates) if name in candidate}
        is_numeric = all(is_number(to_python_scalar(value)) for value in values.values())
        dtype = np.array([*values.values()]).dtype if is_numeric else object
        masked_column = np.ma.masked_all(len(candidates), dtype)
        for index, value in values.items():
            masked_column[index] = value
        results[f"param_{name}"] = masked_column
