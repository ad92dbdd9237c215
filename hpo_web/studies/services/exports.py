"""Exports a study's recommended configuration and its trials as text."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from hpo_web.client.failure_causes import extract_cause
from hpo_web.core.csv_text import NULL_CELL, escape_text
from hpo_web.datasets.services import get_test_reading_overrides
from hpo_web.studies.models import Study
from hpo_web.studies.services.recommendation import RecommendedTrial, get_recommended_trial
from hpo_web.studies.transaction import Conflict
from optimizer import versions
from optimizer.tables.export import iterate_csv_chunks
from optimizer.tables.schema import Reading
from optimizer.workflows.script import render_script
from optimizer.workflows.task import Task

PAGE_SIZE = 2_000


def require_best(study: Study) -> RecommendedTrial:
    """Return the recommended trial of `study`, or raise `Conflict` if there is none."""
    if best := get_recommended_trial(study):
        return best
    raise Conflict("No trial is complete yet, or none meets the study's limits.", "no_result")


def build_configuration(study: Study, best: RecommendedTrial) -> dict[str, Any]:
    """Return the exported fields of `best`, the recommended trial of `study`."""
    return {
        "format": versions.FORMAT_VERSIONS["configuration"],
        "study": study.name,
        "number": best.trial.number,
        "params": study.space.order_params(best.trial.params),
        "metric": study.metric,
        "direction": study.direction,
        "value": best.value,
        "test_value": best.trial.test_value,
        "rule": best.rule,
        "warnings": study.warnings,
    }


def format_json(study: Study, best: RecommendedTrial) -> str:
    """Return the content of best.json: the fields of `best`, and the report of `study` if it has one."""
    final_model = {"final_model": study.report} if study.report else {}
    return json.dumps(build_configuration(study, best) | final_model, indent=2, ensure_ascii=False) + "\n"


def format_yaml(study: Study, best: RecommendedTrial) -> str:
    """Return the exported fields of `best`, the recommended trial of `study`, as YAML."""
    return yaml.safe_dump(build_configuration(study, best), sort_keys=False, allow_unicode=True)


def format_script(study: Study, best: RecommendedTrial) -> str:
    """Return the content of best.py.

    For a study on a table, the script trains the configuration of `best`. Otherwise it defines `PARAMS`.
    """
    params = study.space.order_params(best.trial.params)
    if not (study.task and study.dataset):
        lines = "".join(f"    {name!r}: {value!r},\n" for name, value in params.items())
        return (
            '"""The best configuration that hpo-web found. Import PARAMS into your own code."""\n\n'
            f"PARAMS = {{\n{lines}}}\nVALUE = {best.value!r}\n\n"
            'if __name__ == "__main__":\n    print(PARAMS, VALUE)\n'
        )
    return render_script(
        Task.from_dict(study.task),
        params,
        file_name=study.dataset.name,
        reading=Reading(**study.dataset.reading),
        expected={"validation": best.trial.value, "test": best.trial.test_value},
        test_file_name=study.test_dataset.name if study.test_dataset else None,
        test_answers=get_test_reading_overrides(study.dataset, study.test_dataset),
        sample=study.dataset.sample or None,
        replicate=best.trial.replicate,
    )


FORMATTERS = {"json": format_json, "yaml": format_yaml, "py": format_script}


def format_best(study: Study, extension: str) -> str:
    """Export the recommended configuration.

    Args:
        study: The study to export from.
        extension: The file format, as a key of `FORMATTERS`.

    Returns:
        The file's content.

    Raises:
        Conflict: If the study has no recommended trial.
    """
    return FORMATTERS[extension](study, require_best(study))


def stream_trials_csv(study: Study) -> Iterator[str]:
    """Return the CSV text of all trials of `study` in chunks, reading `PAGE_SIZE` trials at a time."""
    return iterate_csv_chunks(_iter_trial_rows(study))


def _iter_trial_rows(study: Study) -> Iterator[list[Any]]:
    space_versions = study.spaces.order_by("-version").values_list("parameters", flat=True)
    parameter_names = dict.fromkeys(name for parameters in space_versions for name, _ in parameters)
    if study.baseline is not None:  # the baseline may have hyperparameters that an edit removed
        parameter_names |= dict.fromkeys(study.trials.get(number=study.baseline).params)
    metric_names = sorted(
        {name for metrics in study.trials.values_list("metrics", flat=True).iterator() for name in metrics}
    )
    additional_objectives = [objective["name"] for objective in study.objectives[1:]]
    score_fields = ["number", "state", "value", "test_value", "train_value"]
    detail_fields = ["seconds", "continues", "excluded"]
    yield [
        *score_fields,
        *(f"value_{name}" for name in additional_objectives),
        *(f"params_{name}" for name in parameter_names),
        *(f"metrics_{name}" for name in metric_names),
        *detail_fields,
        "error",
    ]
    rows = study.trials.order_by("number").values(
        *score_fields, *detail_fields, "other_values", "params", "metrics", "error"
    )
    for start in range(0, study.next_number, PAGE_SIZE):
        for row in rows.filter(number__range=(start, start + PAGE_SIZE - 1)):
            yield [
                *(row[name] for name in score_fields),
                *(row["other_values"] or [None] * len(additional_objectives)),
                *(
                    _format_parameter(row["params"][name]) if name in row["params"] else None
                    for name in parameter_names
                ),
                *(row["metrics"].get(name) for name in metric_names),
                row["seconds"],
                row["continues"],
                *(text and escape_text(text) for text in (row["excluded"], extract_cause(row["error"]))),
            ]


def _format_parameter(value: Any) -> Any:
    if value is None:
        return NULL_CELL
    return escape_text(value) if isinstance(value, str) else value
