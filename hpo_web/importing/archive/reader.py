"""Validation and extraction of a study archive, in a subprocess. Nothing is unpickled or executed."""

import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from hpo_web.compute import plugins
from hpo_web.core.sanitization import sanitize_json
from hpo_web.core.validation import validate_record
from hpo_web.importing.archive import records
from hpo_web.importing.archive.records import ArchiveManifest, TrialRow
from hpo_web.importing.schemas import MAX_IMPORTED_TRIALS
from optimizer import InputError, Optimizer
from optimizer.space import compute_configuration_key
from optimizer.versions import check_format_version

MAX_EXPANSION_FACTOR = 4  # of an archive's uncompressed size over the upload limit
MAX_RECORD_BYTES = 32 * 1024**2
_TRIAL_ADAPTER = TypeAdapter(records.TrialRecord)
_INVALID_DATA_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    MemoryError,
    EOFError,
)


@dataclass
class ExtractedArchive:
    """The validated manifest and trial rows of a study archive."""

    manifest: ArchiveManifest
    rows: list[TrialRow]


def is_archive(path: Path) -> bool:
    """Return whether `path` is a zip file that contains a study manifest."""
    try:
        with zipfile.ZipFile(path) as archive:
            return records.MANIFEST_MEMBER in archive.NameToInfo
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return False


def require_valid(condition: Any, error_message: str) -> None:
    """Raise an `InputError` for the archive, with `error_message` as the cause, unless `condition` holds."""
    if not condition:
        raise InputError("file", f"The study archive is not valid: {error_message}.")


@contextmanager
def translate_archive_errors(subject: str) -> Iterator[None]:
    """Convert the errors of code that does not validate its input to an `InputError` naming `subject`."""
    try:
        yield
    except InputError as error:
        raise InputError("file", f"The study archive has an error in {subject}. {error}") from None
    except _INVALID_DATA_ERRORS as error:
        raise InputError("file", f"The study archive has an error in {subject}: {error}") from None


def check_size(archive: zipfile.ZipFile, max_bytes: int) -> None:
    """Raise `InputError` if the uncompressed size of `archive` exceeds `max_bytes`."""
    # The declared sizes can be trusted, because zipfile never reads past them.
    if sum(member.file_size for member in archive.infolist()) > max_bytes:
        raise InputError(
            "file", f"The file decompresses to more than the limit of {max_bytes / 1024**2:,.0f} MB."
        )


def extract_archive(path: Path, output_directory: Path, max_bytes: int) -> ExtractedArchive:
    """Validate a study archive and extract its datasets, split, attachments and arrays.

    The file names are generated here and never taken from the archive, which prevents path traversal.

    Args:
        path: The zip file.
        output_directory: An existing directory for the extracted files.
        max_bytes: The upload limit, which applies to each member.

    Returns:
        The manifest and the trial rows.

    Raises:
        InputError: If the archive is damaged, invalid or too large.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(archive, MAX_EXPANSION_FACTOR * max_bytes)
            manifest = _read_manifest(archive)
            rows = _read_trial_rows(archive, manifest, max_bytes)
            member_names = [*manifest.datasets, records.SPLIT_MEMBER] if manifest.datasets else []
            member_names += [f"attachments/{index}" for index in range(len(manifest.attachments))]
            member_names += [f"arrays/{number}.npz" for number in manifest.arrays]
            for name in member_names:
                _check_member(archive, name, max_bytes)
                output_path = output_directory / name
                output_path.parent.mkdir(exist_ok=True)
                with archive.open(name) as member, output_path.open("wb") as output:
                    shutil.copyfileobj(member, output)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError("file", f"The study archive is damaged or encrypted: {error}") from None
    _check_study(manifest)
    return ExtractedArchive(manifest, rows)


def _check_member(archive: zipfile.ZipFile, name: str, max_bytes: int) -> None:
    require_valid(name in archive.NameToInfo, f"{name} is missing")
    require_valid(archive.getinfo(name).file_size <= max_bytes, f"{name} exceeds the upload limit")


def _reject_json_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_decode_json = json.JSONDecoder(parse_constant=_reject_json_constant).decode


def _parse_json_record(text: bytes, subject: str) -> Any:
    require_valid(len(text) <= MAX_RECORD_BYTES, f"{subject} is larger than {MAX_RECORD_BYTES // 1024**2} MB")
    try:
        value = _decode_json(text.decode())
        return sanitize_json(value) if b"\\u" in text else value
    except (ValueError, RecursionError) as error:
        raise InputError(
            "file", f"The study archive is not valid: {subject} is not JSON ({error})."
        ) from None


def _read_manifest(archive: zipfile.ZipFile) -> ArchiveManifest:
    with archive.open(records.MANIFEST_MEMBER) as member:
        fields = _parse_json_record(member.read(MAX_RECORD_BYTES + 1), records.MANIFEST_MEMBER)
    check_format_version("study", fields.get("format") if isinstance(fields, dict) else None, "file")
    manifest = validate_record(ArchiveManifest.model_validate, sanitize_json(fields), records.MANIFEST_MEMBER)
    require_valid(manifest.trials <= MAX_IMPORTED_TRIALS, f"it has more than {MAX_IMPORTED_TRIALS:,} trials")
    return manifest


def _read_trial_rows(archive: zipfile.ZipFile, manifest: ArchiveManifest, max_bytes: int) -> list[TrialRow]:
    _check_member(archive, records.TRIALS_MEMBER, max_bytes)
    rows: list[TrialRow] = []
    seen_keys = set()
    with archive.open(records.TRIALS_MEMBER) as member:
        while line := member.readline(MAX_RECORD_BYTES + 1):
            subject = f"Trial {len(rows)}"
            row: TrialRow = dict(
                validate_record(_TRIAL_ADAPTER.validate_python, _parse_json_record(line, subject), subject)
            )
            require_valid(row.get("number") == len(rows) < manifest.trials, f"{subject} is out of sequence")
            _check_trial(row, manifest, subject)
            row["key"] = compute_configuration_key(row["params"])
            unique_key = row["key"], row.get("replicate", 0)
            require_valid(unique_key not in seen_keys, f"{subject} duplicates an earlier trial")
            seen_keys.add(unique_key)
            rows.append(row)
    require_valid(len(rows) == manifest.trials, f"it has {len(rows):,} of its {manifest.trials:,} trials")
    return rows


def _check_trial(row: TrialRow, manifest: ArchiveManifest, subject: str) -> None:
    require_valid("state" in row and "params" in row, f"{subject} needs a state and params")
    has_space = 1 <= row.get("space_version", 0) <= len(manifest.spaces)
    require_valid(has_space, f"{subject} has an invalid space_version")
    require_valid(row.get("continues", -1) < row["number"], f"{subject} continues a later trial")
    is_in_range = abs(row.get("value", 0)) <= records.MAX_SCORE_MAGNITUDE
    require_valid(is_in_range, f"the score of {subject} is too large")
    score_count = ("value" in row) + len(row.get("other_values", ()))
    allowed_counts = (len(manifest.study.objectives),) if row["state"] == "complete" else (0, 1)
    has_valid_scores = score_count in allowed_counts and ("value" in row or not score_count)
    require_valid(has_valid_scores, f"{subject} has {score_count} score(s)")
    steps = [step for step, _ in row.get("curve", ())]
    require_valid(steps == sorted(set(steps)), f"the steps of {subject} are not increasing")
    if "memo" in row:
        row["memo"] = sanitize_json(row["memo"])


def _check_study(manifest: ArchiveManifest) -> None:
    study = manifest.study
    has_task = study.task is not None
    require_valid(
        has_task == ("dataset" in manifest.datasets) == bool(manifest.datasets),
        "it must have both a dataset and a task, or neither",
    )
    require_valid(has_task or not (study.report or manifest.arrays), "only a study on a table has a model")
    require_valid(
        has_task + bool(study.plugin) == (study.runner == "workers"),
        "the runner must be workers if, and only if, it has exactly one table or plug-in",
    )
    if study.runner == "workers":
        has_limits = study.parallel and study.trial_seconds and (study.budget_trials or study.budget_seconds)
        require_valid(has_limits, "a study that workers run needs parallel, trial_seconds and a budget")
    attachment_keys = [(attachment.trial, attachment.name) for attachment in manifest.attachments]
    trial_numbers = [*manifest.arrays, *(number for number, _ in attachment_keys)]
    if study.baseline is not None:
        trial_numbers.append(study.baseline)
    require_valid(max(trial_numbers, default=-1) < manifest.trials, "it refers to a missing trial")
    file_keys = [*manifest.arrays, *attachment_keys]
    require_valid(len(set(file_keys)) == len(file_keys), "it lists a file twice")
    require_valid(study.search.keys() >= {"seed", "method"}, "its search has no seed or method")
    if study.plugin and study.plugin not in plugins.load_plugins()[0]:
        raise InputError(
            "file", f"The study needs the plug-in {study.plugin!r}, which is not registered here."
        )
    for version, record in enumerate(manifest.spaces, 1):
        with translate_archive_errors(f"version {version} of its space"):
            space = record.build_space()
    settings: dict[str, Any] = {"budget": study.budget_trials, "seconds": study.budget_seconds}
    settings["direction"] = [objective["direction"] for objective in study.objectives]
    with translate_archive_errors("its search settings"):
        Optimizer(space, **study.search, **settings)
