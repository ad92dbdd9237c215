"""Forms that edit a study or a saved space. The services validate the values that they collect."""

from typing import Any

from django import forms

from hpo_web.core.option_fields import create_number_field
from hpo_web.pages.space_field import create_space_field
from hpo_web.spaces import text_formats
from hpo_web.studies.models import Study
from hpo_web.studies.schemas import MAX_NAME_LENGTH
from hpo_web.studies.services import management
from hpo_web.studies.services.budgets import BudgetUpdate
from optimizer import Space


class BudgetForm(forms.Form):
    """The budget and limits of an existing study."""

    trials = create_number_field(forms.IntegerField, "Total trials", "No limit", min_value=0)
    minutes = create_number_field(forms.FloatField, "Total minutes", "No limit", min_value=0)
    parallel = create_number_field(forms.IntegerField, "Run in parallel", "No limit", min_value=0)
    trial_seconds = create_number_field(
        forms.FloatField, "Time limit of a trial (seconds)", "No limit", min_value=0
    )
    drop_stop_rules = forms.BooleanField(label="Remove the stop conditions", required=False)

    def __init__(self, study: Study, data: Any = None) -> None:
        self.study = study
        initial = {
            "trials": study.budget_trials,
            "minutes": study.budget_seconds and f"{study.budget_seconds / 60:.6g}",
            "parallel": study.parallel,
            "trial_seconds": study.trial_seconds and f"{study.trial_seconds:.10g}",
        }
        super().__init__(data, initial=initial)
        self.fields["trials"].help_text = f"{study.spent_trial_count:,} used."
        self.fields["minutes"].help_text = f"{study.seconds_spent / 60:,.1f} used."
        if not study.search.get("stop"):
            del self.fields["drop_stop_rules"]
        if study.runner == Study.Runner.MANUAL:
            del self.fields["trial_seconds"]

    def to_budget(self) -> BudgetUpdate:
        """Convert the cleaned data to a `BudgetUpdate`."""
        fields = dict(self.cleaned_data)
        minutes = fields.pop("minutes")
        # The initial value is rounded, so submitting it unchanged keeps the exact budget.
        initial_minutes = self.initial["minutes"] and float(self.initial["minutes"])
        seconds = self.study.budget_seconds if minutes == initial_minutes else minutes and 60 * minutes
        return BudgetUpdate(seconds=seconds, **fields)


class DescriptionForm(forms.Form):
    """The name, tags and notes of a study."""

    name = forms.CharField(label="Name", max_length=MAX_NAME_LENGTH)
    tags = forms.CharField(label="Tags", required=False, help_text="Separate tags with commas.")
    notes = forms.CharField(
        label="Notes",
        required=False,
        widget=forms.Textarea({"rows": 5}),
        help_text="Notes are shown on the Overview tab.",
    )

    def __init__(self, study: Study, data: Any = None) -> None:
        super().__init__(
            data, initial={"name": study.name, "tags": ", ".join(study.tags), "notes": study.notes}
        )

    def to_description(self) -> management.MetadataUpdate:
        """Convert the cleaned data to a `MetadataUpdate`."""
        data = self.cleaned_data
        tags = [tag.strip() for tag in data["tags"].split(",")]
        return management.MetadataUpdate(
            name=data["name"], tags=tags, notes=data["notes"].replace("\r\n", "\n")
        )


class SpaceForm(forms.Form):
    """A search space as JSON or YAML text."""

    space = create_space_field(required=True)

    def to_space(self) -> Space:
        """Parse the text, or raise `InputError` if it is not a valid search space."""
        return Space.from_dict(*text_formats.parse_space(self.cleaned_data["space"]))


class StudySpaceForm(SpaceForm):
    """An edit of a study's search space. `based_on` is the version that was edited, to detect conflicts."""

    based_on = forms.IntegerField(widget=forms.HiddenInput)


class SavedSpaceForm(SpaceForm):
    """A search space and the name to save it under."""

    name = forms.CharField(label="Name")
