"""Translation between the codings of a Boolean column, such as TRUE/FALSE, yes/no and 1/0."""

import re
from collections.abc import Collection, Iterable

from optimizer.tables.names import fold_text

_BOOLEAN_BY_WORD = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "wahr", "ja", "vrai", "oui", "verdadero", "sí"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "falsch", "nein", "faux", "non", "falso"), False),
}


def parse_boolean(label: str) -> bool | None:
    """Return the Boolean that `label` spells, or None if it spells neither."""
    return _BOOLEAN_BY_WORD.get(re.sub(r"[.,]0*$", "", fold_text(label)))


def map_booleans(labels: Iterable[str], levels: Collection[str]) -> dict[str, str]:
    """Map unmatched `labels` to the `levels` that have the same Boolean value.

    Returns:
        An empty mapping unless `levels` are one true and one false value and every label is a
        Boolean. The 1 of a column coded 1/2 is therefore not read as true.
    """
    if len(levels) != 2:
        return {}
    level_by_boolean = {parse_boolean(level): level for level in levels}
    boolean_by_label = {label: parse_boolean(label) for label in labels}
    if level_by_boolean.keys() != {False, True} or None in boolean_by_label.values():
        return {}
    return {label: level_by_boolean[boolean] for label, boolean in boolean_by_label.items()}
