"""HTTP responses that deliver a study's files, for both the pages and the API."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import IO

from django.http import FileResponse, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from hpo_web.studies.models import Study

CONTENT_TYPES = {
    ".csv": "text/csv",
    ".html": "text/html",
    ".json": "application/json",
    ".py": "text/x-python",
    ".yaml": "application/yaml",
}


def create_text_response(study: Study, file_name: str, text: str | Iterator[str]) -> HttpResponseBase:
    """Return `text` as an attachment named after `study` and `file_name`.

    The content type is that of `file_name`. An iterator is streamed.
    """
    content_type = f"{CONTENT_TYPES[PurePath(file_name).suffix]}; charset=utf-8"
    headers = {
        "Content-Disposition": content_disposition_header(True, _add_study_prefix(study, file_name)) or ""
    }
    response_class = HttpResponse if isinstance(text, str) else StreamingHttpResponse
    return response_class(text, content_type, headers=headers)


def create_file_response(study: Study, file_name: str, file: IO[bytes]) -> FileResponse:
    """Return the open `file` as an attachment named after `study` and `file_name`, and close it once sent."""
    return FileResponse(file, as_attachment=True, filename=_add_study_prefix(study, file_name))


def _add_study_prefix(study: Study, file_name: str) -> str:
    return f"{slugify(study.name)[:60] or 'study'}-{file_name}"
