"""Saves search spaces under a name, for reuse in other studies."""

from django.db import IntegrityError, transaction

from hpo_web.accounts.models import User
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import SavedSpace
from hpo_web.studies.schemas import MAX_NAME_LENGTH
from hpo_web.studies.services.space_edits import build_space_fields
from optimizer import InputError, Space


def save_space(owner: User, name: str, space: Space, existing_space: SavedSpace | None = None) -> SavedSpace:
    """Create or overwrite a saved space.

    Args:
        owner: The owner of a new saved space.
        name: A name that is unique among the owner's saved spaces.
        space: The search space to store.
        existing_space: The saved space to overwrite, if any.

    Returns:
        The stored row.

    Raises:
        InputError: If `name` is blank, too long or already in use.
    """
    name = sanitize_json(" ".join(name.split()))
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InputError("name", f"Give the space a name, of at most {MAX_NAME_LENGTH} characters.")
    saved_space = existing_space or SavedSpace(owner=owner)
    for field, value in (build_space_fields(space) | {"name": name}).items():
        setattr(saved_space, field, value)
    try:
        with transaction.atomic():
            saved_space.save()
    except IntegrityError:
        raise InputError("name", f"A saved space is already named “{name}”. Choose another name.") from None
    return saved_space
