"""The form for a dataset's reading options."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.http import QueryDict

from hpo_web.core.option_fields import OptionGroupsForm
from hpo_web.datasets.errors import parse_reading_overrides
from hpo_web.datasets.models import Dataset
from hpo_web.datasets.services import merge_overrides
from optimizer.catalog.entries import CatalogOption
from optimizer.tables.schema import READING_OPTIONS, SEPARATOR_NAMES


def _build_reading_options(dataset: Dataset) -> Iterator[CatalogOption]:
    """Yield the reading options, with the values detected in the file of `dataset` as their defaults."""
    separator_names = {character: name for name, character in reversed(SEPARATOR_NAMES.items())}
    for option in READING_OPTIONS:
        detected = None if option.name in dataset.overrides else dataset.reading.get(option.name)
        if option.name == "separator":
            yield replace(option, default=separator_names.get(detected or "", detected))
        elif option.name != "sheet":
            yield replace(option, default=detected)
        elif dataset.sheets:
            yield replace(option, default=detected, choices=tuple(dataset.sheets))


class ReadingForm(OptionGroupsForm):
    """The form that overrides a dataset's reading options and column kinds, and applies notices' fixes."""

    def __init__(self, dataset: Dataset, data: QueryDict | None = None) -> None:
        labels = {True: "yes", False: "no"}
        initial = {
            f"reading.{name}": labels[value] if isinstance(value, bool) else value
            for name, value in dataset.overrides.items()
        }
        super().__init__(data, initial=initial)
        self.dataset = dataset
        self._post_data = data or QueryDict()
        self.add_options("reading", _build_reading_options(dataset))

    def get_overrides(self) -> dict[str, Any]:
        """Return the dataset's reading overrides with the submitted changes applied."""
        dataset = self.dataset
        option_names = {option.name for option in READING_OPTIONS}
        overrides = {name: value for name, value in dataset.overrides.items() if name not in option_names}
        overrides |= self.get_option_values("reading")
        column_kinds = zip(dataset.columns, self._post_data.getlist("kind"), strict=False)
        changes = [
            {"kinds": {column["name"]: kind}} for column, kind in column_kinds if kind != column["kind"]
        ]
        for notice_index, notice in enumerate(dataset.notices):
            for fix_index, (_, fields) in enumerate(notice["fixes"]):
                if self._post_data.get("fix") == f"{notice_index}.{fix_index}":
                    changes.append(fields)
        if answer := self._post_data.get("answer"):  # The answer to an `AmbiguousTargetError`
            changes.append(parse_reading_overrides(answer))
        return merge_overrides(overrides, *changes)
