"""The catalog data structures: named entries with typed options."""

import importlib
import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

from optimizer.errors import InputError

EXTRAS_BY_MODULE = {"torch": "neural", "lightgbm": "boosting", "xgboost": "boosting"}
_TYPE_DESCRIPTIONS = {int: "an integer", float: "a number", str: "a string", bool: "true or false"}


@dataclass(frozen=True)
class CatalogOption:
    """A typed option of a catalog entry.

    Attributes:
        name: The key in an options mapping, and the keyword argument of the implementation.
        label: The label of the option's form field.
        kind: The type of the value.
        default: The default value. None lets the implementation choose.
        help: The help text that is shown to users.
        choices: The allowed values of a string option, or empty to allow any.
        low: The inclusive minimum, if any.
        high: The inclusive maximum, if any.
    """

    name: str
    label: str
    kind: type[int] | type[float] | type[str] | type[bool]
    default: Any = None
    help: str = ""
    choices: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None

    def validate_value(self, value: Any, field: str) -> Any:
        """Return `value` as a plain Python scalar, or raise InputError for `field` if it is invalid."""
        if isinstance(value, Real) and not isinstance(value, bool):  # includes NumPy scalars
            value = int(value) if isinstance(value, Integral) else float(value)
        accepted_types = (int, float) if self.kind is float else self.kind
        if (
            not isinstance(value, accepted_types)
            or isinstance(value, bool) != (self.kind is bool)
            or value != value  # NaN
        ):
            raise InputError(field, f"{self.name} must be {_TYPE_DESCRIPTIONS[self.kind]}, not {value!r}.")
        if self.choices and value not in self.choices:
            raise InputError(field, f"{self.name} must be one of {', '.join(self.choices)}, not {value!r}.")
        number: Any = value
        if self.low is not None and number < self.low:
            raise InputError(field, f"{self.name} must be at least {self.low:g}.")
        if self.high is not None and number > self.high:
            raise InputError(field, f"{self.name} must be at most {self.high:g}.")
        return value


def validate_options(
    field: str, options: Sequence[CatalogOption], values: Any, subject: str = ""
) -> dict[str, Any]:
    """Validate a user's option values and fill in the defaults.

    Args:
        field: The setting that errors are attributed to.
        options: The accepted options.
        values: The user's values by option name. A missing or None value selects the default.
        subject: How an error message refers to the options' owner. The default is `field`.

    Returns:
        A value for every option, by name.

    Raises:
        InputError: If `values` is not a mapping, or has an unknown name or an invalid value.
    """
    names = [option.name for option in options]
    if not isinstance(values, Mapping):
        raise InputError(field, f"{field} must map some of {', '.join(names)} to values, not {values!r}.")
    if unknown_names := [name for name in values if name not in names]:
        valid_names = ", ".join(names) or "none"
        raise InputError(
            field, f"{subject or field} has no option {unknown_names[0]!r}. Valid options: {valid_names}."
        )
    return {
        option.name: option.default
        if (value := values.get(option.name)) is None
        else option.validate_value(value, field)
        for option in options
    }


@cache
def _describe_import_error(module: str) -> str | None:
    """Return why an installed `module` fails to import and how to fix it, or None if it imports."""
    try:
        importlib.import_module(module)
    except Exception as error:  # a missing shared library raises OSError or a package-specific error
        lines = str(error).strip().splitlines() or [""]
        if not any(name in str(error) for name in ("libomp", "libgomp")):
            fix = f"Reinstall it with: pip install --force-reinstall {module}"
        elif sys.platform == "darwin":
            fix = "It needs the OpenMP runtime. Install that with: brew install libomp"
        else:
            fix = "It needs the OpenMP runtime. On Debian or Ubuntu, install that with: apt install libgomp1"
        return f"{module} cannot be imported ({type(error).__name__}: {lines[0]}). {fix}"
    return None


@dataclass(frozen=True)
class CatalogEntry:
    """A named method, rule, metric or workflow whose implementation is imported on demand.

    Attributes:
        name: The identifier in settings, the API and the command line.
        label: The display name.
        summary: A short description that is shown to users.
        import_path: The implementation, as "module:attribute".
        options: The options that the implementation accepts.
        required_module: The module from an optional extra that it needs, if any.
    """

    name: str
    label: str
    summary: str
    import_path: str
    options: tuple[CatalogOption, ...] = ()
    required_module: str | None = None

    @property
    def missing_extra_message(self) -> str | None:
        """Installation instructions if the required extra is missing, or None."""
        if self.required_module and not find_spec(self.required_module):
            extra = EXTRAS_BY_MODULE[self.required_module]
            return f"{self.label} needs the {extra} extra. In the project directory, run: make {extra}"
        return None

    def find_import_error(self) -> str | None:
        """Return why the required module is missing or broken, or None. This imports it, which is slow."""
        return self.missing_extra_message or (
            _describe_import_error(self.required_module) if self.required_module else None
        )

    def load_implementation(self) -> Any:
        """Import and return the class or function at `import_path`."""
        return pkgutil.resolve_name(self.import_path)


class Catalog(Mapping[str, CatalogEntry]):
    """A read-only mapping of entries by name. `field` is the setting that its errors are attributed to."""

    def __init__(self, field: str, *entries: CatalogEntry) -> None:
        self.field = field
        self._entries = {entry.name: entry for entry in entries}

    def __getitem__(self, name: str) -> CatalogEntry:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def get_available_entry(self, name: Any) -> CatalogEntry:
        """Return the entry `name`, or raise InputError if it is unknown or its extra is not installed."""
        if not isinstance(name, str) or name not in self:
            raise InputError(self.field, f"Unknown {self.field} {name!r}. Choose from {', '.join(self)}.")
        if message := self[name].missing_extra_message:
            raise InputError(self.field, message)
        return self[name]

    def resolve_options(self, name: str, options: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Validate `options` for the entry `name`, and return them with the defaults filled in."""
        return validate_options(
            self.field, self.get_available_entry(name).options, options or {}, f"The {self.field} {name}"
        )

    def create_instance(self, name: str, options: Mapping[str, Any] | None = None) -> Any:
        """Instantiate the entry `name` with `options`, or raise InputError if either is invalid."""
        return self.get_available_entry(name).load_implementation()(**self.resolve_options(name, options))
