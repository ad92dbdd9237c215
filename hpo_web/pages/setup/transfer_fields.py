"""The transfer learning fields of the set-up forms."""

from typing import Any

from django import forms

from hpo_web.core.option_fields import create_choice_field
from hpo_web.studies.services.transfer import explain_unused_sources
from optimizer.catalog.transfer import TRANSFER_STRATEGIES


class TransferForm(forms.Form):
    """The choice of past studies to learn from.

    It records the deselected studies, so submitting before the proposals have loaded uses all of them.
    """

    past = forms.ChoiceField(
        label="Use the selected studies",
        required=False,
        choices=[("auto", "Yes, unless I set a seed"), ("proposed", "Yes, always"), ("none", "No")],
    )
    transfer = create_choice_field(TRANSFER_STRATEGIES, "Transfer strategy", initial="auto")

    @property
    def excluded_source_ids(self) -> list[int]:
        """The ids of the proposed studies that the user deselected."""
        proposed_ids, selected_ids = (
            forms.MultipleHiddenInput().value_from_datadict(self.data, self.files, name) or []
            for name in ("offered", "source")
        )
        return sorted(
            {int(pk) for pk in proposed_ids if pk not in selected_ids and pk.isdecimal() and len(pk) < 19}
        )

    @property
    def transfer_disabled_reason(self) -> str:
        """Why the current settings use no past studies, or an empty string if they do."""
        values: list[Any] = [self[name].value() for name in ("past", "seed", "method")]
        return explain_unused_sources(*values)
