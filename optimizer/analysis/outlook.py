"""The gain from tuning, a forecast of whether more trials will help, and suggested actions.

Only `gain` reads test scores. Users steer the search by `prospect` and `advice`, so those never do.
"""

from typing import Any, Literal, TypedDict

from optimizer.analysis.anova import fit_decomposition
from optimizer.analysis.baseline_gain import BaselineGain, assess_baseline_gain
from optimizer.analysis.findings import Findings
from optimizer.analysis.improvement_forecast import ImprovementForecast, forecast_improvement
from optimizer.analysis.range_widening import find_parameters_at_bound, widen_range
from optimizer.number_format import format_count, format_number
from optimizer.space import Space

MAX_WIDENINGS = 3


class WidenRangeAction(TypedDict):
    """An action that moves one bound of a hyperparameter's range outwards."""

    kind: Literal["widen"]
    parameter: str
    side: Literal["low", "high"]
    spec: dict[str, Any]  # to replace the parameter's entry in `Space.to_dict()`


class ExtendBudgetAction(TypedDict):
    """An action that adds trials to the budget."""

    kind: Literal["extend"]
    trials: int  # to add to the budget; offer it once the budget is spent


class SuggestedAction(TypedDict):
    """An action with the text that offers it to the user."""

    message: str
    label: str  # for the button
    action: WidenRangeAction | ExtendBudgetAction


class OutlookReport(TypedDict):
    """The result of `outlook`."""

    gain: BaselineGain
    prospect: ImprovementForecast
    advice: list[SuggestedAction]


def outlook(findings: Findings) -> OutlookReport:
    """Report the gain over the baseline, whether more trials will help, and what to change.

    Args:
        findings: The study to analyse, by its first objective.

    Returns:
        A JSON-serializable `OutlookReport`. `gain` compares the recommended trial with the baseline,
        `prospect` forecasts whether more trials will help, and `advice` lists ranges to widen and trials to
        add. Only `gain` uses test scores.
    """
    decomposition = fit_decomposition(findings, 0) if findings.recommended_row is not None else None
    forecast = forecast_improvement(findings, decomposition)
    advice: list[SuggestedAction] = []
    specs = findings.history.space.to_dict()
    for parameter, side in (
        find_parameters_at_bound(findings, decomposition.local_model) if decomposition else ()
    ):
        name = parameter.name
        spec = widen_range(parameter, specs[name], side)
        if len(advice) < MAX_WIDENINGS and spec and findings.supports_space(Space(specs | {name: spec})):
            side_name = "upper" if side == "high" else "lower"
            bound = f"{side_name} bound of {format_number(getattr(parameter, side))}"
            advice.append(
                {
                    "message": f"The best values of “{name}” are at its {bound}. A wider range may help.",
                    "label": f"Widen to {format_number(spec[side])}",
                    "action": {"kind": "widen", "parameter": name, "side": side, "spec": spec},
                }
            )
    if forecast["verdict"] == "likely":
        extra_trial_count = int(max(10, round(findings.history.budgeted_trial_count / 2, -1)))
        advice.append(
            {
                "message": "The search was still improving, so it is worth continuing.",
                "label": f"Add {format_count(extra_trial_count, 'trial')}",
                "action": {"kind": "extend", "trials": extra_trial_count},
            }
        )
    return {"gain": assess_baseline_gain(findings), "prospect": forecast, "advice": advice}
