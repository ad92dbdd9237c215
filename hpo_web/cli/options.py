"""Shared Click options, and the mapping of input errors to the options that caused them."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from optimizer import InputError
from optimizer.catalog.entries import CatalogOption

Decorator = Callable[[Any], Any]
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def add_catalog_options(options: Iterable[CatalogOption]) -> Decorator:
    """Return a decorator that adds a Click option for each of the catalog's `options`."""

    def decorate(command: Any) -> Any:
        for option in reversed(list(options)):
            flag = option.name.replace("_", "-")
            if option.kind is bool:
                command = click.option(f"--{flag}/--no-{flag}", default=None, help=option.help)(command)
            else:
                option_type = click.Choice(option.choices) if option.choices else option.kind
                command = click.option(f"--{flag}", type=option_type, help=option.help)(command)
        return command

    return decorate


def add_key_value_option(flag: str, name: str, help: str, metavar: str = "NAME=VALUE") -> Decorator:
    """Return a decorator for a repeatable `flag`, whose pairs fill the dict argument `name`.

    Each value is parsed as JSON if it is valid JSON, and is a string otherwise. `help` and `metavar` are
    passed to `click.option`.
    """

    def parse_pairs(
        context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]
    ) -> dict[str, Any]:
        values = {}
        for pair in pairs:
            key, separator, text = pair.rpartition("=")
            if not separator:
                raise click.BadParameter(f"Write {pair!r} as {metavar}.")
            try:
                values[key] = json.loads(text)
            except ValueError:
                values[key] = text
        return values

    return click.option(flag, name, multiple=True, metavar=metavar, callback=parse_pairs, help=help)


@contextmanager
def report_input_errors() -> Iterator[None]:
    """Convert an `InputError` or `OSError` to a Click error that names the option, if there is one."""
    try:
        yield
    except InputError as error:
        parameters = click.get_current_context().command.params
        if parameter := next((param for param in parameters if param.name == error.field), None):
            raise click.BadParameter(error.message, param=parameter) from None
        raise click.ClickException(error.message) from None
    except OSError as error:
        raise click.ClickException(str(error)) from None


def format_fix_options(fixes: Iterable[tuple[str, Any]], flag: str = "--reading") -> list[str]:
    """Return one line for each of a table's `fixes`, with the `flag` that applies it.

    The values are quoted for a shell, because they can contain column names.
    """
    return [f"  {label}: {flag} {shlex.quote(json.dumps(fields))}" for label, fields in fixes]
