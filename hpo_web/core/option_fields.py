"""Form fields for the entries and options of a catalog."""

from collections.abc import Iterable
from typing import Any

from django import forms

from optimizer.catalog.entries import Catalog, CatalogOption

AUTOMATIC = "Automatic"


def create_option_field(option: CatalogOption) -> forms.Field:
    """Create an optional form field for `option`. A blank input gives None, which selects the default."""
    field_options: dict[str, Any] = {"label": option.label, "help_text": option.help, "required": False}
    if option.kind is bool:
        default = AUTOMATIC if option.default is None else f"Default ({'yes' if option.default else 'no'})"
        choices = [("", default), ("yes", "Yes"), ("no", "No")]
        return forms.TypedChoiceField(choices=choices, coerce="yes".__eq__, empty_value=None, **field_options)
    default = AUTOMATIC if option.default is None else str(option.default)
    if option.choices:
        choices = [("", default if option.default is None else f"Default ({default})")]
        choices += [(choice, choice) for choice in option.choices]
        return forms.TypedChoiceField(choices=choices, empty_value=None, **field_options)
    field: forms.Field
    if option.kind is str:
        field = forms.CharField(empty_value=None, strip=False, **field_options)
    else:
        field_class: Any = forms.IntegerField if option.kind is int else forms.FloatField
        field = field_class(min_value=option.low, max_value=option.high, **field_options)
    field.widget.attrs["placeholder"] = default
    return field


def create_number_field(
    field_class: Any, label: str, placeholder: object = AUTOMATIC, help_text: str = "", **options: Any
) -> Any:
    """Create an optional number field.

    Args:
        field_class: `IntegerField` or `FloatField`.
        label: The text above the input.
        placeholder: What a blank input means.
        help_text: The explanation that accompanies the input.
        **options: Further arguments of `field_class`, such as `min_value`.
    """
    widget = forms.NumberInput({"placeholder": placeholder})
    return field_class(label=label, required=False, widget=widget, help_text=help_text, **options)


def create_choice_field(
    catalog: Catalog, label: str, blank_label: str = "", **options: Any
) -> forms.ChoiceField:
    """Create an optional select of the entries of `catalog`. `blank_label` adds an empty first choice.

    `label` and `options` are passed to the field.
    """
    choices = [(name, entry.label) for name, entry in catalog.items()]
    return forms.ChoiceField(
        label=label, choices=[("", blank_label)] * bool(blank_label) + choices, required=False, **options
    )


class OptionGroupsForm(forms.Form):
    """A form with groups of catalog options. The option `kappa` of the group `options` is `options.kappa`."""

    def add_options(self, group: str, options: Iterable[CatalogOption]) -> None:
        """Add a field for each of `options` to `group`."""
        for option in options:
            self.fields[f"{group}.{option.name}"] = create_option_field(option)

    @property
    def groups(self) -> dict[str, list[forms.BoundField]]:
        """The bound option fields, by group."""
        groups: dict[str, list[forms.BoundField]] = {}
        for name in self.fields:
            group, separator, _ = name.partition(".")
            if separator:
                groups.setdefault(group, []).append(self[name])
        return groups

    def get_option_values(self, group: str) -> dict[str, Any]:
        """Return the cleaned values of the options in `group` by name, omitting blank ones."""
        prefix = f"{group}."
        values = {name: value for name, value in self.cleaned_data.items() if value is not None}
        return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}
