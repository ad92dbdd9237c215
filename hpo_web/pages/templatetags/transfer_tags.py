"""Template tags for the transfer learning section of the dashboard."""

from django import template
from django.template import Context

from hpo_web.studies.models import Study
from hpo_web.studies.services import transfer

register = template.Library()


@register.simple_tag(takes_context=True)
def get_source_weights(context: Context, study: Study) -> list[transfer.WeightedSource]:
    """Return the sources of `study` and their weights, hiding those the viewer in `context` cannot read."""
    return transfer.get_weighted_sources(study, None if study.is_opened_by_link else context["request"].user)


register.simple_tag(transfer.describe_weights, name="describe_transfer_status")
