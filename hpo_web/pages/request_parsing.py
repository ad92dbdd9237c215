"""Parsing of the ids in query strings and form data."""

from django.http import Http404, HttpRequest, QueryDict


def parse_ids(query: QueryDict, name: str) -> list[int]:
    """Return the distinct ids under `name` in `query`, in order, ignoring values that are not valid ids."""
    texts = query.getlist(name)
    return list(dict.fromkeys(int(text) for text in texts if text.isdecimal() and len(text) < 10))


def get_posted_id_or_404(request: HttpRequest, name: str) -> int:
    """Return the id in the POST field `name`, or raise `Http404` if it is not a valid id."""
    text = request.POST.get(name, "")
    if not text.isdecimal() or len(text) > 18:
        raise Http404
    return int(text)
