"""Hyperparameter importance, as shares of the variance of the score with intervals."""

from typing import TypedDict

import numpy as np

from optimizer.analysis.anova import MIN_TRIALS, AnovaModel, fit_decomposition
from optimizer.analysis.findings import Findings
from optimizer.analysis.variance_shares import (
    MIN_NOTABLE_SHARE,
    add_unobserved_share,
    normalize_draws,
    summarize_draws,
)
from optimizer.number_format import format_count
from optimizer.space import Categorical, Space

METHOD_DESCRIPTION = "fANOVA of a Bayesian additive model with pairwise interactions"
MAX_LISTED_PARAMETERS = 200
LOCAL_RANGE_FRACTION = 0.4  # the fraction of a range around the best trial that is "near the optimum"


class ParameterImportance(TypedDict):
    """A hyperparameter's shares of the variance, from 0 to 1, with 90% intervals.

    `importance` and `near` each sum to one over the hyperparameters, or are all zero if there is no signal.
    """

    name: str
    importance: float  # over the whole space: its main effect plus half of each of its interactions
    low: float
    high: float
    near: float  # near the optimum: when it alone varies around the best trial, within that trial's branch
    near_low: float
    near_high: float
    active: int  # the number of trials in which it was active


class InteractionImportance(TypedDict):
    """The share of the variance that two hyperparameters explain only together, with a 90% interval."""

    names: list[str]  # of the two hyperparameters
    importance: float
    low: float
    high: float


class ImportanceReport(TypedDict):
    """The result of `importance`."""

    signal: bool  # whether the hyperparameters show any effect
    message: str
    headline: str | None  # the most important hyperparameter, if the trials clearly identify it
    method: str
    trials: int  # the number of complete and discarded trials
    explained: float  # the share of the score's variance that the hyperparameters explain
    parameters: list[ParameterImportance]  # the most important first; at most 200
    interactions: list[InteractionImportance]  # the strongest first; at most 5, and often none


def importance(findings: Findings, objective: int = 0) -> ImportanceReport:
    """Estimate each hyperparameter's share of the variance of the score, by functional ANOVA.

    Args:
        findings: The study to analyse.
        objective: The index of the objective.

    Returns:
        A JSON-serializable `ImportanceReport`. `parameters` and `interactions` list the shares with 90%
        intervals, largest first. If the hyperparameters show no effect, `signal` is false and all shares
        are zero.
    """
    space = findings.history.space
    rows, costs = findings.get_scored_trials(objective)
    active_counts = (~np.isnan(findings.history.points[rows])).sum(axis=0)
    decomposition = fit_decomposition(findings, objective)
    global_shares = local_shares = summarize_draws(np.empty((len(space), 0)))
    if decomposition:
        rng = np.random.default_rng(findings.seed)
        draws = normalize_draws(_compute_shapley_effects(decomposition.global_model, len(space)))
        widened_draws = add_unobserved_share(
            draws, decomposition.coverage_weights, decomposition.active_fractions, rng
        )
        global_shares = summarize_draws(draws, widened_draws)
        best_point = findings.history.points[findings.select_best_row(rows, costs, objective)]
        local_shares = summarize_draws(
            normalize_draws(_compute_local_variances(decomposition.local_model, space, best_point))
        )
    headline, near_headline = (
        None if shares.dominant_index is None else space.names[shares.dominant_index]
        for shares in (global_shares, local_shares)
    )
    parameters: list[ParameterImportance] = [
        {
            "name": space.names[column],
            "importance": float(global_shares.mean[column]),
            "low": float(global_shares.low[column]),
            "high": float(global_shares.high[column]),
            "near": float(local_shares.mean[column]),
            "near_low": float(local_shares.low[column]),
            "near_high": float(local_shares.high[column]),
            "active": int(active_counts[column]),
        }
        for column in np.argsort(-global_shares.mean, kind="stable")[:MAX_LISTED_PARAMETERS]
    ]
    interactions = _list_interactions(decomposition.global_model, space.names) if decomposition else []
    if decomposition:
        message = _build_message(
            parameters, interactions, headline, near_headline, decomposition.excluded_outlier_count
        )
    else:
        message = _explain_missing_signal(costs)
    return {
        "signal": decomposition is not None,
        "message": message,
        "headline": headline,
        "method": METHOD_DESCRIPTION,
        "trials": len(rows),
        "explained": decomposition.global_model.explained_variance_ratio if decomposition else 0.0,
        "parameters": parameters,
        "interactions": interactions,
    }


def _compute_shapley_effects(anova: AnovaModel, parameter_count: int) -> np.ndarray:
    """Return each parameter's main effect variance plus half of its interactions', as (parameters, draws)."""
    variances = np.zeros((parameter_count, len(anova.effects[0].variance)))
    for effect in anova.effects:
        variances[list(effect.term.columns)] += effect.variance / len(effect.term.columns)
    return variances


def _compute_local_variances(anova: AnovaModel, space: Space, point: np.ndarray) -> np.ndarray:
    """Return the variance of the cost as each parameter varies near `point`, as (parameters, draws)."""
    variances = np.zeros((len(space), len(anova.effects[0].variance)))
    parent_columns = {clause.column for condition in space.conditions for clause in condition}
    steps = (np.arange(48) + 0.5) / 48
    for column in {effect.term.columns[0] for effect in anova.effects}:
        parameter, current_unit = space.parameters[column], point[column]
        if np.isnan(current_unit) or (isinstance(parameter, Categorical) and column in parent_columns):
            continue
        if isinstance(parameter, Categorical):
            # Choices have no distance, so `LOCAL_RANGE_FRACTION` of the steps are spread over all choices.
            units = np.r_[steps, np.full(round(len(steps) * (1 / LOCAL_RANGE_FRACTION - 1)), current_unit)]
        else:
            width = min(1.0, max(LOCAL_RANGE_FRACTION, 2 / (parameter.cardinality or np.inf)))
            units = np.clip(current_unit - width / 2, 0, 1 - width) + width * steps
        variances[column] = anova.predict_along_parameter(point, column, units).var(axis=0)
    return variances


def _list_interactions(anova: AnovaModel, names: tuple[str, ...]) -> list[InteractionImportance]:
    shares = summarize_draws(normalize_draws(np.array([effect.variance for effect in anova.effects])))
    estimates = np.column_stack([shares.mean, shares.low, shares.high]).tolist()
    interactions: list[InteractionImportance] = [
        {"names": [names[i] for i in effect.term.columns], "importance": share, "low": low, "high": high}
        for effect, (share, low, high) in zip(anova.effects, estimates, strict=True)
        if len(effect.term.columns) == 2 and share >= MIN_NOTABLE_SHARE and low > 0
    ]
    return sorted(interactions, key=lambda interaction: -interaction["importance"])[:5]


def _explain_missing_signal(costs: np.ndarray) -> str:
    if len(costs) < MIN_TRIALS:
        return f"Importance needs at least {MIN_TRIALS} trials with a score, and has {len(costs)} so far."
    prefix = "No hyperparameter shows an effect yet"
    if costs.min() == costs.max():
        return f"{prefix}: all {len(costs):,} trials have the same score."
    return f"{prefix}: the differences between {len(costs):,} trials look like noise."


def _describe_ranking(parameters: list[ParameterImportance], headline: str | None) -> str:
    top, *others = parameters
    if not others:
        return f"“{top['name']}”, the only hyperparameter, affects the score."
    if headline is not None:
        share = f"{top['importance']:.0%} of the variance that the hyperparameters explain"
        return f"“{top['name']}” matters most, with {share}."
    if min(top["low"], others[0]["low"]) > max([MIN_NOTABLE_SHARE, *(other["high"] for other in others[1:])]):
        names = f"“{top['name']}” and “{others[0]['name']}”"
        return f"Two hyperparameters matter most, in no clear order: {names}."
    return "The hyperparameters affect the score, but these trials do not show which one matters most."


def _build_message(
    parameters: list[ParameterImportance],
    interactions: list[InteractionImportance],
    headline: str | None,
    near_headline: str | None,
    outlier_count: int,
) -> str:
    top, sentences = parameters[0], [_describe_ranking(parameters, headline)]
    if headline is not None and near_headline not in (None, headline):
        sentences.append(f"Near the optimum, “{near_headline}” matters most.")
    if interactions and interactions[0]["importance"] >= 0.1:
        sentences.append("The effect of “{}” depends on “{}”.".format(*interactions[0]["names"]))
    if headline is not None and top["active"] < 2 * MIN_TRIALS:
        sentences.append(
            f"This is based on only {format_count(top['active'], 'trial')} that used “{top['name']}”."
        )
    if outlier_count:
        sentences.append(f"The analysis omits {format_count(outlier_count, 'trial')} with an outlying score.")
    return " ".join(sentences)
