"""The fixture that fails a test when a template looks up a missing attribute."""

import pytest
from django.template import Context, Template

from hpo_web.studies.models import Study


@pytest.mark.parametrize(
    "source", ["{{ study.renamed }}", "{% if study.name and study.renamed %}{% endif %}"]
)
def test_missing_attribute_is_recorded(source, missing_template_attributes):
    Template(source).render(Context({"study": Study(name="Churn")}))
    assert "Study has no attribute 'renamed'" in missing_template_attributes.pop()


def test_optional_key_or_variable_is_not_recorded(missing_template_attributes):
    Template("{{ report.error }}{% if offline %}{% endif %}").render(Context({"report": {}}))
    assert not missing_template_attributes
