"""Slices and contours: a surrogate's prediction of the score along one hyperparameter, or over two."""

from typing import Literal, TypedDict

import numpy as np

from optimizer.analysis.anova import compute_coverage_weights, sample_uniform_points
from optimizer.analysis.convergence import select_evenly_spaced, thin, useful_axis
from optimizer.analysis.findings import Findings
from optimizer.bayesian.acquisition.improvement import LogExpectedImprovement
from optimizer.bayesian.surrogates.base import SurrogateTrainingData
from optimizer.bayesian.surrogates.encoding import PointEncoder
from optimizer.catalog.components import SURROGATES
from optimizer.confidence_intervals import Z_90, to_json_list
from optimizer.errors import InputError
from optimizer.number_format import format_count
from optimizer.samplers.base import SuggestionRequest
from optimizer.samplers.observations import collect_observations
from optimizer.space import Choice, Parameter, Value
from optimizer.trials import State

MIN_SLICE_TRIALS, MIN_CONTOUR_TRIALS = 4, 10
SLICE_GRID_SIZE, CONTOUR_GRID_SIZE = 80, 36
MAX_POINTS = 1_000
MAX_TRAINING_TRIALS = 200
FIT_ITERATIONS = 3  # each fit is short because a search warm-starts it, so a cold start needs several
MAX_SCALED_COST = 20.0  # in multiples of the distance from the best score to the upper quartile

GridValues = list[float | None]  # None where the configuration is forbidden or the parameter is inactive


class ParameterAxis(TypedDict):
    """A plot's axis. A choice is given as its index, here and in `ObservedPoints`, and named in `labels`."""

    name: str
    kind: Literal["linear", "log", "choice"]
    steps: list[float]  # the values at which the surrogate is evaluated
    labels: list[Value] | None  # one per step, for a choice


class ObservedPoints(TypedDict):
    """Columns of the scored trials in which the parameters were active; at most 1,000."""

    number: list[int]
    x: list[float]
    y: list[float] | None  # for a contour
    value: list[float]  # for a discarded trial, an estimate of its final score
    discarded: list[bool]


class UncertaintyBand(TypedDict):
    """The bounds of a 90% interval at each step of an axis."""

    low: GridValues
    high: GridValues


class SlicePrediction(TypedDict):
    """The surrogate's prediction at each step of an axis, in the units of the metric."""

    mean: GridValues
    epistemic: UncertaintyBand  # the uncertainty of the mean, which more trials reduce
    aleatoric: UncertaintyBand  # the scatter of repeated trials around the mean
    total: UncertaintyBand  # both combined
    acquisition: (
        GridValues  # the expected improvement as a fraction of its peak; zero if no gain is plausible
    )


class PlotSummary(TypedDict):
    """The fields that a slice and a contour share."""

    message: str
    x: ParameterAxis
    active: int  # the number of scored trials in which the plotted parameters were active
    trials: int  # the number of scored trials
    points: ObservedPoints
    through: int | None  # the number of the best active trial; the other parameters are fixed at its values
    range: list[float] | None  # low and high of the score's axis or colours; outliers may lie beyond


class SliceReport(PlotSummary):
    """The result of `slice_of`."""

    at: float | None  # the coordinate of the trial `through`
    belief: SlicePrediction | None  # None with too few trials


class ContourReport(PlotSummary):
    """The result of `contour`."""

    y: ParameterAxis
    at: list[float] | None  # the coordinates of the trial `through`
    mean: list[GridValues] | None  # a row per step of y, an entry per step of x; None with too few trials


class _ActiveTrials:
    """The scored trials in which the plotted parameters were active, and the plot's grids."""

    def __init__(self, findings: Findings, names: list[str], objective: int, grid_size: int) -> None:
        history, self.findings = findings.history, findings
        self.space, self.sign = history.space, float(history.signs[objective])
        if unknown_names := [name for name in names if name not in self.space.names]:
            raise InputError("parameter", f"The space has no hyperparameter named {unknown_names[0]!r}.")
        self.columns = [self.space.names.index(name) for name in names]
        self.all_rows, self.all_costs = findings.get_scored_trials(objective)
        units = history.points[self.all_rows][:, self.columns]
        is_active = ~np.isnan(units).any(axis=1)
        self.rows, self.costs = self.all_rows[is_active], self.all_costs[is_active]
        self.units = units[is_active]
        self.best_row = findings.select_best_row(self.rows, self.costs, objective) if len(self.rows) else None
        self.best_number = None if self.best_row is None else int(history.numbers[self.best_row])
        self.parameters = [self.space.parameters[column] for column in self.columns]
        self.grids = [
            _build_grid(parameter, self.units[:, axis], grid_size)
            for axis, parameter in enumerate(self.parameters)
        ]

    def build_axis(self, axis: int) -> ParameterAxis:
        parameter = self.parameters[axis]
        steps = parameter.unnormalize(self.grids[axis]).tolist()
        if isinstance(parameter, Choice):
            labels = [parameter.decode_number(step) for step in steps]
            return {"name": parameter.name, "kind": "choice", "steps": steps, "labels": labels}
        kind: Literal["linear", "log"] = "log" if getattr(parameter, "log", False) else "linear"
        return {"name": parameter.name, "kind": kind, "steps": steps, "labels": None}

    def sample_points(self) -> ObservedPoints:
        indices = thin(self.units[:, 0], self.costs, "minimize", MAX_POINTS)
        history, rows = self.findings.history, self.rows[indices]
        coordinates = [
            parameter.unnormalize(self.units[indices, axis]).tolist()
            for axis, parameter in enumerate(self.parameters)
        ]
        return {
            "number": history.numbers[rows].tolist(),
            "x": coordinates[0],
            "y": coordinates[1] if len(coordinates) > 1 else None,
            "value": (self.sign * self.costs[indices]).tolist(),
            "discarded": history.has_state(State.DISCARDED)[rows].tolist(),
        }

    def get_best_coordinates(self) -> list[float] | None:
        if self.best_row is None:
            return None
        return self.space.unnormalize(self.findings.history.points[[self.best_row]])[0, self.columns].tolist()

    def summarize(self, min_trials: int, plot_name: str) -> PlotSummary:
        axis = useful_axis(self.sign * self.costs, "minimize" if self.sign > 0 else "maximize")
        return {
            "message": self.describe(min_trials, plot_name),
            "x": self.build_axis(0),
            "active": len(self.rows),
            "trials": len(self.all_rows),
            "points": self.sample_points(),
            "through": self.best_number,
            "range": [axis.low, axis.high] if axis else None,
        }

    def build_grid_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the best point moved over the grids, first axis fastest, and a mask of the valid points."""
        # A parameter that is activated at a grid point takes its value from the best trial that used it.
        points = self.findings.history.points
        ranked_points = points[np.r_[self.best_row, self.all_rows[np.argsort(self.all_costs)]]]
        base_point = ranked_points[np.argmax(~np.isnan(ranked_points), axis=0), np.arange(len(self.space))]
        mesh = np.column_stack([grid.ravel() for grid in np.meshgrid(*self.grids)])
        grid_points = np.tile(base_point, (len(mesh), 1))
        grid_points[:, self.columns] = mesh
        grid_points = self.space.project_points(grid_points)
        is_active = ~np.isnan(grid_points[:, self.columns]).any(axis=1)
        return grid_points, self.space.satisfies_constraints(grid_points) & is_active

    def describe(self, min_trials: int, plot_name: str) -> str:
        subject = " and ".join(f"“{parameter.name}”" for parameter in self.parameters)
        summary = f"{subject} {'was' if len(self.columns) == 1 else 'were both'} active in {len(self.rows):,}"
        summary += f" of {format_count(len(self.all_rows), 'trial')} with a score."
        if len(self.rows) == len(self.all_rows):
            summary = f"From {format_count(len(self.rows), 'trial')}."
        if len(self.rows) < min_trials:
            return f"{summary} A {plot_name} needs at least {min_trials}."
        return f"{summary} The other hyperparameters are fixed at their values in trial {self.best_number}."


def _build_grid(parameter: Parameter, observed_units: np.ndarray, grid_size: int) -> np.ndarray:
    """Return at most `grid_size` unit values. Of too many choices, the most often tried are used."""
    if parameter.cardinality and parameter.cardinality <= grid_size:
        return parameter.normalize(parameter.enumerate_levels())
    if isinstance(parameter, Choice) and len(observed_units):
        units, counts = np.unique(observed_units, return_counts=True)
        return np.sort(units[np.argsort(-counts, kind="stable")[:grid_size]])
    return parameter.normalize(np.unique(parameter.unnormalize(np.linspace(0, 1, grid_size))))


class _WarpedSurrogate:
    """A surrogate of the log distance from the best cost, so that diverged trials do not dominate the fit."""

    def __init__(self, trials: _ActiveTrials, surrogate: str) -> None:
        findings, rng = trials.findings, np.random.default_rng(trials.findings.seed)
        request = SuggestionRequest(findings.history, np.random.default_rng(findings.seed), findings.seed)
        observations = collect_observations(request)
        rows, observation_indices, trial_indices = np.intersect1d(
            observations.rows, trials.all_rows, return_indices=True
        )
        estimator = SURROGATES.create_instance(surrogate)
        max_count = min(estimator.max_training_rows, MAX_TRAINING_TRIALS)
        indices = _select_training_indices(
            trials.all_costs[trial_indices], np.isin(rows, trials.rows), max_count
        )
        points = observations.points[observation_indices[indices]]
        costs = trials.all_costs[trial_indices[indices]]

        self._min_cost = costs.min()
        distances = costs - self._min_cost
        # The scale is weighted by coverage of the space. After convergence, the unweighted quantiles would
        # be so small that every distant point became a spike.
        weights = compute_coverage_weights(points, sample_uniform_points(trials.space, rng))
        median = quartile = 0.0
        if (is_worse := distances > 0).any():
            median, quartile = np.quantile(
                distances[is_worse], [0.5, 0.75], weights=weights[is_worse], method="inverted_cdf"
            )
        self._scale = 2 * min(quartile, 10 * median)
        log_costs = np.log1p(np.minimum(distances / (self._scale or 1.0), MAX_SCALED_COST / 2))
        self._log_mean, self._log_std = np.average(log_costs, weights=weights), log_costs.std() or 1.0
        self.encoder = PointEncoder(trials.space)
        targets = (log_costs - self._log_mean) / self._log_std
        data = SurrogateTrainingData(self.encoder, self.encoder.encode_points(points), targets)
        self.model = estimator.fit(data, rng)
        for _ in range(FIT_ITERATIONS - 1):
            if self.model.memo is not None:
                self.model = estimator.fit(data, rng, self.model.memo)
        # The best observed target includes noise. With it as the reference, expected improvement would be
        # highest in the least explored region.
        self.best_target = float(self.model.predict(data.features).mean.min())

    def unwarp_targets(self, targets: np.ndarray) -> np.ndarray:
        """Convert the model's targets back to costs."""
        log_costs = np.minimum(self._log_mean + self._log_std * targets, np.log1p(MAX_SCALED_COST))
        return self._min_cost + self._scale * np.where(log_costs > 0, np.expm1(log_costs), log_costs)


def _select_training_indices(costs: np.ndarray, is_active: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` indices: the best active trials, and an even sample of the others."""
    active, inactive = (np.flatnonzero(mask)[np.argsort(costs[mask])] for mask in (is_active, ~is_active))
    inactive = inactive[select_evenly_spaced(len(inactive), max(max_count // 4, max_count - len(active)))]
    best, remaining = np.split(active, [max_count // 4])
    remaining = remaining[select_evenly_spaced(len(remaining), max_count - len(best) - len(inactive))]
    return np.r_[best, remaining, inactive]


def slice_of(findings: Findings, name: str, objective: int = 0, surrogate: str = "gp") -> SliceReport:
    """Predict the score along one hyperparameter, with the others fixed at the best trial that used it.

    Args:
        findings: The study to analyse.
        name: The hyperparameter to vary.
        objective: The index of the objective.
        surrogate: The catalog name of the surrogate to fit.

    Returns:
        A JSON-serializable `SliceReport`. `belief` has the predicted mean, the 90% bands and the acquisition
        function at each of `x["steps"]`, or is `None` if `name` was active in fewer than 4 scored trials.

    Raises:
        InputError: The space has no hyperparameter `name`.
    """
    trials = _ActiveTrials(findings, [name], objective, SLICE_GRID_SIZE)
    best_coordinates = trials.get_best_coordinates()
    prediction = None
    if len(trials.rows) >= MIN_SLICE_TRIALS:
        prediction = _predict_slice(trials, _WarpedSurrogate(trials, surrogate))
    return {
        **trials.summarize(MIN_SLICE_TRIALS, "curve"),
        "at": best_coordinates[0] if best_coordinates else None,
        "belief": prediction,
    }


def _predict_slice(trials: _ActiveTrials, surrogate: _WarpedSurrogate) -> SlicePrediction:
    grid_points, is_valid = trials.build_grid_points()
    features = surrogate.encoder.encode_points(grid_points)
    prediction = surrogate.model.predict(features)

    def to_scores(targets: np.ndarray) -> GridValues:
        return to_json_list(np.where(is_valid, trials.sign * surrogate.unwarp_targets(targets), np.nan))

    def build_band(variance: np.ndarray) -> UncertaintyBand:
        margin = trials.sign * Z_90 * np.sqrt(variance)
        return {"low": to_scores(prediction.mean - margin), "high": to_scores(prediction.mean + margin)}

    # Once a search has converged, the largest of many negligible values would look like a real peak.
    lower_bounds = prediction.mean - Z_90 * np.sqrt(prediction.epistemic_variance)
    can_improve = is_valid & (lower_bounds <= surrogate.best_target)
    acquisition = LogExpectedImprovement(surrogate.model, surrogate.best_target)
    log_improvements = acquisition.evaluate(features)[can_improve]
    relative_improvements = np.where(is_valid, 0.0, np.nan)
    relative_improvements[can_improve] = np.exp(log_improvements - log_improvements.max(initial=-np.inf))
    return {
        "mean": to_scores(prediction.mean),
        "epistemic": build_band(prediction.epistemic_variance),
        "aleatoric": build_band(prediction.aleatoric_variance),
        "total": build_band(prediction.epistemic_variance + prediction.aleatoric_variance),
        "acquisition": to_json_list(relative_improvements),
    }


def contour(findings: Findings, x: str, y: str, objective: int = 0, surrogate: str = "gp") -> ContourReport:
    """Predict the score over two hyperparameters, with the others fixed at the best trial that used both.

    Args:
        findings: The study to analyse.
        x: The hyperparameter on the horizontal axis.
        y: The hyperparameter on the vertical axis.
        objective: The index of the objective.
        surrogate: The catalog name of the surrogate to fit.

    Returns:
        A JSON-serializable `ContourReport`. `mean` has a row of predicted scores for each step of `y`, or is
        `None` if both were active in fewer than 10 scored trials.

    Raises:
        InputError: `x` equals `y`, or the space has no hyperparameter of that name.
    """
    if x == y:
        raise InputError("parameter", f"A contour needs two different hyperparameters, but both are {x!r}.")
    trials, mean = _ActiveTrials(findings, [x, y], objective, CONTOUR_GRID_SIZE), None
    if len(trials.rows) >= MIN_CONTOUR_TRIALS:
        warped_surrogate = _WarpedSurrogate(trials, surrogate)
        grid_points, is_valid = trials.build_grid_points()
        targets = warped_surrogate.model.predict(warped_surrogate.encoder.encode_points(grid_points)).mean
        scores = np.where(is_valid, trials.sign * warped_surrogate.unwarp_targets(targets), np.nan)
        mean = [to_json_list(row) for row in scores.reshape(len(trials.grids[1]), -1)]
    return {
        **trials.summarize(MIN_CONTOUR_TRIALS, "contour"),
        "y": trials.build_axis(1),
        "at": trials.get_best_coordinates(),
        "mean": mean,
    }
