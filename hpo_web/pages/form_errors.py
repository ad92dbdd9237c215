"""Display of service errors, next to a form field or as a flash message."""

from collections.abc import Iterator
from contextlib import contextmanager

import pydantic
from django import forms
from django.contrib import messages
from django.http import HttpRequest

from hpo_web.core.validation import to_input_errors
from hpo_web.studies.transaction import Conflict
from optimizer import InputError

_FORM_FIELD_BY_REQUEST_FIELD = {"seconds": "minutes", "constraints": "space", "budget": "trials"}


@contextmanager
def catch_form_errors(form: forms.Form) -> Iterator[None]:
    """Catch validation errors and conflicts, and add each to its field or else to `form` as a whole."""
    try:
        yield
    except InputError as error:
        add_field_error(form, error.field, error.message)
    except pydantic.ValidationError as error:
        for input_error in to_input_errors(error):
            add_field_error(form, input_error.field, input_error.message)
    except Conflict as error:
        form.add_error(None, str(error))


def add_field_error(form: forms.Form, name: str, message: str) -> None:
    """Add `message` to the visible field of `form` that `name` refers to, or else as a non-field error.

    `name` can be a field, an option group, or an option within a group.
    """
    name = _FORM_FIELD_BY_REQUEST_FIELD.get(name, name)
    visible_names = [field.name for field in form.visible_fields()]
    partial_matches = (visible_name for visible_name in visible_names if name in visible_name.split("."))
    form.add_error(name if name in visible_names else next(partial_matches, None), message)


@contextmanager
def flash_errors(request: HttpRequest) -> Iterator[None]:
    """Catch an `InputError` or `Conflict`, and show its message on the next page."""
    try:
        yield
    except InputError as error:
        messages.error(request, error.message)
    except Conflict as error:
        messages.error(request, str(error))
