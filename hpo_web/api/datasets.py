"""Routes that upload, read and delete datasets."""

from dataclasses import fields
from datetime import datetime
from typing import Any, cast

from django.http import FileResponse, Http404, HttpRequest
from ninja import File, Query, Router, UploadedFile
from pydantic import Field, create_model

from hpo_web.accounts.access import get_readable_or_404, get_request_user, get_writable_or_404
from hpo_web.api.bodies import ResponseBody
from hpo_web.api.downloads import BINARY_RESPONSE_SPEC
from hpo_web.api.pagination import PageOut, PaginationQuery
from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.datasets import services
from hpo_web.datasets.models import Dataset
from hpo_web.studies.schemas import RequestBody
from optimizer.tables.samples import SAMPLES
from optimizer.tables.schema import Reading

router = Router(tags=["Datasets"])


class _ReadingBody(RequestBody):
    """Reading options in which null clears an option, so that it is detected from the file again."""

    clearable_fields = frozenset(field.name for field in fields(Reading) if field.default is None)


# The fields are untyped here because `Reading` validates them.
_READING_FIELDS: dict[str, Any] = {field.name: (Any, None) for field in fields(Reading)}
ReadingOverridesIn = create_model("ReadingOverridesIn", __base__=_ReadingBody, **_READING_FIELDS)


class ColumnOut(ResponseBody):
    """A column of a dataset."""

    name: str
    kind: str
    missing: int = Field(description="The number of missing values.")
    distinct: int = Field(description="The number of distinct values.")
    left_out: str | None = Field(description="Why the column is dropped by default, or null if it is used.")


class DatasetSummaryOut(ResponseBody):
    """A dataset, as it appears in a list."""

    id: int
    name: str
    rows: int
    created: datetime


class DatasetOut(DatasetSummaryOut):
    """A dataset with its columns, reading options, notices and first rows."""

    columns: list[ColumnOut]
    reading: dict[str, Any]
    notices: list[dict[str, Any]]
    sheets: list[str]
    preview: list[list[str]]


@router.post("/datasets", response={201: DatasetOut})
def upload_dataset(request: HttpRequest, file: File[UploadedFile]) -> Dataset:
    """Upload a table or a set of images as a dataset.

    If a notice is `blocking`, the file is ambiguous. Read it again with one of the notice's `fixes`
    before you use the dataset.
    """
    return services.create_dataset(get_request_user(request), file.name or "table", file)


@router.post("/samples/{name}", response={201: DatasetOut})
def add_sample(request: HttpRequest, name: str) -> Dataset:
    """Add one of the catalog's samples as a dataset."""
    if name not in SAMPLES:
        raise Http404
    return services.get_or_create_sample_dataset(get_request_user(request), name)


@router.get("/datasets", response=PageOut[DatasetSummaryOut])
def list_datasets(request: HttpRequest, query: Query[PaginationQuery]) -> dict[str, Any]:
    """List your datasets, with the newest first."""
    datasets = Dataset.objects.readable_by(get_request_user(request))
    return query.paginate(datasets.only(*DatasetSummaryOut.model_fields).order_by("-pk"))


@router.get("/datasets/{int:pk}", response=DatasetOut)
def get_dataset(request: HttpRequest, pk: int) -> Dataset:
    """Get a dataset."""
    return get_readable_or_404(request, Dataset, pk)


@router.delete("/datasets/{int:pk}", response={204: None})
def delete_dataset(request: HttpRequest, pk: int) -> None:
    """Delete a dataset that no study uses."""
    services.delete_dataset(get_writable_or_404(request, Dataset, pk))


@router.post("/datasets/{int:pk}/read", response=DatasetOut)
def read_again(request: HttpRequest, pk: int, body: ReadingOverridesIn) -> Dataset:  # type: ignore[valid-type]
    """Read a dataset's file again with other reading options.

    If a study uses the dataset, that dataset stays unchanged and the response is a new one.
    """
    dataset = get_writable_or_404(request, Dataset, pk)
    changes = sanitize_json(cast(RequestBody, body).model_dump(exclude_unset=True))
    return services.reread_dataset(dataset, services.merge_overrides(dataset.overrides, changes))


@router.get("/datasets/{int:pk}/file", openapi_extra=BINARY_RESPONSE_SPEC)
def download_dataset(request: HttpRequest, pk: int) -> FileResponse:
    """Download a dataset's original file."""
    dataset = get_readable_or_404(request, Dataset, pk)
    return storage.build_download_response(dataset.original, dataset.name)
