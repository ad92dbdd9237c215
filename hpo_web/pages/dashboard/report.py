"""The study report: one self-contained HTML file that opens offline."""

from pathlib import Path

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.safestring import SafeString, mark_safe

from hpo_web.pages.dashboard import plotly_js
from hpo_web.pages.dashboard.explorer import StudyExplorer
from hpo_web.pages.dashboard.study_dashboard import StudyDashboard
from hpo_web.pages.dashboard.trial_table import TrialTable
from hpo_web.studies.models import Study

ANALYSIS_TIMEOUT_SECONDS = 60  # Per analysis.
BEST_TRIAL_COUNT = 20


def _read_static_files(*names: str) -> SafeString:
    return mark_safe("\n".join(Path(str(finders.find(name))).read_text("utf-8") for name in names))


def render_report(study: Study) -> str:
    """Render the report of `study` as HTML, waiting for its analyses to finish."""
    dashboard = StudyDashboard(study, wait_seconds=ANALYSIS_TIMEOUT_SECONDS)
    context = {
        "offline": True,
        "study": study,
        "dashboard": dashboard,
        "explorer": StudyExplorer(dashboard),
        "table": TrialTable(
            dashboard, "-value" if study.direction == "maximize" else "value", BEST_TRIAL_COUNT
        ),
        "generated_at": timezone.now(),
        "styles": _read_static_files(
            "css/base.css", "css/components.css", "css/dashboard.css", "css/plots.css"
        ),
        "plotly": mark_safe(plotly_js.SCRIPT_PATH.read_text("utf-8")),
        "script": _read_static_files("js/plots.js"),
    }
    return render_to_string("dashboard/report.html", context)
