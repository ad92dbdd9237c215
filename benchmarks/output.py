"""Tabular output for benchmarks, printed one row at a time as results arrive."""

import click


def print_row(label: str, cells: list[str], width: int = 13) -> None:
    """Print `label`, and then `cells` right-aligned in columns of `width` characters."""
    click.echo(f"{label:36}" + "".join(f"{cell:>{width}}" for cell in cells))
