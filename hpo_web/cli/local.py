"""The local data directory, with the interface of the client's `Server` and `Study`.

Each method calls a service as the local owner, and returns the JSON that the API would. Importing this
module requires that Django is set up.
"""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.core.files import File
from django.core.serializers.json import DjangoJSONEncoder
from django.template.defaultfilters import filesizeformat
from pydantic import BaseModel

from hpo_web.accounts.models import User
from hpo_web.api.studies import BestTrialOut, StudyOut, StudySummaryOut
from hpo_web.api.trials import TrialOut
from hpo_web.cli.serving import get_local_url
from hpo_web.client import Refused
from hpo_web.client.server import get_unique_study_id
from hpo_web.compute.process.pool import foreground_pool
from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.core.server_errors import describe_unavailable_service
from hpo_web.execution import lease_reaper
from hpo_web.execution.models import Worker
from hpo_web.execution.slot import Slot
from hpo_web.importing import services as import_services
from hpo_web.importing.archive import writer
from hpo_web.importing.schemas import ImportRequest, UnconfirmedImportError
from hpo_web.pages.dashboard import report
from hpo_web.studies.models import Study
from hpo_web.studies.services import exports, lifecycle, listing, predictions, recommendation, refit
from hpo_web.studies.transaction import Conflict
from optimizer import InputError

POLL_SECONDS = 0.5


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise the client's `Refused` in place of a service's error, so that commands handle one type."""
    try:
        yield
    except InputError as error:
        raise Refused(f"{error.field}: {error.message}") from None
    except (Conflict, ObjectDoesNotExist) as error:
        raise Refused(str(error)) from None
    except Exception as error:
        if unavailable_message := describe_unavailable_service(error):
            raise Refused(f"{unavailable_message} {error}") from None
        raise


class LocalStudy:
    """A study in the data directory. Its methods are documented on the client's `Study`."""

    def __init__(self, study: Study, base_url: str) -> None:
        self.id: int = study.pk
        self._study = study
        self._base_url = base_url

    def info(self) -> dict[str, Any]:
        """Return the study's current settings and progress, in the API's format."""
        return _serialize(StudyOut, Study.objects.get(pk=self.id), self._base_url)

    def best(self) -> dict[str, Any] | None:
        """Return the recommended configuration in the API's format, or None if there is none."""
        best = recommendation.get_recommended_trial(self._study)
        if not best:
            return None
        return _serialize(BestTrialOut, exports.build_configuration(self._study, best), self._base_url)

    def trials(self) -> Iterator[dict[str, Any]]:
        """Yield each trial in the API's format, ordered by number."""
        for trial in self._study.trials.defer("log", "memo", "curve").order_by("number").iterator():
            yield TrialOut.model_validate(trial).model_dump()

    def apply_action(self, action: str) -> dict[str, Any]:
        """Apply `action`, a key of `LIFECYCLE_ACTIONS`, and return the updated study as `info` does."""
        self._require_write_access()
        return _serialize(StudyOut, lifecycle.LIFECYCLE_ACTIONS[action](self.id), self._base_url)

    def refit(self) -> None:
        """Request a refit and run a slot until it ends, because the data directory may have no worker."""
        self._require_write_access()
        refit.request_refit(self.id, Worker.get_served_queues())
        slot = Slot(f"refit:{os.getpid()}/0", foreground_pool, lambda: False)
        while Study.objects.filter(pk=self.id, state=Study.State.FINISHING).exists():
            lease_reaper.reclaim_expired_leases()
            if not slot.run_time_slice(self.id):
                time.sleep(POLL_SECONDS)

    def download_file(self, file_name: str, output: IO[bytes]) -> None:
        """Write the study's file `file_name`, such as `trials.csv` or `model.joblib`, to `output`."""
        study = self._study
        match file_name:
            case "trials.csv":
                output.writelines(chunk.encode() for chunk in exports.stream_trials_csv(study))
            case "report.html":
                output.write(report.render_report(study).encode())
            case "model.joblib":
                with storage.get_local_path(predictions.require_model(study)).open("rb") as model_file:
                    shutil.copyfileobj(model_file, output)
            case "study.zip":
                with writer.write_archive(study) as archive:
                    shutil.copyfileobj(archive, output)
            case _:
                output.write(exports.format_best(study, file_name.removeprefix("best.")).encode())

    def _require_write_access(self) -> None:
        if not self._study.is_editable:
            raise Refused(f"You have read-only access to study {self.id}.", 403)


class LocalBackend:
    """The studies in the data directory. Its methods are documented on the client's `Server`."""

    def __init__(self) -> None:
        self._owner = User.get_local_owner()
        self._base_url = settings.PUBLIC_URL or get_local_url()

    def studies(self, **filters: str) -> Iterator[dict[str, Any]]:
        """Yield a summary of each study that matches `filters`, the arguments of `filter_studies`."""
        for study in listing.filter_studies(self._owner, **filters):
            yield _serialize(StudySummaryOut, study, self._base_url)

    def study(self, id_or_name: int | str) -> LocalStudy:
        """Return the study with `id_or_name`, which is a name if it is a string."""
        if isinstance(id_or_name, str):
            return self.study(get_unique_study_id(self.studies(name=id_or_name), id_or_name))
        studies = Study.objects.readable_by(self._owner).annotate_editable(self._owner)
        if study := studies.filter(pk=id_or_name).first():
            return LocalStudy(study, self._base_url)
        raise Refused(f"Study {id_or_name} does not exist.", 404)

    def import_study(self, source: Path, **import_settings: Any) -> LocalStudy:
        """Import `source` with `import_settings`, the fields of `ImportRequest`, and return the study."""
        request = ImportRequest.from_json(json.dumps(import_settings))
        try:
            with _open_upload(source) as upload:
                return self.study(import_services.import_study(self._owner, upload, request).pk)
        except UnconfirmedImportError as error:
            raise Refused(str(error), reason="unconfirmed") from None

    def preview_import(self, source: Path, **import_settings: Any) -> dict[str, Any]:
        """Return what `import_study` would create from `source` and `import_settings`, storing nothing."""
        request = ImportRequest.from_json(json.dumps(import_settings))
        with _open_upload(source) as upload:
            return asdict(import_services.propose_import(upload, request))


def _serialize(schema: type[BaseModel], value: Any, base_url: str) -> dict[str, Any]:
    """Return plain JSON values, with timestamps in the API's format."""
    fields = schema.model_validate(value, context={"base_url": base_url}).model_dump()
    return json.loads(json.dumps(fields, cls=DjangoJSONEncoder))


def _open_upload(path: Path) -> File:
    if path.stat().st_size > settings.MAX_TABLE_BYTES:
        limit = filesizeformat(settings.MAX_TABLE_BYTES)
        raise InputError("file", f"The file is larger than the limit of {limit}.")
    return File(path.open("rb"), name=sanitize_json(path.name))
