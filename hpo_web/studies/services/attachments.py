"""Files that a worker attaches to a trial. They are stored and served, but never parsed."""

from django.core.files import File
from django.db import transaction

from hpo_web.core import storage
from hpo_web.core.sanitization import sanitize_json
from hpo_web.studies.models import Attachment, Study
from hpo_web.studies.transaction import lock_study
from optimizer import InputError

MAX_ATTACHMENTS_PER_TRIAL = 100


def attach_file(study: Study, number: int, upload: File) -> Attachment:
    """Attach a file to a trial. It replaces an attachment of the same name, so retries are safe.

    Args:
        study: The trial's study.
        number: The trial's number.
        upload: The file, whose name is truncated to its last 255 characters.

    Returns:
        The stored attachment.

    Raises:
        InputError: If the trial already has `MAX_ATTACHMENTS_PER_TRIAL` other attachments.
        Trial.DoesNotExist: If the study has no trial with this number.
    """
    name, stored_file = sanitize_json(upload.name or "file")[-255:], storage.store_file("attachments", upload)
    try:
        with lock_study(study.pk) as study_transaction:
            trial = study_transaction.get_trial(number)
            if previous := trial.attachments.filter(name=name).first():
                previous.delete()
                transaction.on_commit(lambda: storage.delete_files(previous.stored_file))
            if trial.attachments.count() >= MAX_ATTACHMENTS_PER_TRIAL:
                raise InputError("file", f"A trial can have at most {MAX_ATTACHMENTS_PER_TRIAL} files.")
            study_transaction.update_trial(trial)
            return trial.attachments.create(name=name, stored_file=stored_file, size=upload.size)
    except BaseException:
        storage.delete_files(stored_file)
        raise
