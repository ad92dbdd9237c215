"""Services that create, reread, copy and delete datasets."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial, reduce
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from django.conf import settings
from django.core.files import File
from django.core.files.base import ContentFile
from django.db import transaction
from django.db.models import Q

from hpo_web.accounts.models import Project, User
from hpo_web.compute import tasks
from hpo_web.compute.messages import TableFiles
from hpo_web.compute.process.errors import ProcessCrashed
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.datasets.models import Dataset
from optimizer import InputError
from optimizer.tables.samples import SAMPLES, generate_sample_file
from optimizer.tables.schema import RULES_VERSION, Reading

P = ParamSpec("P")
T = TypeVar("T")


def merge_overrides(*overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge sets of reading `overrides` in order, and return the fields of `Reading` that are set.

    Raises:
        InputError: An option is unknown or has an invalid value.
    """
    reading = reduce(Reading.merged, overrides, Reading())
    return {name: value for name, value in asdict(reading).items() if value not in (None, [], {})}


def get_table_limits() -> dict[str, int]:
    """Return the server's size limits, as keyword arguments for the table reader."""
    return {"max_bytes": settings.MAX_TABLE_BYTES, "max_columns": settings.MAX_TABLE_COLUMNS}


def read_in_subprocess(task: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Return `task(*args, **kwargs)`, which reads a user's file, run in a subprocess.

    Raises:
        InputError: `task` raised it, or the subprocess crashed, for which the file is the likely
            cause.
    """
    try:
        return foreground_pool.call(task, *args, **kwargs)
    except ProcessCrashed as error:
        raise InputError("file", f"The file could not be read. {error} It may not fit in memory.") from None


def _parse_and_store_table(original: str, overrides: dict[str, Any]) -> dict[str, Any]:
    """Parse the stored file `original`, store the table as Parquet, and return the `Dataset` fields."""
    with storage.create_temporary_directory() as directory:
        source_path, table_path = storage.get_local_path(original), directory / "table.parquet"
        limits = get_table_limits()
        fields = read_in_subprocess(tasks.tables.read_table, source_path, overrides, table_path, limits)
        fields = sanitize_json(fields | {"overrides": overrides})
        return fields | {"table": storage.store_file("tables", table_path)}


def create_dataset(
    owner: User, name: str, content: File | Path, overrides: dict[str, Any] | None = None
) -> Dataset:
    """Store and parse a file as a new private dataset.

    Args:
        owner: The user who owns the dataset.
        name: The file name to display. Only its last 255 characters are stored.
        content: An uploaded file, or the path of a local one.
        overrides: The reading options that replace detected ones.

    Returns:
        The saved dataset, which may have `blocking_notices`.

    Raises:
        InputError: The file cannot be parsed or exceeds a limit. Nothing is stored.
    """
    original = storage.store_file("uploads", content)
    try:
        fields = _parse_and_store_table(original, overrides or {})
    except BaseException:
        storage.delete_files(original)
        raise
    return Dataset.objects.create(owner=owner, name=sanitize_json(name)[-255:], original=original, **fields)


def get_or_create_sample_dataset(owner: User, sample: str) -> Dataset:
    """Return the private, unmodified dataset of `owner` for the key `sample` in `SAMPLES`."""
    name = f"{sample}.{SAMPLES[sample].extension}"
    if existing := Dataset.objects.filter(owner=owner, project=None, sample=sample, overrides={}).first():
        return existing
    dataset = create_dataset(owner, name, ContentFile(foreground_pool.call(generate_sample_file, sample)))
    dataset.sample = sample
    dataset.save(update_fields=["sample"])
    return dataset


def _is_used_by_study(dataset: Dataset) -> bool:
    return Dataset.objects.filter(
        Q(studies__isnull=False) | Q(tested_studies__isnull=False), pk=dataset.pk
    ).exists()


def reread_dataset(dataset: Dataset, overrides: dict[str, Any]) -> Dataset:
    """Parse the file of `dataset` again with other reading options.

    Args:
        dataset: The dataset whose original file to parse.
        overrides: All reading overrides. They replace the dataset's existing ones.

    Returns:
        The updated dataset, or a new one if a study uses `dataset`.

    Raises:
        InputError: The file cannot be parsed with these options.
    """
    fields = _parse_and_store_table(dataset.original, overrides)
    with transaction.atomic():
        dataset = Dataset.objects.select_for_update().get(pk=dataset.pk)
        if _is_used_by_study(dataset):
            dataset.pk = None
        else:
            transaction.on_commit(partial(_delete_unreferenced_files, dataset.table))
        for name, value in fields.items():
            setattr(dataset, name, value)
        dataset.save()
    return dataset


def delete_dataset(dataset: Dataset) -> None:
    """Delete `dataset`, and those of its files that no other dataset shares.

    Raises:
        InputError: A study uses the dataset.
    """
    with transaction.atomic():
        dataset = Dataset.objects.select_for_update().get(pk=dataset.pk)
        if _is_used_by_study(dataset):
            raise InputError("dataset", f"{dataset.name} is used by a study. Delete the study first.")
        dataset.delete()
    _delete_unreferenced_files(dataset.table, dataset.original)


def _delete_unreferenced_files(*names: str) -> None:
    """Delete those of the stored files `names` that no dataset refers to."""
    storage.delete_files(
        *(name for name in names if not Dataset.objects.filter(Q(table=name) | Q(original=name)).exists())
    )


def get_or_copy_to_project(dataset: Dataset, user: User, project: Project | None) -> Dataset:
    """Return a dataset with the same files as `dataset` in another location. Call this in a transaction.

    Args:
        dataset: The dataset to copy.
        user: The owner of a new copy.
        project: The destination project, or None for the private datasets of `user`.

    Returns:
        The dataset that is already in that location, which may be `dataset` itself, or else a new copy.
    """
    copies = Dataset.objects.select_for_update().filter(table=dataset.table).order_by("pk")
    for copy in copies:
        if copy.project == project and (project or copy.owner == user):
            return copy
    copy = copies[0]
    copy.pk, copy.owner, copy.project = None, user, project
    copy.save()
    return copy


def upgrade_test_dataset(test_dataset: Dataset) -> Dataset:
    """Return `test_dataset`, or its equivalent under the current reading rules, for a new study.

    Studies ignore the overrides of a test dataset that was read with rules version 1 (see
    `get_test_reading_overrides`), so such a dataset is read again.
    """
    overrides = {name: value for name, value in test_dataset.overrides.items() if name != "rules_version"}
    if not overrides or _get_rules_version(test_dataset) > 1:
        return test_dataset
    candidates = Dataset.objects.filter(
        original=test_dataset.original, owner=test_dataset.owner, project=test_dataset.project
    )
    for candidate in candidates:
        if candidate.overrides == overrides and _get_rules_version(candidate) == RULES_VERSION:
            return candidate
    return reread_dataset(test_dataset, overrides)


def get_test_reading_overrides(dataset: Dataset, test_dataset: Dataset | None) -> dict[str, Any]:
    """Return the reading options with which a study reads its test file, to match the preview.

    The result is empty if `test_dataset` is None or was read with rules version 1. Studies ignored
    the overrides of that version, and their stored splits index the rows that were read without
    them.
    """
    if test_dataset is None or _get_rules_version(test_dataset) == 1:
        return {}
    names, test_names = (
        {column["name"].casefold() for column in source.columns} for source in (dataset, test_dataset)
    )
    # The previewed sheet is used only if most of its columns are in the training table. Otherwise the reader
    # selects the sheet that has the name of the training table's sheet.
    is_related = 2 * len(names & test_names) > len(test_names)
    detected_options = ("day_first", "sheet") if is_related else ("day_first",)
    detected = {name: test_dataset.reading[name] for name in detected_options}
    return merge_overrides(detected, test_dataset.overrides)


def _get_rules_version(dataset: Dataset) -> int:
    return dataset.reading.get("rules_version") or 1


def get_table_files(dataset: Dataset, test_dataset: Dataset | None = None) -> TableFiles:
    """Return the paths and reading options with which a subprocess loads `dataset` and `test_dataset`."""
    test_file = storage.get_local_path(test_dataset.original) if test_dataset else None
    test_overrides = get_test_reading_overrides(dataset, test_dataset)
    return TableFiles(
        storage.get_local_path(dataset.table), dataset.columns, dataset.reading, test_file, test_overrides
    )
