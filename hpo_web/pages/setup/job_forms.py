"""The form that sets up one workflow on several datasets."""

from typing import Any

from django import forms
from pydantic import ValidationError

from hpo_web.accounts.models import User
from hpo_web.core.option_fields import AUTOMATIC, create_choice_field, create_number_field
from hpo_web.datasets.errors import parse_reading_overrides
from hpo_web.datasets.models import Dataset
from hpo_web.datasets.services import merge_overrides, reread_dataset
from hpo_web.datasets.targets import guess_target
from hpo_web.pages.setup.forms import ProjectForm
from hpo_web.studies.schemas import DEFAULT_TRIALS, MAX_NAME_LENGTH, MAX_SEED, MAX_TRIALS
from hpo_web.studies.services.jobs import MAX_TABLES, JobRequest
from optimizer import InputError
from optimizer.catalog.learning import WORKFLOWS
from optimizer.catalog.transfer import TRANSFER_STRATEGIES

MAX_LISTED_DATASETS = 100  # The newest datasets are listed.


class JobForm(ProjectForm):
    """The set-up form of a job, with a checkbox and a target field for each dataset."""

    name = forms.CharField(
        label="Name",
        required=False,
        max_length=MAX_NAME_LENGTH,
        widget=forms.TextInput({"placeholder": AUTOMATIC}),
    )
    workflow = create_choice_field(WORKFLOWS, "Workflow", initial="auto")
    trials = forms.IntegerField(
        label="Trials for each dataset", min_value=1, max_value=MAX_TRIALS, initial=DEFAULT_TRIALS
    )
    transfer = create_choice_field(TRANSFER_STRATEGIES, "Transfer strategy", initial="scot")
    seed = create_number_field(
        forms.IntegerField,
        "Seed",
        help_text="Set a seed to make the job reproducible. It then uses no past studies.",
        min_value=0,
        max_value=MAX_SEED,
    )

    def __init__(self, user: User, data: Any = None) -> None:
        super().__init__(data)
        self.add_project_field(user)
        datasets = Dataset.objects.writable_by(user).defer("preview").order_by("-pk")[:MAX_LISTED_DATASETS]
        self.datasets = [dataset for dataset in datasets if not dataset.blocking_notices]
        for dataset in self.datasets:
            self.fields[f"use.{dataset.pk}"] = forms.BooleanField(label=dataset.name, required=False)
            self.fields[f"target.{dataset.pk}"] = forms.ChoiceField(
                required=False,
                choices=[(column["name"], column["name"]) for column in dataset.columns],
                initial=guess_target(dataset),
                widget=forms.Select({"aria-label": f"Column to predict in {dataset.name}"}),
            )

    @property
    def rows(self) -> list[tuple[Dataset, forms.BoundField, forms.BoundField]]:
        """Each dataset with its checkbox and its target field."""
        return [
            (dataset, self[f"use.{dataset.pk}"], self[f"target.{dataset.pk}"]) for dataset in self.datasets
        ]

    def _get_selected_ids(self) -> list[int]:
        return [dataset.pk for dataset in reversed(self.datasets) if self.cleaned_data[f"use.{dataset.pk}"]]

    def apply_answer(self) -> dict[str, Any] | None:
        """Read a dataset again with the posted answer to a question about its target.

        Returns:
            The form data for the reread dataset, which has a new id if a study uses the old one. None if no
            answer was posted.
        """
        for dataset in self.datasets:
            if answer := self.data.get(f"answer.{dataset.pk}"):
                new_dataset = reread_dataset(
                    dataset, merge_overrides(dataset.overrides, parse_reading_overrides(answer))
                )
                data = dict(self.data.items())
                for name in ("use", "target"):
                    data[f"{name}.{new_dataset.pk}"] = data.pop(f"{name}.{dataset.pk}", "")
                return data
        return None

    def to_request(self) -> JobRequest:
        """Convert the cleaned data to a `JobRequest`. Raise `InputError` if the dataset count is invalid."""
        data = self.cleaned_data
        tables = [{"dataset": pk, "target": data[f"target.{pk}"]} for pk in self._get_selected_ids()]
        fields = {name: data[name] for name in JobRequest.model_fields if data.get(name) not in (None, "")}
        try:
            return JobRequest.model_validate(fields | {"tables": tables})
        except ValidationError:
            raise InputError("tables", f"Select from 2 to {MAX_TABLES} datasets.") from None

    def get_field_name(self, request_field: str) -> str:
        """Map `request_field`, a path in `JobRequest` such as "tables.1.target", to a field of this form."""
        name, *subfields = request_field.split(".")
        if name == "tables" and subfields:
            return f"target.{self._get_selected_ids()[int(subfields[0])]}"
        return name
