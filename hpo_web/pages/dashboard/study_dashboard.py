"""The template context that all pages of a study share."""

from functools import cached_property, lru_cache
from typing import Any

from django.http import QueryDict

from hpo_web.analyses import scheduler, trial_columns
from hpo_web.pages.dashboard.status import StudyStatus, get_status
from hpo_web.pages.figures import convergence, importance, model, overfitting
from hpo_web.pages.figures.base import Figure
from hpo_web.studies.models import Study, Trial
from hpo_web.studies.services import budgets, recommendation
from hpo_web.studies.services.failures import summarize_failures
from optimizer.catalog.learning import METRICS, RESOURCE_METRICS, WORKFLOWS


def get_objective_labels(study: Study) -> list[str]:
    """Return the display name of each objective of `study`."""
    primary_name, *additional_names = (objective["name"] for objective in study.objectives)
    if not study.task:
        return [primary_name, *additional_names]
    return [METRICS[primary_name].label, *(RESOURCE_METRICS.get(name, name) for name in additional_names)]


@lru_cache(maxsize=32)
def _get_cached_recommendation(study: Study, *cache_key: object) -> recommendation.RecommendedTrial | None:
    """Cache the recommended trial, which is slow to compute if there are many ties or reruns."""
    return recommendation.get_recommended_trial(study)


class StudyDashboard:
    """The data and figures of a study for one request. Each property is computed on first use.

    Attributes:
        study: The study that is shown.
        query: The query string of the request.
        has_pending_analysis: Whether an analysis that was requested so far is missing or out of date.
    """

    def __init__(self, study: Study, query: QueryDict | None = None, wait_seconds: float = 0) -> None:
        self.study = study
        self.query = query or QueryDict()
        self._report = study.report or {}
        self.has_pending_analysis = False
        self._wait_seconds = wait_seconds

    def get_analysis(self, name: str, *arguments: Any) -> dict[str, Any]:
        """Request the analysis `name` with `arguments`, and return its latest result or an empty dict.

        The result's "updating" entry is true if it is out of date.
        """
        if not self.study.complete:
            return {}
        analysis = scheduler.request_analysis(self.study, name, *arguments, wait_seconds=self._wait_seconds)
        self.has_pending_analysis |= not analysis.is_current
        return {} if analysis.result is None else analysis.result | {"updating": not analysis.is_current}

    def get_query_choice(self, name: str, options: list[str]) -> str:
        """Return the query parameter `name` if it is one of `options`, otherwise the first option."""
        return value if (value := self.query.get(name, "")) in options else options[0]

    @cached_property
    def objective_labels(self) -> list[str]:
        """The display name of each objective, starting with the primary one."""
        return get_objective_labels(self.study)

    @property
    def metric_label(self) -> str:
        """The display name of the primary objective."""
        return self.objective_labels[0]

    @property
    def step_label(self) -> str:
        """The x axis title of the learning curves."""
        task = self.study.task
        if task and (label := WORKFLOWS[task["workflow"]].step_label):
            return label
        return "Folds averaged" if task and task["folds"] * task["repeats"] > 1 else "Step"

    @cached_property
    def objective_index(self) -> int:
        """The index of the objective that the `objective` query parameter selects, by default 0."""
        options = [str(index) for index in range(len(self.objective_labels))]
        return int(self.get_query_choice("objective", options))

    @property
    def objective_label(self) -> str:
        """The display name of the objective at `objective_index`."""
        return self.objective_labels[self.objective_index]

    @cached_property
    def status(self) -> StudyStatus:
        """The study's status, as its header shows it."""
        return get_status(self.study)

    @cached_property
    def scores(self) -> trial_columns.TrialScores:
        """The scores and states of all trials, as arrays indexed by trial number."""
        return trial_columns.load_trial_scores(self.study)

    @cached_property
    def best(self) -> recommendation.RecommendedTrial | None:
        """The recommended trial, or None if there is none. It is cached until the results change."""
        if not self.study.complete:
            return None
        return _get_cached_recommendation(self.study, self.study.created, self.study.results_revision)

    @property
    def best_number(self) -> int | None:
        """The recommended trial's number, or None if there is none or it is newer than `self.study`."""
        trial = self.best.trial if self.best else None
        return trial.number if trial and trial.number < self.study.next_number else None

    @cached_property
    def state_counts(self) -> dict[str, int]:
        """The number of trials in each display state, omitting the states that have none."""
        counts = {
            name: int(self.scores.has_display_state(name).sum()) for name in trial_columns.DISPLAY_STATES
        }
        return {name: count for name, count in counts.items() if count}

    @cached_property
    def failure_summary(self) -> list[str]:
        """The failed trials, as `summarize_failures` summarizes them."""
        return summarize_failures(self.study)

    @cached_property
    def last_failure(self) -> Trial | None:
        """The failed trial with the highest number, or None."""
        return self.study.trials.filter(state=Trial.State.FAILED).order_by("number").last()

    @cached_property
    def importance(self) -> dict[str, Any]:
        """The importance analysis of the selected objective, as `get_analysis` returns it."""
        return self.get_analysis("importance", *[self.objective_index] * bool(self.objective_index))

    @cached_property
    def overfitting(self) -> dict[str, Any]:
        """The overfitting analysis, as `get_analysis` returns it."""
        return self.get_analysis("overfitting")

    @cached_property
    def outlook(self) -> dict[str, Any]:
        """The analysis of whether more trials would help, as `get_analysis` returns it."""
        return self.get_analysis("outlook")

    @property
    def advice(self) -> list[dict[str, Any]]:
        """The outlook's advice. Advice to extend the budget is included only once the budget is spent."""
        is_budget_spent = self.study.has_ended and budgets.is_budget_spent(self.study)
        entries = self.outlook.get("advice", [])
        return [entry for entry in entries if is_budget_spent or entry["action"]["kind"] != "extend"]

    @property
    def test_interval(self) -> dict[str, Any] | None:
        """The recommended trial's test score and interval, or None if the analysis covers another trial."""
        return self.overfitting.get("test") if self.overfitting.get("number") == self.best_number else None

    @property
    def final_report(self) -> dict[str, Any] | None:
        """The final model's report, or None unless the study is finished and the model has a test score."""
        return self._report if self.study.state == Study.State.FINISHED and self._report.get("test") else None

    @property
    def gain(self) -> dict[str, Any] | None:
        """The gain over the baseline: the final model's if there is one, otherwise the incumbent's."""
        if self.final_report:
            gain = self.final_report["gain"] or {}
            verdict = ""
            if gain.get("low") is not None:
                verdict = "better" if gain["low"] > 0 else "worse" if gain["high"] < 0 else ""
            return {
                "estimate": gain,
                "basis": "test",
                "verdict": verdict,
                "message": self.final_report["verdict"],
            }
        gain = self.outlook.get("gain")
        return gain and gain | {"estimate": gain.get(gain["basis"])}

    @property
    def x_axis(self) -> str:
        """The key of `X_AXIS_LABELS` that the `along` query parameter selects for the convergence plot."""
        return self.get_query_choice("along", list(convergence.X_AXIS_LABELS))

    @cached_property
    def supports_log_scale(self) -> bool:
        """Whether all scores are positive and span more than a factor of 10."""
        values = self.scores.value[self.scores.has_display_state("complete")]
        return bool(len(values) and 0 < 10 * values.min() < values.max())

    @property
    def is_log_scale(self) -> bool:
        """Whether the query has `scale=log` and the scores can be plotted on a logarithmic axis."""
        return self.query.get("scale") == "log" and self.supports_log_scale

    @cached_property
    def convergence_figure(self) -> Figure:
        """The plot of each trial's score and the best score so far."""
        baseline, best = self.study.baseline, self.best_number
        return convergence.plot_convergence(
            self.scores, self.metric_label, self.x_axis, self.is_log_scale, baseline, best
        )

    @cached_property
    def importance_figure(self) -> Figure | None:
        """The plot of hyperparameter importance, or None if the analysis has no estimate."""
        return importance.plot_importance(self.importance) if "signal" in self.importance else None

    @cached_property
    def incumbent_figure(self) -> Figure | None:
        """The plot of the incumbent's training, validation and test scores."""
        return overfitting.plot_incumbent_scores(self.scores, self.metric_label)

    @cached_property
    def validation_test_figure(self) -> Figure | None:
        """The plot of each complete trial's test score against its validation score."""
        return overfitting.plot_validation_against_test(self.scores, self.best_number)

    @cached_property
    def gap_figure(self) -> Figure | None:
        """The plot of the gap between the incumbent's validation and test scores."""
        return overfitting.plot_generalization_gap(self.scores)

    @property
    def candidates(self) -> list[dict[str, Any]]:
        """The baseline, the best single model and the ensemble, which finalization compared."""
        report = self._report
        names = {"baseline": "Untuned baseline", "single": "Best single model", "ensemble": "Ensemble"}
        return [
            (report.get(key) or {}) | {"name": name, "recommended": key == report.get("recommended")}
            for key, name in names.items()
        ]

    @property
    def test_scores(self) -> dict[str, float]:
        """The final model's test scores, by metric label."""
        return {METRICS[name].label: score for name, score in self._report["scores"].items()}

    @cached_property
    def error_figure(self) -> Figure | None:
        """The final model's confusion matrix or residual plot."""
        report = self._report
        if report.get("confusion"):
            return model.plot_confusion_matrix(**report["confusion"])
        return model.plot_residuals(**report["residuals"]) if report.get("residuals") else None
