"""Template tags and filters for the dashboard."""

from typing import Any

import numpy as np
import orjson
from django import template
from django.template import Context
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from hpo_web.analyses import trial_columns
from hpo_web.core.formatting import format_number
from hpo_web.pages.dashboard.study_dashboard import StudyDashboard
from hpo_web.pages.figures import base
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.services.failures import get_cause
from optimizer import confidence_intervals
from optimizer.catalog.learning import RESOURCE_LIMIT_LABELS
from optimizer.versions import describe_version_changes

register = template.Library()
register.filter("get_error_cause", get_cause)
register.filter(describe_version_changes)


@register.simple_tag(takes_context=True)
def get_dashboard(context: Context) -> StudyDashboard:
    """Return the context's dashboard, or create one, so that study_base.html needs only `study`."""
    return context.get("dashboard") or StudyDashboard(context["study"])


def _serialize_numpy(value: np.ndarray | np.generic) -> Any:
    return value.tolist()


@register.simple_tag
def render_plot(name: str, figure: base.Figure, label: str) -> SafeString:
    """Render `figure` for plots.js to draw, with the element id `name` and the accessible name `label`."""
    data = orjson.dumps(figure, default=_serialize_numpy).decode().replace("<", "\\u003c")
    height = f"height: {figure['layout']['height']}px" if "height" in figure["layout"] else ""
    return format_html(
        '<figure class="plot" id="{0}-plot" aria-label="{1}" style="{3}"><div id="{0}" data-preserve></div>'
        '<script type="application/json">{2}</script></figure>',
        name,
        label,
        mark_safe(data),
        height,
    )


@register.filter
def get_display_state(trial: Trial) -> str:
    """Return the state shown for `trial`, which can also be "excluded" or "lost"."""
    return trial_columns.get_display_state(trial.state, trial.excluded, trial.lease_expiry_count)


@register.filter
def sort_parameters(params: dict[str, Any], study: Study) -> list[tuple[str, Any]]:
    """Return the items of `params` in the order of the study's search space."""
    return list(study.space.order_params(params).items())


@register.filter
def list_items(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return `mapping.items()`. In a template, `mapping.items` would first look up a key named "items"."""
    return list(mapping.items())


@register.filter
def format_interval(estimate: dict[str, Any] | None) -> str:
    """Format the confidence interval of `estimate`, or return "No interval" if it has a reason for none."""
    if not estimate:
        return ""
    if estimate["low"] is None:
        return "No interval" if estimate.get("no_interval_reason") else ""
    return confidence_intervals.format_interval(estimate["low"], estimate["high"], estimate["value"])


@register.filter
def format_metric_name(name: str) -> str:
    """Return the label of a built-in metric, or `name` unchanged for any other metric."""
    return (RESOURCE_LIMIT_LABELS | {"best_epoch": "Best epoch"}).get(name, name)


@register.filter
def format_signed(value: float | None) -> str:
    """Format `value` to three significant digits, with a plus sign if it is positive."""
    return f"{'+' * bool(value and value > 0)}{format_number(value, 3)}"


@register.filter
def format_percent(fraction: float | None) -> str:
    """Format `fraction` as a percentage without decimals, or as a dash if it is None."""
    return "–" if fraction is None else f"{fraction:.0%}"
