"""The search space form field, which partials/space_editor_assets.html turns into the space editor."""

from typing import Any

from django import forms
from django.core import signing

_SALT = "space editor"


def create_space_field(*, required: bool = False) -> forms.CharField:
    """Create the text area that the space editor replaces. It may be blank unless `required`."""
    # A value that the browser restored would be submitted without the editor showing it.
    attributes = {"class": "code", "rows": 16, "autocomplete": "off", "data-space-editor": True}
    return forms.CharField(label="Search space", required=required, widget=forms.Textarea(attributes))


def sign_task(task: dict[str, Any]) -> str:
    """Sign `task` for a form's `data-space-task` attribute, so the editor can check the workflow's limits."""
    return signing.dumps(task, salt=_SALT, compress=True)


def load_signed_task(text: str) -> dict[str, Any] | None:
    """Return the task that `sign_task` encoded in `text`, or None if the signature is invalid."""
    try:
        return signing.loads(text, salt=_SALT)
    except signing.BadSignature:
        return None
