"""The form that confirms how an imported file is interpreted."""

import json
from typing import Any

from django import forms

from hpo_web.accounts.models import User
from hpo_web.datasets.services import merge_overrides
from hpo_web.importing.schemas import ImportProposal, ImportRequest
from hpo_web.importing.services import ARCHIVE_SOURCE
from hpo_web.pages.setup.external_forms import create_direction_field
from hpo_web.pages.setup.forms import ProjectForm
from hpo_web.pages.space_field import create_space_field
from hpo_web.spaces import text_formats
from hpo_web.studies.schemas import MAX_NAME_LENGTH
from optimizer import InputError


def parse_import_request(data: Any) -> ImportRequest:
    """Parse the options in the posted `data` that determine how the file is read, or raise `InputError`."""
    try:
        reading_options = merge_overrides(
            *(json.loads(data.get(name) or "{}") for name in ("reading", "fix"))
        )
    except (json.JSONDecodeError, AttributeError, RecursionError):
        raise InputError("reading", "The reading options are invalid. Choose the file again.") from None
    columns: dict[str, Any] = {name: data.get(name) or None for name in ("score", "test_score", "study")}
    return ImportRequest(reading=reading_options, **columns)


class ImportConfirmationForm(ProjectForm):
    """A form with the fields that `proposal` leaves for the user to confirm or complete."""

    name = forms.CharField(label="Name", required=False, max_length=MAX_NAME_LENGTH)
    reading = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(
        self, user: User, proposal: ImportProposal, import_request: ImportRequest, data: Any = None
    ) -> None:
        super().__init__(data)
        self.import_request = import_request
        self.initial = {"name": proposal.name, "reading": json.dumps(import_request.reading)}
        self.initial |= {"score": proposal.score, "test_score": import_request.test_score}
        self.add_project_field(user)
        if len(proposal.studies) > 1:
            self.fields["study"] = forms.ChoiceField(
                label="Study", choices=[(name, name) for name in proposal.studies]
            )
            self.initial["study"] = import_request.study or proposal.name
        columns = [(name, name) for name in proposal.score_columns]
        if columns:
            self.fields["score"] = forms.ChoiceField(label="Score", choices=columns)
        for index, name in enumerate([] if proposal.direction else proposal.objectives):
            self.fields[f"direction.{index}"] = create_direction_field(f"Goal for {name}")
        if columns and not proposal.direction:
            self.fields["test_score"] = forms.ChoiceField(
                label="Test score",
                required=False,
                choices=[("", "None"), *(choice for choice in columns if choice[0] != proposal.score)],
                help_text="It is only reported, and the search never uses it.",
            )
        if proposal.source != ARCHIVE_SOURCE:
            self.fields["max_steps"] = forms.IntegerField(
                label="Steps in a full run",
                required=False,
                min_value=1,
                help_text="Optional. Enables early discarding (pruning).",
            )
            self.fields["by_hand"] = forms.BooleanField(
                label="Continue manually",
                required=False,
                help_text="Enter further results in the browser, without code.",
            )
            self.fields["space"] = create_space_field(required=True)
            self.initial["space"] = text_formats.format_json(proposal.space, [])

    @property
    def option_fields(self) -> list[forms.BoundField]:
        """The visible fields other than the search space."""
        return [field for field in self.visible_fields() if field.name != "space"]

    def to_request(self) -> ImportRequest:
        """Return `import_request` updated with the cleaned data."""
        data = self.cleaned_data
        fields: dict[str, Any] = {"name": data["name"], "project": data.get("project")}
        fields["direction"] = [data[name] for name in self.fields if name.startswith("direction.")] or None
        if "space" in data:
            fields |= {name: data[name] for name in ("max_steps", "by_hand")}
            fields["space"], fields["constraints"] = text_formats.parse_space(data["space"])
        return self.import_request.model_copy(update=fields)
