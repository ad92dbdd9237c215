"""The form that sets up a study on a table."""

from typing import Any

from django import forms

from hpo_web.accounts.models import User
from hpo_web.core.option_fields import AUTOMATIC, create_choice_field, create_number_field
from hpo_web.datasets.models import Dataset
from hpo_web.datasets.targets import guess_target
from hpo_web.pages.setup.column_fields import ColumnChoiceField, MultipleColumnChoiceField
from hpo_web.pages.setup.forms import BaseStudyForm
from optimizer.catalog.entries import CatalogOption
from optimizer.catalog.learning import (
    DEFAULT_IMAGE_WORKFLOW,
    METRICS,
    RESOURCE_LIMIT_LABELS,
    RESOURCE_METRICS,
    TASK_TYPES,
    VALIDATION_SCHEMES,
    WORKFLOWS,
)
from optimizer.tables.samples import SAMPLES


def _get_default_workflow(dataset: Dataset) -> str:
    if dataset.reading.get("image_shape"):
        return DEFAULT_IMAGE_WORKFLOW
    preferred_workflow = SAMPLES[dataset.sample].workflow if dataset.sample else "auto"
    return "auto" if WORKFLOWS[preferred_workflow].missing_extra_message else preferred_workflow


class TableStudyForm(BaseStudyForm):
    """The set-up form of a study on `dataset`."""

    target = ColumnChoiceField(label="Target", help_text="The column to predict.")
    features = MultipleColumnChoiceField(required=False)
    keep = MultipleColumnChoiceField(required=False, widget=forms.MultipleHiddenInput)
    workflow = create_choice_field(WORKFLOWS, "Workflow", initial="auto")
    task = forms.ChoiceField(
        label="Task",
        required=False,
        choices=[("", AUTOMATIC), *((task_type, task_type.title()) for task_type in TASK_TYPES)],
    )
    metric = create_choice_field(METRICS, "Metric", AUTOMATIC)
    positive = forms.CharField(
        label="Positive class",
        required=False,
        widget=forms.TextInput({"placeholder": AUTOMATIC}),
        help_text="For precision, recall and F1.",
    )
    weight = ColumnChoiceField(label="Weight column", required=False)
    validation = create_choice_field(VALIDATION_SCHEMES, "Validation", AUTOMATIC)
    split_by = ColumnChoiceField(label="Group or time column", required=False)
    folds = create_number_field(forms.IntegerField, "Folds", AUTOMATIC)
    repeats = create_number_field(forms.IntegerField, "Repeats", AUTOMATIC)
    test_share = create_number_field(
        forms.FloatField, "Test fraction", AUTOMATIC, "Between 0 and 1. The search never uses the test set."
    )
    test_dataset = forms.TypedChoiceField(
        label="Your own test file",
        required=False,
        coerce=int,
        empty_value=None,
        help_text="One of your datasets.",
    )
    objectives = forms.MultipleChoiceField(
        label="Also minimize",
        required=False,
        choices=list(RESOURCE_METRICS.items()),
        widget=forms.CheckboxSelectMultiple,
    )
    default_space = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, user: User, dataset: Dataset, data: Any = None) -> None:
        names = [column["name"] for column in dataset.columns]
        default_features = [column["name"] for column in dataset.columns if not column["left_out"]]
        target, workflow = guess_target(dataset), _get_default_workflow(dataset)
        super().__init__(data, initial={"target": target, "features": default_features, "workflow": workflow})
        self.dataset = dataset
        self.add_project_field(user, dataset.project_id)
        columns = [(name, name) for name in names]
        numeric_columns = [
            (column["name"], column["name"]) for column in dataset.columns if column["kind"] == "number"
        ]
        other_datasets = Dataset.objects.writable_by(user).exclude(original=dataset.original).order_by("-pk")
        for name, choices in {
            "target": columns,
            "features": columns,
            "keep": columns,
            "weight": [("", "None"), *numeric_columns],
            "split_by": [("", "None"), *columns],
            "test_dataset": [("", "None: hold out rows"), *other_datasets.values_list("pk", "name")],
        }.items():
            self.fields[name].choices = choices  # type: ignore[attr-defined]
        self.fields["workflow"].help_text = WORKFLOWS[DEFAULT_IMAGE_WORKFLOW].missing_extra_message or ""
        self.fields["name"].widget.attrs["placeholder"] = AUTOMATIC
        self.fields["space"].help_text = "A hyperparameter that you remove keeps its untuned value."
        self.add_options(
            "limits",
            (
                CatalogOption(name, f"Limit: {label.lower()}", float, low=0)
                for name, label in RESOURCE_LIMIT_LABELS.items()
            ),
        )
        for field in (*self.groups["limits"], *self.groups["stop"]):
            field.field.widget.attrs["placeholder"] = "None"

    @property
    def is_space_edited(self) -> bool:
        tokens = (self["space"].value() or "").split()
        return bool(tokens) and tokens != (self["default_space"].value() or "").split()

    def get_request_fields(self) -> dict[str, Any]:
        """Return the request fields, with the feature checkboxes converted to `keep` and `drop` lists.

        A column is listed only if its checkbox differs from the default, or if the user explicitly kept it.
        """
        data = self.cleaned_data
        selected_names, explicitly_kept = set(data["features"]), set(data["keep"])
        drop_reasons = {column["name"]: column["left_out"] for column in self.dataset.columns}
        return super().get_request_fields() | {
            "dataset": self.dataset.pk,
            "features": None,
            "keep": [
                name
                for name in drop_reasons
                if name in selected_names and (drop_reasons[name] or name in explicitly_kept)
            ],
            "drop": [name for name in drop_reasons if name not in selected_names and not drop_reasons[name]],
            "limits": self.get_option_values("limits"),
        }
