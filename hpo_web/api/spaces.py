"""Routes for saved search spaces."""

from typing import Any

from django.http import HttpRequest
from ninja import Query, Router

from hpo_web.accounts.access import get_readable_or_404, get_request_user, get_writable_or_404
from hpo_web.api.editing import SpaceIn, SpaceOut
from hpo_web.api.pagination import PageOut, PaginationQuery
from hpo_web.studies.models import SavedSpace
from hpo_web.studies.services import saved_spaces

router = Router(tags=["Saved spaces"])


class SavedSpaceIn(SpaceIn):
    """A search space to save under a name."""

    name: str


class SavedSpaceOut(SpaceOut):
    """A saved search space."""

    id: int
    name: str


@router.post("/spaces", response={201: SavedSpaceOut})
def save_space(request: HttpRequest, body: SavedSpaceIn) -> SavedSpace:
    """Save a search space for use in later studies."""
    return saved_spaces.save_space(get_request_user(request), body.name, body.to_space())


@router.get("/spaces", response=PageOut[SavedSpaceOut])
def list_spaces(request: HttpRequest, query: Query[PaginationQuery]) -> dict[str, Any]:
    """List your saved search spaces by name."""
    return query.paginate(SavedSpace.objects.readable_by(get_request_user(request)).order_by("name"))


@router.get("/spaces/{int:pk}", response=SavedSpaceOut)
def get_space(request: HttpRequest, pk: int) -> SavedSpace:
    """Get a saved search space."""
    return get_readable_or_404(request, SavedSpace, pk)


@router.put("/spaces/{int:pk}", response=SavedSpaceOut)
def replace_space(request: HttpRequest, pk: int, body: SavedSpaceIn) -> SavedSpace:
    """Replace a saved search space.

    Studies that were created from it keep their own copy.
    """
    return saved_spaces.save_space(
        get_request_user(request), body.name, body.to_space(), get_writable_or_404(request, SavedSpace, pk)
    )


@router.delete("/spaces/{int:pk}", response={204: None})
def delete_space(request: HttpRequest, pk: int) -> None:
    """Delete a saved search space."""
    get_writable_or_404(request, SavedSpace, pk).delete()
