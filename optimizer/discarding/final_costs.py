"""Imputation of the final costs of discarded trials, so that samplers and analyses can use them."""

import numpy as np

from optimizer.discarding.forecast import LearningCurveForecaster
from optimizer.history import History
from optimizer.trials import State


def estimate_final_costs(history: History) -> np.ndarray:
    """Return the first objective's cost by `history` row: measured, forecast if discarded, or else NaN.

    A forecast may be below the best measured cost. A trial that diverged gets the worst cost.
    """
    final_costs = np.where(history.has_state(State.COMPLETE), history.costs[:, 0], np.nan)
    discarded_rows = history.get_rows(State.DISCARDED)
    if len(discarded_rows):
        forecaster = LearningCurveForecaster.from_history(history)
        final_costs[discarded_rows] = forecaster.get_final_costs()[discarded_rows]
        diverged_rows = discarded_rows[np.isnan(final_costs[discarded_rows])]
        final_costs[diverged_rows] = np.fmax.reduce(final_costs)
    return final_costs


def sample_final_costs(
    history: History, rows: np.ndarray, draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw final costs from their forecasts. Rows without a forecast repeat `estimate_final_costs`.

    Args:
        history: The trials.
        rows: The rows of `history` to draw for.
        draw_count: The number of draws.
        rng: The source of the draws.

    Returns:
        The costs of the first objective, with shape (draw_count, rows).
    """
    draws = np.tile(estimate_final_costs(history)[rows], (draw_count, 1))
    is_forecast = history.has_state(State.DISCARDED)[rows] & np.isfinite(history.costs[rows, 0])
    if is_forecast.any():
        forecaster = LearningCurveForecaster.from_history(history)
        draws[:, is_forecast] = forecaster.sample_costs(rows[is_forecast], draw_count, rng)
    return draws
