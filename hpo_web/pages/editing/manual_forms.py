"""Forms for entering the results of a manual study."""

import json
import secrets
from typing import Any

from django import forms

from hpo_web.compute.messages import TrialOutcome
from hpo_web.studies.models import Study
from optimizer.space import Choice


class NumberTextField(forms.FloatField):
    """A float field with a text input, because a browser's number input can read "0,5" as 5."""

    widget = forms.TextInput({"autocomplete": "off"})
    default_error_messages = {"invalid": "Enter a plain number, with a point for decimals, such as 1250.5."}

    def to_python(self, value: Any) -> Any:
        return super().to_python(value and value.strip().replace("−", "-"))


class ResultForm(forms.Form):
    """The result of one trial: a field for each objective and each metric with a limit, and a note."""

    def __init__(self, study: Study, prefix: str, data: Any = None) -> None:
        super().__init__(data, prefix=prefix)
        self._objectives = [objective["name"] for objective in study.objectives]
        self._limited_metrics = [name for name, _ in study.limits]
        self._names = list(dict.fromkeys([*self._objectives, *self._limited_metrics]))
        for index, name in enumerate(self._names):
            self.fields[f"score{index}"] = NumberTextField(label=name)
        self.fields["note"] = forms.CharField(label="Note", required=False, max_length=10_000)

    @property
    def note(self) -> str:
        """The entered note without surrounding whitespace. It is available even if the form is invalid."""
        return (self["note"].value() or "").strip()

    def to_outcome(self) -> TrialOutcome:
        """Convert the cleaned data to a `TrialOutcome`."""
        scores = {name: self.cleaned_data[f"score{index}"] for index, name in enumerate(self._names)}
        metrics = {name: scores[name] for name in self._limited_metrics}
        return TrialOutcome(tuple(scores[name] for name in self._objectives), metrics=metrics)


class CustomResultForm(ResultForm):
    """A configuration that was not suggested, with its result."""

    def __init__(self, study: Study, data: Any = None) -> None:
        super().__init__(study, "own", data)
        space, result_fields = study.space.build_space(), self.fields
        self._parameters, self.fields = space.parameters, {}
        for index, (parameter, condition) in enumerate(zip(space.parameters, space.conditions, strict=True)):
            field_options: dict[str, Any] = {"label": parameter.name, "required": not condition}
            if isinstance(parameter, Choice):
                labels = (
                    choice if isinstance(choice, str) else json.dumps(choice) for choice in parameter.choices
                )
                field: forms.Field = forms.ChoiceField(
                    choices=[("", ""), *enumerate(labels)], **field_options
                )
            else:
                bounds = study.space.spec[parameter.name]
                field = NumberTextField(
                    help_text=f"From {bounds['low']:g} to {bounds['high']:g}.", **field_options
                )
            self.fields[f"parameter{index}"] = field
        self.fields |= result_fields
        self.fields["once"] = forms.CharField(
            widget=forms.HiddenInput, initial=secrets.token_hex(16), max_length=32
        )

    def to_params(self) -> dict[str, Any]:
        """Return the entered hyperparameter values, omitting empty fields."""
        values = [self.cleaned_data[f"parameter{index}"] for index in range(len(self._parameters))]
        return {
            parameter.name: parameter.choices[int(value)] if isinstance(parameter, Choice) else value
            for parameter, value in zip(self._parameters, values, strict=True)
            if value not in (None, "")
        }
