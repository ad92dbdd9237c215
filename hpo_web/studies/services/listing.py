"""Selects the studies that the API and the command line list."""

from django.db.models import QuerySet

from hpo_web.accounts.models import User
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Study


def filter_studies(
    user: User, name: str | None = None, search: str | None = None, state: str | None = None
) -> QuerySet[Study]:
    """Return the studies that `user` may read, newest first, with their large fields deferred.

    Args:
        user: The user whose permissions apply.
        name: The exact name.
        search: A case-insensitive substring of the name.
        state: A value of `Study.State`.
    """
    filters = {"name": name, "name__icontains": search, "state": state}
    lookups = {lookup: sanitize_json(value) for lookup, value in filters.items() if value is not None}
    studies = Study.objects.readable_by(user).filter(**lookups)
    return studies.defer("task", "search", "report", "plan_notes").order_by("-pk")
