"""A table's metadata: reading options, columns and notices. It is JSON-serializable and needs no pandas."""

import io
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, get_args

from optimizer.catalog.entries import CatalogOption
from optimizer.errors import InputError

Kind = Literal["number", "category", "date", "text", "image"]
KINDS: tuple[Kind, ...] = get_args(Kind)[:-1]  # the kinds that a user can choose for a column

MAX_BYTES = 2**30
MAX_COLUMNS = 10_000

# Increment this whenever a file would give different values, and keep the old rule for old versions:
# stored splits and models index the rows and categories that their own version read.
# Version 2 added durations, units, NA among region codes, and Boolean codings in a second file.
RULES_VERSION = 2

# Names for the separators that are hard to type into a form or a shell.
SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"}

TEST_SPLIT_COLUMN = "for_testing"  # marks the test images of an image set that has a test split

READING_OPTIONS = (
    CatalogOption("sheet", "Sheet", str, help="The sheet of a workbook, by name."),
    CatalogOption("encoding", "Encoding", str, help="Such as utf-8, cp1251 or shift_jis."),
    CatalogOption(
        "separator", "Separator", str, help="One character, or comma, semicolon, tab, space or pipe."
    ),
    CatalogOption("skip_lines", "Lines to skip", int, help="The number of lines above the table.", low=0),
    CatalogOption("header", "Header", bool, help="Whether the first row holds the names of the columns."),
    CatalogOption("decimal", "Decimal mark", str, help="Resolves numbers such as 1,234.", choices=(".", ",")),
    CatalogOption("day_first", "Day first", bool, help="Whether 03/04/2024 is the 3rd of April."),
    CatalogOption("match_case", "Match case", bool, help="Whether Yes and YES are different categories."),
    CatalogOption(
        "ragged",
        "Ragged rows",
        str,
        help="Drop rows with too few or too many cells, or keep them, padded or truncated.",
        choices=("drop", "keep"),
    ),
)


@dataclass(frozen=True)
class Reading:
    """Reading options for a file. An option that is None is inferred from the file.

    Attributes:
        encoding: The text encoding, such as `"cp1251"`.
        separator: One character, or `comma`, `semicolon`, `tab`, `space` or `pipe`.
        decimal: The decimal mark, `"."` or `","`, for columns whose values do not show it.
        header: Whether the first row of the table holds the column names.
        skip_lines: The number of lines above the table.
        sheet: The name of the sheet to read from a workbook.
        day_first: Whether `03/04/2024` is the 3rd of April, for columns whose values do not show the order.
        match_case: Whether different spellings of a category, such as `Yes` and `YES`, stay distinct.
        ragged: Whether to `"drop"` or `"keep"` rows with the wrong number of cells.
        kinds: The kind of each named column: `number`, `category`, `date` or `text`.
        missing: Additional markers of a missing value, by column name.
        drop_lines: The lines to drop, counted from 1.
        keep_lines: The lines to keep although they look like totals, units or notes, counted from 1.
        image_shape: The height, width and channel count of an image set. It is always inferred.
        pixel_range: The pixel values of black and white in an image set. It is always inferred.
        keep_values: Values that are data although they look like placeholders, by column name.
        units: The unit of each number column that has one. It is always inferred.
        rules_version: The version of the inference rules. None means the current version for a new file,
            and version 1 in stored options.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    sheet: str | None = None
    day_first: bool | None = None
    match_case: bool | None = None
    ragged: str | None = None
    kinds: dict[str, Kind] = field(default_factory=dict)
    missing: dict[str, list[str]] = field(default_factory=dict)
    drop_lines: list[int] = field(default_factory=list)
    keep_lines: list[int] = field(default_factory=list)
    image_shape: list[int] | None = None
    pixel_range: list[float] | None = None
    keep_values: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    rules_version: int | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Set the defaults of the fields that an instance pickled in an older model.joblib lacks."""
        vars(self).update(vars(Reading(rules_version=1)) | state)

    def pin_rules_version(self) -> "Reading":
        """Return these stored options with an explicit `rules_version`, which version 1 did not record."""
        return replace(self, rules_version=self.rules_version or 1)

    def has_rules(self, version: int) -> bool:
        """Return whether the inference rules that were added in `version` apply."""
        return (self.rules_version or RULES_VERSION) >= version

    def merged(self, fields: Mapping[str, Any]) -> "Reading":
        """Return a validated copy of these options, updated with `fields`.

        Args:
            fields: New values by option name, such as the fields of a notice's fix. A list or a dict extends
                the current value, and any other value replaces it.

        Raises:
            InputError: If an option is unknown or its value is invalid.
        """
        values = asdict(self)
        for name, value in fields.items():
            if name not in values:
                raise InputError(name, f"Unknown reading option {name!r}. Choose from {', '.join(values)}.")
            if isinstance(values[name], dict) and isinstance(value, dict):
                value = values[name] | value
            elif isinstance(values[name], list) and isinstance(value, list):
                value = values[name] + value
            values[name] = value
        return Reading(**_validate_options(values))


@dataclass(frozen=True)
class Column:
    """The summary of a table's column. The field names are stored in JSON and in model.joblib.

    Attributes:
        name: The unique name of the column.
        kind: The inferred or requested type of its values.
        missing: The number of missing values.
        distinct: The number of distinct non-missing values.
        left_out: Why the column is not a feature by default, such as "looks like an id", or None.
        distribution: The histogram for the preview, as (label, row count) pairs.
        levels: The most frequent categories, whose spellings a second file is mapped to.
        ambiguous_markers: The row count of each missing marker that may be a category.
    """

    name: str
    kind: Kind
    missing: int
    distinct: int
    left_out: str | None = None
    distribution: list[tuple[str, int]] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)
    ambiguous_markers: dict[str, int] | None = None


Fix = tuple[str, dict[str, Any]]  # a button's label, and the fields for `Reading.merged`


@dataclass(frozen=True)
class Notice:
    """A message to the user about how a file was read.

    Attributes:
        message: The text, which names the line or column and the cause.
        blocking: Whether it reports an ambiguity, which must be resolved before a study can start.
        fixes: The choices, as (label, fields) pairs. Pass the fields to `Reading.merged` and read again.
    """

    message: str
    blocking: bool = False
    fixes: list[Fix] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    """The result of reading a file.

    Attributes:
        frame: The data as a pandas DataFrame. By kind, a column's dtype is `float64` or `int64`, `category`,
            `datetime64`, `str`, or `object` for encoded images.
        columns: A summary of each column, with its `name` and `kind`.
        reading: The reading options, with the inferred values filled in.
        notices: Messages about how the file was read, blocking ones first.
        sheets: The names of a workbook's sheets. It is empty for other formats.
    """

    frame: Any
    columns: list[Column]
    reading: Reading
    notices: list[Notice] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)


def _validate_options(values: dict[str, Any]) -> dict[str, Any]:
    """Validate the fields of a `Reading`, and return them with the separator and line lists normalized."""
    for option in READING_OPTIONS:
        if values[option.name] is not None:
            option.validate_value(values[option.name], option.name)
    if (separator := values["separator"]) is not None:
        separator = values["separator"] = SEPARATOR_NAMES.get(separator.lower(), separator)
        if len(separator) != 1 or separator in '"\r\n\0':
            raise InputError(
                "separator", "The separator must be one character, or comma, semicolon, tab, space or pipe."
            )
    if (encoding := values["encoding"]) is not None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except (LookupError, ValueError):
            raise InputError("encoding", f"Unknown encoding {encoding!r}. Try utf-8 or cp1252.") from None
    kinds = values["kinds"]
    if not isinstance(kinds, dict) or any(kind not in KINDS for kind in kinds.values()):
        raise InputError("kinds", f"A column's kind must be one of {', '.join(KINDS)}.")
    for name in ("missing", "keep_values"):
        markers = values[name]
        is_valid = isinstance(markers, dict) and all(_is_list_of_type(item, str) for item in markers.values())
        if not is_valid:
            raise InputError(name, f"{name} must map each column name to a list of strings.")
    if values["rules_version"] is not None:
        option = CatalogOption("rules_version", "", int, low=1, high=RULES_VERSION)
        option.validate_value(values[option.name], option.name)
    for name in ("drop_lines", "keep_lines"):
        if not _is_list_of_type(values[name], int) or not all(0 < line < 2**62 for line in values[name]):
            raise InputError(name, f"{name} must be a list of line numbers, counted from 1.")
        values[name] = sorted(set(values[name]))
    return values


def _is_list_of_type(value: Any, item_type: type) -> bool:
    return isinstance(value, list) and all(type(item) is item_type for item in value)
