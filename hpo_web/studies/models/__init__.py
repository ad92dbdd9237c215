"""The database models of studies, trials and search spaces."""

from hpo_web.studies.models.spaces import SavedSpace, SearchSpace, StoredSpace
from hpo_web.studies.models.study import Job, Source, Study
from hpo_web.studies.models.trial import Attachment, Trial, TrialArrays

__all__ = [
    "Attachment",
    "Job",
    "SavedSpace",
    "SearchSpace",
    "Source",
    "StoredSpace",
    "Study",
    "Trial",
    "TrialArrays",
]
