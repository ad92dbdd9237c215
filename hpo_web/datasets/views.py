"""Views that upload, list, download and delete datasets."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from hpo_web.accounts.access import get_readable_or_404, get_request_user, get_writable_or_404
from hpo_web.compute import tasks
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.core import storage
from hpo_web.datasets import services
from hpo_web.datasets.models import Dataset
from optimizer import InputError
from optimizer.tables.samples import SAMPLES

PAGE_SIZE = 50
RECENT_DATASET_COUNT = 6


class UploadForm(forms.Form):
    """The form that uploads a dataset's file."""

    file = forms.FileField(label="Table file")


@require_http_methods(["GET", "POST"])
def choose_dataset(request: HttpRequest) -> HttpResponse:
    """Show the first step of a new study, in which the user uploads or selects a dataset."""
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    if form.is_valid():
        upload = form.cleaned_data["file"]
        try:
            dataset = services.create_dataset(get_request_user(request), upload.name, upload)
            return redirect("set-up-study", dataset.pk)
        except InputError as error:
            form.add_error("file", f"{upload.name}: {error}")
    foreground_pool.prestart_processes(tasks.preloading.preload_tables)
    uploads = Dataset.objects.writable_by(get_request_user(request)).filter(sample="")
    context = {
        "form": form,
        "samples": SAMPLES,
        "recent": uploads.order_by("-pk").only("name", "rows", "created")[:RECENT_DATASET_COUNT],
        "max_bytes": settings.MAX_TABLE_BYTES,
    }
    return render(request, "datasets/choose.html", context)


@require_POST
def use_sample(request: HttpRequest, name: str) -> HttpResponse:
    """Add the sample `name` as a dataset, and redirect to the setup form for it."""
    if name not in SAMPLES:
        raise Http404
    return redirect("set-up-study", services.get_or_create_sample_dataset(get_request_user(request), name).pk)


@require_GET
def list_datasets(request: HttpRequest) -> HttpResponse:
    """Show one page of the datasets that the user can read, with the newest first."""
    user = get_request_user(request)
    datasets = Dataset.objects.readable_by(user).annotate_editable(user).select_related("project")
    datasets = datasets.only("name", "rows", "created", "project__name").order_by("-pk")
    paginator = Paginator(datasets.annotate(study_count=Count("studies")), PAGE_SIZE)
    page = paginator.get_page(request.GET.get("page"))
    return render(request, "datasets/index.html", {"page": page})


@require_GET
def download_dataset(request: HttpRequest, pk: int) -> FileResponse:
    """Return the original file of dataset `pk` as an attachment."""
    dataset = get_readable_or_404(request, Dataset, pk)
    return storage.build_download_response(dataset.original, dataset.name)


@require_POST
def delete_dataset(request: HttpRequest, pk: int) -> HttpResponse:
    """Delete dataset `pk`, or show an error message if a study uses it."""
    try:
        services.delete_dataset(get_writable_or_404(request, Dataset, pk))
    except InputError as error:
        messages.error(request, error.message)
    return redirect("datasets")
