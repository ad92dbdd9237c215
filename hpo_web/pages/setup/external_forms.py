"""Forms for studies without a table: external, manual and plug-in studies."""

from typing import Any

from django import forms

from hpo_web.core.option_fields import AUTOMATIC, create_number_field
from hpo_web.pages.setup.forms import BaseStudyForm
from hpo_web.spaces import text_formats

EXTERNAL_EXAMPLE_SPACE = {
    "lr": {"type": "float", "low": 0.00001, "high": 0.1, "log": True},
    "layers": {"type": "int", "low": 1, "high": 4},
    "optimizer": {"type": "categorical", "choices": ["adam", "sgd"]},
}
MANUAL_EXAMPLE_SPACE = {
    "temperature": {"type": "int", "low": 160, "high": 230, "step": 5},
    "minutes": {"type": "int", "low": 15, "high": 45},
    "flour": {"type": "categorical", "choices": ["wheat", "rye", "spelt"]},
}


def create_direction_field(label: str) -> forms.ChoiceField:
    """Create a required choice between minimizing and maximizing, with `label` and no default."""
    return forms.ChoiceField(
        label=label,
        choices=[("", "Choose…"), ("minimize", "Lower is better"), ("maximize", "Higher is better")],
        error_messages={"required": "Choose whether a lower or a higher score is better."},
    )


class _RequiredSpaceForm(BaseStudyForm):
    def set_initial_space(self, spec: dict[str, Any], constraints: list[Any]) -> None:
        self.fields["space"].required = True
        self.fields["space"].widget.attrs["rows"] = 10
        self.initial["space"] = text_formats.format_json(spec, constraints)


class ExternalStudyForm(_RequiredSpaceForm):
    """The set-up form of a study whose trials run on external workers."""

    metric = forms.CharField(
        label="Name of the score", required=False, widget=forms.TextInput({"placeholder": "value"})
    )
    direction = create_direction_field("Goal")
    max_steps = create_number_field(
        forms.IntegerField,
        "Steps in a full run",
        "None",
        "For example, epochs. Enables early discarding (pruning).",
        min_value=1,
    )

    def __init__(self, data: Any = None) -> None:
        super().__init__(data)
        self.set_initial_space(EXTERNAL_EXAMPLE_SPACE, [])
        del self.fields["queue"]
        self.fields["name"].widget.attrs["placeholder"] = "Untitled study"
        self.fields["parallel"].help_text = "The maximum number of trials at a time, over all machines."
        self.fields["trial_seconds"].help_text = "The agent stops a program that takes longer."
        for name in ("parallel", "trial_seconds"):
            self.fields[name].widget.attrs["placeholder"] = "No limit"


class ManualStudyForm(ExternalStudyForm):
    """The set-up form of a study whose results are entered manually."""

    def __init__(self, data: Any = None) -> None:
        super().__init__(data)
        self.set_initial_space(MANUAL_EXAMPLE_SPACE, [])
        self.initial["trials"] = None
        for name in ("max_steps", "trial_seconds", "discarding"):
            del self.fields[name]

    def get_request_fields(self) -> dict[str, Any]:
        return super().get_request_fields() | {"by_hand": True}


class PluginStudyForm(_RequiredSpaceForm):
    """The set-up form of a study that runs a workflow plug-in."""

    def __init__(self, plugin: dict[str, Any], data: Any = None) -> None:
        super().__init__(data)
        self.plugin = plugin
        self.set_initial_space(plugin["space"], plugin["constraints"])
        self.fields["name"].widget.attrs["placeholder"] = AUTOMATIC

    def get_request_fields(self) -> dict[str, Any]:
        return super().get_request_fields() | {"workflow": self.plugin["name"]}
