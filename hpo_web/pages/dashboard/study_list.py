"""The search and the row summaries of the study list."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from django.db.models import QuerySet
from django.http import QueryDict

from hpo_web.pages.dashboard.study_dashboard import get_objective_labels
from hpo_web.studies.models import Study
from hpo_web.studies.services import recommendation
from optimizer.directions import get_direction_sign

SPARKLINE_BINS = 48
SPARKLINE_WIDTH, SPARKLINE_HEIGHT = 96, 24


@dataclass(frozen=True)
class StudySearchResult:
    """The result of a search, and the totals that the search form shows."""

    study_ids: list[int]  # The matching studies, newest first.
    tags: list[str]  # Of all studies, matching or not.
    total_count: int
    archived_count: int


def search_studies(studies: QuerySet[Study], query: QueryDict) -> StudySearchResult:
    """Filter `studies` by the query parameters `q`, `tag` and `archived`.

    Matching is done in Python, because SQLite's case-insensitive comparison supports only ASCII.
    """
    words, tag = query.get("q", "")[:500].casefold().split(), query.get("tag")
    rows = studies.order_by("-pk").values_list("pk", "archived", "tags", "name", "dataset__name", "notes")
    study_ids = []
    for pk, archived, tags, *texts in rows:
        text = " ".join(filter(None, [*tags, *texts])).casefold() if words else ""
        has_tag = not tag or tag in tags
        if archived == ("archived" in query) and has_tag and all(word in text for word in words):
            study_ids.append(pk)
    all_tags = sorted({row_tag for row in rows for row_tag in row[2]}, key=str.casefold)
    return StudySearchResult(study_ids, all_tags, len(rows), sum(row[1] for row in rows))


@dataclass(frozen=True)
class StudySummary:
    """The score columns of a study's row."""

    metric_label: str
    best_value: float | None
    sparkline: str  # SVG path data of the best score so far.


def summarize_study(study: Study) -> StudySummary:
    """Return the best score and the sparkline of `study`, cached until its results change."""
    return StudySummary(
        get_objective_labels(study)[0],
        *_compute_best_value_and_sparkline(study.pk, study.created, study.results_revision),
    )


@lru_cache(maxsize=2_000)
def _compute_best_value_and_sparkline(pk: int, *cache_key: object) -> tuple[float | None, str]:
    study = Study.objects.get(pk=pk)
    bin_width = study.next_number // SPARKLINE_BINS + 1
    eligible = recommendation.load_eligible_trials(study, bin_width)
    if not len(eligible):
        return None, ""
    bins, bin_starts = np.unique(eligible.numbers // bin_width, return_index=True)
    costs = np.minimum.reduceat(eligible.costs[:, 0], bin_starts)
    scores = np.minimum.accumulate(costs) * get_direction_sign(study.direction)
    heights = (scores - scores.min()) / np.ptp(scores) if np.ptp(scores) else np.full(len(scores), 0.5)
    x, y = SPARKLINE_WIDTH * bins / max(bins[-1], 1), SPARKLINE_HEIGHT * (1 - heights)
    path_segments = "".join(
        f"H{corner_x:.1f}V{corner_y:.1f}" for corner_x, corner_y in zip(x, y, strict=True)
    )
    return float(scores[-1]), f"M0 {y[0]:.1f}{path_segments}H{SPARKLINE_WIDTH}"
