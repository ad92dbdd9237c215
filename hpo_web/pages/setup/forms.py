"""Base classes of the set-up forms. They build a `StudyRequest`, which the creation service validates."""

from typing import Any

from django import forms

from hpo_web.accounts.access import WRITER_ROLES, list_projects
from hpo_web.accounts.models import User
from hpo_web.core.option_fields import AUTOMATIC, OptionGroupsForm, create_choice_field, create_number_field
from hpo_web.pages.setup.transfer_fields import TransferForm
from hpo_web.pages.space_field import create_space_field
from hpo_web.spaces import text_formats
from hpo_web.studies import schemas
from hpo_web.studies.schemas import MAX_NAME_LENGTH, StudyRequest
from optimizer.catalog.methods import METHODS
from optimizer.catalog.rules import DISCARDING_RULES, RERUN_OPTIONS, STOP_OPTIONS
from optimizer.samplers.uniform import chance_of_top

_FIELDS_BY_SECTION = {  # The fields in each collapsible section of the page.
    "model": ("name", "workflow", "task", "metric", "positive", "weight", "objectives", "limits"),
    "validation": ("validation", "split_by", "folds", "repeats", "test_share", "test_dataset"),
    "search": (
        *("method", "options", "discarding", "discarding_options"),
        *("seed", "parallel", "trial_seconds", "queue"),
    ),
    "stopping": ("stop", "reruns", "rerun_options"),
    "space": ("space",),
}


class ProjectForm(forms.Form):
    """A form with an optional choice of project."""

    def add_project_field(self, user: User, initial: int | None = None) -> None:
        """Add the `project` field, with the id `initial` selected, if `user` can write to any project."""
        if projects := list(list_projects(user, WRITER_ROLES).values_list("pk", "name")):
            self.fields["project"] = forms.TypedChoiceField(
                label="Project",
                required=False,
                coerce=int,
                empty_value=None,
                choices=[("", "None: private to me"), *projects],
                initial=initial,
                help_text="Its members see the study and its data.",
            )


class BaseStudyForm(OptionGroupsForm, TransferForm, ProjectForm):
    """The fields that all studies share: budget, search space and search settings."""

    name = forms.CharField(label="Name", required=False, max_length=MAX_NAME_LENGTH)
    trials = create_number_field(
        forms.IntegerField, "Trials", "No limit", min_value=1, initial=schemas.DEFAULT_TRIALS
    )
    minutes = create_number_field(forms.FloatField, "Time budget (minutes)", "No limit", min_value=0)
    space = create_space_field()
    method = create_choice_field(METHODS, "Method", initial="auto")
    discarding = create_choice_field(DISCARDING_RULES, "Early discarding", "Default")
    seed = create_number_field(
        forms.IntegerField,
        "Seed",
        AUTOMATIC,
        "Set a seed to make the study reproducible. Past studies are then used only if you ask for them.",
        min_value=0,
    )
    parallel = create_number_field(
        forms.IntegerField, "Run in parallel", AUTOMATIC, "One per core, or 1 with a seed.", min_value=1
    )
    trial_seconds = create_number_field(
        forms.FloatField, "Time limit of a trial (seconds)", schemas.DEFAULT_TRIAL_SECONDS, min_value=0
    )
    queue = forms.CharField(
        label="Worker queue",
        required=False,
        widget=forms.TextInput({"placeholder": AUTOMATIC}),
        help_text="For example, gpu. The Workers page lists the queues.",
    )
    reruns = forms.BooleanField(
        label="Rerun the finalists",
        required=False,
        help_text="Repeats the best trials with other seeds, and recommends by mean score.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, catalog, group in (
            ("method", METHODS, "options"),
            ("discarding", DISCARDING_RULES, "discarding_options"),
        ):
            if entry := catalog.get(self[name].value()):
                self.add_options(group, entry.options)
                self.fields[name].help_text = entry.summary
        self.add_options("stop", STOP_OPTIONS)
        self.add_options("rerun_options", RERUN_OPTIONS)

    @property
    def random_search_hint(self) -> str:
        """The probability that random search finds a top configuration. Empty for other methods."""
        trials = getattr(self, "cleaned_data", {}).get("trials")
        if self["method"].value() != "random" or not trials:
            return ""
        top_1, top_5 = (f"{min(chance_of_top(fraction, trials), 0.999):.1%}" for fraction in (0.01, 0.05))
        return f"{trials:,} random trials hit the top 1% with a chance of {top_1}, the top 5% with {top_5}."

    @property
    def invalid_sections(self) -> set[str]:
        """The collapsible sections that contain an error, which the page opens."""
        invalid_names = {name.partition(".")[0] for name in self.errors}
        return {section for section, names in _FIELDS_BY_SECTION.items() if invalid_names.intersection(names)}

    def get_request_fields(self) -> dict[str, Any]:
        """Return the cleaned data as fields of a `StudyRequest`."""
        data = self.cleaned_data
        fields = {name: data[name] for name in StudyRequest.model_fields if data.get(name) not in (None, "")}
        fields |= {
            group: self.get_option_values(group) for group in ("options", "discarding_options", "stop")
        }
        fields["past_except"] = self.excluded_source_ids
        fields["reruns"] = (self.get_option_values("rerun_options") or True) if data["reruns"] else None
        fields["seconds"] = None if data["minutes"] is None else 60 * data["minutes"]
        if fields.pop("space", None) and self.is_space_edited:
            fields["space"], fields["constraints"] = text_formats.parse_space(data["space"])
        return fields

    @property
    def is_space_edited(self) -> bool:
        """Whether the space field replaces the workflow's default search space."""
        return True

    def to_request(self) -> StudyRequest:
        """Convert the cleaned data to a `StudyRequest`."""
        return StudyRequest.from_fields(self.get_request_fields())
