"""Views that set up a study on a table."""

import html
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_http_methods, require_POST

from hpo_web.accounts.access import get_request_user, get_writable_or_404
from hpo_web.datasets import services
from hpo_web.datasets.errors import AmbiguousTargetError
from hpo_web.datasets.forms import ReadingForm
from hpo_web.datasets.models import Dataset
from hpo_web.pages import space_field
from hpo_web.pages.form_errors import add_field_error, catch_form_errors
from hpo_web.pages.setup.column_fields import render_options
from hpo_web.pages.setup.table_forms import TableStudyForm
from hpo_web.spaces import text_formats
from hpo_web.studies.services import creation, planning, transfer, wakeups
from optimizer import InputError
from optimizer.tables.samples import SAMPLES
from optimizer.tables.schema import KINDS

_KIND_OPTIONS = {kind: render_options(zip(KINDS, KINDS, strict=True), kind) for kind in KINDS}


@require_http_methods(["GET", "POST"])
def set_up_table_study(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the set-up form for dataset `pk`, or create the study.

    If the posted reading options have changed, read the file again instead.
    """
    user, dataset = get_request_user(request), get_writable_or_404(request, Dataset, pk)
    if request.method == "GET":
        return _render_page(request, TableStudyForm(user, dataset), ReadingForm(dataset))
    reading_form = ReadingForm(dataset, request.POST)
    try:
        if reading_form.is_valid() and (overrides := reading_form.get_overrides()) != dataset.overrides:
            new_dataset = services.reread_dataset(dataset, overrides)
            form = TableStudyForm(user, new_dataset, _adapt_form_data(request, dataset, new_dataset))
            return _render_page(request, form, ReadingForm(new_dataset))
    except InputError as error:
        add_field_error(reading_form, f"reading.{error.field}", error.message)
    form = TableStudyForm(user, dataset, request.POST)
    if "read" not in request.POST and reading_form.is_valid() and form.is_valid():
        with catch_form_errors(form):
            try:
                study = creation.create_study(user, form.to_request())
            except AmbiguousTargetError as question:
                return _render_page(request, form, reading_form, question)
            wakeups.wake_workers(study)
            return redirect(study)
    return _render_page(request, form, reading_form)


def _adapt_form_data(request: HttpRequest, old_dataset: Dataset, new_dataset: Dataset) -> Any:
    """Return the posted form data, with its column choices adapted to the columns of `new_dataset`."""
    data, defaults = request.POST.copy(), TableStudyForm(get_request_user(request), new_dataset).initial
    names = {column["name"] for column in new_dataset.columns}
    old_columns = {(column["name"], column["left_out"]) for column in old_dataset.columns}
    selected_names = set(data.getlist("features"))

    def is_selected(name: str, drop_reason: str | None) -> bool:
        return name in selected_names if (name, drop_reason) in old_columns else not drop_reason

    data.setlist(
        "features",
        [column["name"] for column in new_dataset.columns if is_selected(column["name"], column["left_out"])],
    )
    data.setlist("keep", [name for name in data.getlist("keep") if name in names])
    for field in ("target", "weight", "split_by"):
        if data.get(field) not in names:
            data[field] = defaults.get(field, "")
    return data


def _render_page(
    request: HttpRequest,
    form: TableStudyForm,
    reading_form: ReadingForm,
    question: AmbiguousTargetError | None = None,
) -> HttpResponse:
    dataset, selected_names = form.dataset, set(form["features"].value() or ())
    context = {
        "form": form,
        "reading_form": reading_form,
        "question": question,
        "dataset": dataset,
        "sample": SAMPLES.get(dataset.sample),
        "columns": [
            _describe_column(column, dataset.rows) | {"is_selected": column["name"] in selected_names}
            for column in dataset.columns
        ],
        "preview_columns": dataset.columns[: len(dataset.preview[0])] if dataset.preview else [],
        "preview": [list(zip(row, dataset.columns, strict=False)) for row in dataset.preview],
    }
    return render(request, "setup/table_study.html", context)


def _describe_column(column: dict[str, Any], row_count: int) -> dict[str, Any]:
    """Return `column` with the histogram, type options and missing percentage that the page shows."""
    max_count = max((count for _, count in column["distribution"]), default=0) or 1
    bars = "".join(
        f'<i title="{html.escape(label)}: {count:d} rows" style="height: {count / max_count:.0%}"></i>'
        for label, count in column["distribution"]
    )
    return column | {
        "histogram": mark_safe(bars),
        "kind_options": _KIND_OPTIONS.get(column["kind"]),
        "missing_percent": 100 * column["missing"] / max(row_count, 1),
    }


@require_POST
def preview_plan(request: HttpRequest, pk: int) -> HttpResponse:
    """Render the plan for dataset `pk` and its dependent sections, leaving the editable fields intact."""
    user, dataset = get_request_user(request), get_writable_or_404(request, Dataset, pk)
    form, plan, error_message = TableStudyForm(user, dataset, request.POST.copy()), None, None
    question = None
    if form.is_valid() and not dataset.blocking_notices:
        try:
            plan = planning.plan_study(user, form.to_request())
        except AmbiguousTargetError as error:
            question = error
        except InputError as error:
            error_message = error.message
    uses_default_space = not form.is_space_edited
    if plan and uses_default_space:
        text = text_formats.format_json(plan.space.to_dict(), plan.space.constraints_to_list())
        form = TableStudyForm(user, dataset, form.data)
        form.data["space"] = form.data["default_space"] = text  # type: ignore[index]
    context = {
        "form": form,
        "plan": plan,
        "error": error_message,
        "replace_space": plan and uses_default_space,
        "signed_task": plan and space_field.sign_task(plan.task.to_dict()),
        "question": question,
        "superseded_notices": question.find_superseded_notices(dataset.notices) if question else [],
        "proposed_sources": transfer.propose_sources(user, plan.space, plan) if plan else None,
    }
    return render(request, "setup/partials/plan.html", context)
