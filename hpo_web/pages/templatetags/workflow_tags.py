"""Template tags for the parts of the dashboard that depend on a study's workflow."""

from django import template

from hpo_web.studies.models import Study
from optimizer.catalog.learning import WORKFLOWS, WorkflowEntry

register = template.Library()


@register.simple_tag
def get_workflow_entry(study: Study) -> WorkflowEntry | None:
    """Return the catalog entry of the study's workflow, or None if the study has no table."""
    return WORKFLOWS[study.task["workflow"]] if study.task else None


@register.simple_tag(takes_context=True)
def include_workflow_section(context: template.Context, study: Study, page: str) -> str:
    """Render dashboard/workflows/WORKFLOW/`page`.html with `context`, if it exists for `study`."""
    if not study.task:
        return ""
    assert context.template
    try:
        section = context.template.engine.get_template(
            f"dashboard/workflows/{study.task['workflow']}/{page}.html"
        )
    except template.TemplateDoesNotExist:
        return ""
    return section.render(context)
