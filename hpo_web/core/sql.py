"""Raw SQL for the few queries that run once per trial or API request. All other queries use the ORM.

The ORM takes 4 to 25 times as long for each, and `Manager.raw` 2 to 4 times, which would dominate the time
of short trials. The SQL must be valid on SQLite 3.32 and on PostgreSQL.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models

from hpo_web.core.fields import JSONField

ModelT = TypeVar("ModelT", bound=models.Model)


@cache
def _get_fields_by_column(model: type[models.Model]) -> dict[str, Any]:
    return {field.column: field for field in model._meta.fields}


def format_columns(model: type[models.Model], exclude: Collection[str] = ()) -> str:
    """Return the columns of `model` that are not in `exclude`, as the list of a SELECT clause."""
    return ", ".join(f'"{column}"' for column in _get_fields_by_column(model) if column not in exclude)


def fetch_rows(model: type[models.Model], query: str, params: Sequence[Any]) -> list[dict[str, Any]]:
    """Run a SELECT `query` with `params`, and return its rows by column name.

    The columns of `model` are decoded.
    """
    connection, fields = connections[DEFAULT_DB_ALIAS], _get_fields_by_column(model)
    with connection.cursor() as cursor:
        try:
            cursor.execute(query, params)
        except OverflowError:  # SQLite rejects an integer beyond 64 bits, which no row can match
            return []
        columns = [description[0] for description in cursor.description]
        rows = [dict(zip(columns, values, strict=True)) for values in cursor.fetchall()]
    for column in columns if rows else ():
        field = fields.get(column)
        if isinstance(field, JSONField):
            for row in rows:
                row[column] = field.from_db_value(row[column], None, connection)
        elif isinstance(field, models.DateTimeField) and connection.vendor == "sqlite":
            for row in rows:
                row[column] = row[column] and row[column].replace(tzinfo=UTC)
    return rows


def fetch_instance(model: type[ModelT], query: str, params: Sequence[Any]) -> ModelT | None:
    """Return the first row of a SELECT `query` with `params` as an instance of `model`, or None.

    As with `Manager.raw`, fields that are not selected are deferred, and other columns become attributes.
    """
    if not (rows := fetch_rows(model, query, params)):
        return None
    row = rows[0]
    columns = [column for column in _get_fields_by_column(model) if column in row]
    instance = model.from_db(DEFAULT_DB_ALIAS, columns, [row.pop(column) for column in columns])
    vars(instance).update(row)
    return instance


def update_fields(instance: models.Model, field_names: Iterable[str]) -> None:
    """Save the fields `field_names` of `instance`, like `instance.save(update_fields=field_names)`."""
    connection = connections[DEFAULT_DB_ALIAS]
    fields: list[Any] = [instance._meta.get_field(name) for name in field_names]
    assignments = ", ".join(f'"{field.column}" = %s' for field in fields)
    values = [field.get_db_prep_save(field.value_from_object(instance), connection) for field in fields]
    with connection.cursor() as cursor:
        query = f'UPDATE "{instance._meta.db_table}" SET {assignments} WHERE id = %s'
        cursor.execute(query, [*values, instance.pk])


def insert_rows(template: models.Model, rows: Iterable[Mapping[str, Any]]) -> None:
    """Insert one copy of the unsaved `template` for each of `rows`, whose values override its columns."""
    connection, model = connections[DEFAULT_DB_ALIAS], type(template)
    fields = {column: field for column, field in _get_fields_by_column(model).items() if column != "id"}

    def encode_row(row: Mapping[str, Any]) -> dict[str, Any]:
        return {column: fields[column].get_db_prep_save(value, connection) for column, value in row.items()}

    defaults = encode_row({column: getattr(template, column) for column in fields})
    columns, placeholders = format_columns(model, exclude=["id"]), ", ".join(["%s"] * len(fields))
    with connection.cursor() as cursor:
        query = f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES ({placeholders})'
        cursor.executemany(query, [list((defaults | encode_row(row)).values()) for row in rows])
