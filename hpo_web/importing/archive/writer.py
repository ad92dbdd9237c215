"""Export of a study archive. It omits the final model, because loading a model executes code."""

import json
import tempfile
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import orjson

from hpo_web.core import storage
from hpo_web.datasets.models import Dataset
from hpo_web.importing.archive import records
from hpo_web.studies.models import Attachment, Study, Trial
from optimizer.versions import FORMAT_VERSIONS

QUERY_BATCH_SIZE = 2_000


def _encode_json(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # an integer wider than 64 bits
        return json.dumps(value, default=str).encode()


def _iter_trial_lines(study: Study) -> Iterator[bytes]:
    field_names = list(records.TrialRecord.__annotations__)
    defaults = {name: Trial._meta.get_field(name).get_default() for name in field_names}  # type: ignore[union-attr]
    for start in range(0, study.next_number, QUERY_BATCH_SIZE):
        stop = min(start + QUERY_BATCH_SIZE, study.next_number)
        batch = study.trials.filter(number__gte=start, number__lt=stop)
        for row in batch.order_by("number").values(*field_names):
            changed_names = [name for name in field_names if row[name] != defaults[name]]
            yield (
                _encode_json({records.TRIAL_KEYS.get(name, name): row[name] for name in changed_names})
                + b"\n"
            )


def _serialize_dataset(dataset: Dataset) -> dict[str, Any]:
    fields = {name: getattr(dataset, name) for name in records.DatasetRecord.model_fields}
    rules_version = dataset.reading.get("rules_version") or 1
    return fields | {"overrides": dataset.overrides | {"rules_version": rules_version}}


def write_archive(study: Study) -> IO[bytes]:
    """Export a study as a study archive.

    Args:
        study: The study to export. Trials that were created after this instance was loaded are omitted.

    Returns:
        A temporary zip file, positioned at its start. Closing it deletes it.
    """
    file = tempfile.TemporaryFile()  # noqa: SIM115, the response closes it
    attachments = Attachment.objects.filter(trial__study=study, trial__number__lt=study.next_number)
    attachment_rows = list(attachments.order_by("pk").values_list("trial__number", "name", "stored_file"))
    datasets = {name: getattr(study, name) for name in records.DATASET_MEMBERS if getattr(study, name)}
    array_trial_numbers = []
    with zipfile.ZipFile(
        file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        with archive.open(records.TRIALS_MEMBER, "w", force_zip64=True) as member:
            member.writelines(_iter_trial_lines(study))
        for index, (_, _, stored_file) in enumerate(attachment_rows):
            archive.write(storage.get_local_path(stored_file), f"attachments/{index}")
        for name, dataset in datasets.items():
            archive.write(storage.get_local_path(dataset.original), name)
        if study.split:
            archive.write(storage.get_local_path(study.split), records.SPLIT_MEMBER)
        trial_arrays = study.arrays.filter(trial__number__lt=study.next_number)
        # Load the arrays one at a time, since each may be large.
        for number in trial_arrays.values_list("trial__number", flat=True):
            if data := trial_arrays.filter(trial__number=number).values_list("data", flat=True).first():
                archive.writestr(f"arrays/{number}.npz", bytes(data))
                array_trial_numbers.append(number)
        manifest = {
            "format": FORMAT_VERSIONS["study"],
            "study": {name: getattr(study, name) for name in records.StudyRecord.model_fields},
            "trials": study.next_number,
            "spaces": list(study.spaces.order_by("version").values(*records.SpaceRecord.model_fields)),
            "datasets": {name: _serialize_dataset(dataset) for name, dataset in datasets.items()},
            "attachments": [{"trial": number, "name": name} for number, name, _ in attachment_rows],
            "arrays": sorted(array_trial_numbers),
        }
        archive.writestr(records.MANIFEST_MEMBER, _encode_json(manifest))
    file.seek(0)
    return file
