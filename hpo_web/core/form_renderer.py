"""The renderer of all forms."""

from django.forms.renderers import TemplatesSetting


class FormRenderer(TemplatesSetting):
    """A renderer that uses this project's field template for `field.as_field_group`."""

    field_template_name = "partials/field.html"
