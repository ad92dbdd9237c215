"""Detection of the tool that wrote a table of results, and of the role of each column."""

import re
from dataclasses import dataclass, field

from hpo_web.importing.schemas import ImportRequest
from optimizer import InputError
from optimizer.tables.names import find_column
from optimizer.tables.schema import Column

_SCORE_NAME = re.compile(
    r"(?<![a-z])(score|loss|acc|accuracy|error|objective|value|result|metric|auc|f1|rmse|mse|mae|r2|reward)"
    r"(?![a-z])"
)
_TEST_OR_TRAIN_NAME = re.compile(r"(?<![a-z])(test|train|training)(?![a-z])")
_METADATA_NAME = re.compile(
    r"unnamed.*|column \d+|#|(trial|run|job|experiment)?[ _]?(id|number|name)?|index|notes?|comments?"
    r"|remarks?|seconds|duration|runtime|state|status"
)
# The columns that Ray Tune adds to every result, besides the metrics that the trainable reports.
_RAY_COLUMNS = {
    *("trial_id", "experiment_id", "experiment_tag", "logdir", "checkpoint_dir_name", "should_checkpoint"),
    *("done", "date", "timestamp", "pid", "hostname", "node_ip", "training_iteration", "warmup_time"),
    *("time_this_iter_s", "time_total_s", "time_since_restore", "iterations_since_restore"),
    *("timesteps_since_restore", "timesteps_total", "timesteps_this_iter", "episodes_total"),
}
_ROW_INDEX_NAME = re.compile(r"|unnamed: \d+|column_\d+|index", re.IGNORECASE)  # from `DataFrame.to_csv`

GENERIC_TABLE = "a table"
HPO_WEB = "hpo-web trials"
RAY_TUNE = "Ray Tune"
SCIKIT_LEARN = "scikit-learn"


@dataclass
class ResultLayout:
    """The roles of a table's columns. Each mapping goes from a name in the study to a column name.

    Attributes:
        source: The tool that wrote the table.
        scores: The column of each objective.
        params: The column of each hyperparameter.
        metrics: The columns that become metrics or log lines.
        fields: The columns of trial fields, such as `state`, and of tool-specific roles, such as `fit_time`.
        constraints: The column of each Optuna constraint.
        folds: The columns of the cross-validation scores.
        curve: The column of each step's intermediate value.
        direction: The direction, if the tool always uses the same one.
        imputes_inactive: Whether the tool writes the lower bound for an inactive hyperparameter.
        score_candidates: The columns that could be the score, if there is a choice.
        score_is_guessed: Whether the user must confirm the score column.
    """

    source: str
    scores: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, str] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    constraints: dict[str, str] = field(default_factory=dict)
    folds: list[str] = field(default_factory=list)
    curve: dict[int, str] = field(default_factory=dict)
    direction: str | None = None
    imputes_inactive: bool = False
    score_candidates: list[str] = field(default_factory=list)
    score_is_guessed: bool = False


def _find_prefixed_columns(names: list[str], *prefixes: str) -> dict[str, str]:
    """Return the columns that start with one of `prefixes`, keyed by the remainder of their names."""
    return {
        name[len(prefix) :]: name
        for name in names
        for prefix in prefixes
        if name.lower().startswith(prefix) and len(name) > len(prefix)
    }


def _find_named_columns(names: list[str], **names_by_role: str) -> dict[str, str]:
    """Return the column of each role whose name is among `names`, ignoring case."""
    columns = {name.lower(): name for name in reversed(names)}
    return {role: columns[name.lower()] for role, name in names_by_role.items() if name.lower() in columns}


def _match_optuna(names: list[str], score: str | None) -> ResultLayout | None:
    """Match Optuna's `trials_dataframe()`, or hpo-web's trials.csv, which has the same form."""
    scores = _find_named_columns(names, value="value") | _find_prefixed_columns(names, "value_", "values_")
    if not (scores and (params := _find_prefixed_columns(names, "params_"))):
        return None
    roles = ("number", "state", "test_value", "train_value", "seconds", "continues", "excluded", "error")
    fields = _find_named_columns(names, started="datetime_start", finished="datetime_complete")
    fields |= _find_named_columns(names, **{role: role for role in roles})
    steps = _find_prefixed_columns(names, "intermediate_values_")
    return ResultLayout(
        HPO_WEB if "excluded" in fields else "Optuna",
        {f"value {int(name) + 1}" if name.isdecimal() else name: column for name, column in scores.items()},
        params,
        _find_prefixed_columns(names, "user_attrs_", "metrics_"),
        fields | _find_named_columns(names, constraints="system_attrs_constraints"),
        _find_prefixed_columns(names, "system_attrs_constraints:"),
        curve={int(step): column for step, column in steps.items() if re.fullmatch("[0-9]{1,9}", step)},
    )


def _match_optuna_dashboard(names: list[str], score: str | None) -> ResultLayout | None:
    fields, params = (
        _find_named_columns(names, number="Number", state="State"),
        _find_prefixed_columns(names, "param "),
    )
    metrics = _find_prefixed_columns(names, "userattribute ")
    if not ("state" in fields and params):
        return None
    # The objectives are between the state and the hyperparameters, whatever their names.
    scores = names[names.index(fields["state"]) + 1 : names.index(next(iter(params.values())))]
    assigned_names = {"", *fields.values(), *params.values(), *metrics.values()}
    scores = [name for name in scores if name not in assigned_names] or [
        name for name in names if name not in assigned_names and not _METADATA_NAME.fullmatch(name.lower())
    ]
    if not scores:
        return None
    return ResultLayout("Optuna", {name: name for name in scores}, params, metrics, fields)


def _match_deephyper(names: list[str], score: str | None) -> ResultLayout | None:
    scores = {name: name for name in names if re.fullmatch(r"objective(_\d+)?", name.lower())}
    if not (scores and (params := _find_prefixed_columns(names, "p:"))):
        return None
    fields = _find_named_columns(
        names, number="job_id", job_status="job_status", elapsed="m:timestamp_gather"
    )
    fields |= _find_named_columns(names, submitted="m:timestamp_submit") | {"failure": next(iter(scores))}
    metrics = {
        name: column
        for name, column in _find_prefixed_columns(names, "m:").items()
        if not name.startswith("timestamp_")
    }
    return ResultLayout(
        "DeepHyper", scores, params, metrics, fields, direction="maximize", imputes_inactive=True
    )


def _match_scikit_learn(names: list[str], score: str | None) -> ResultLayout | None:
    """Match `cv_results_`. Its "test" scores select the best candidate, so they are validation scores."""
    mean_columns, params = (
        _find_prefixed_columns(names, "mean_test_"),
        _find_prefixed_columns(names, "param_"),
    )
    if not (mean_columns and (params or "params" in names)):
        return None
    score_column = (
        _resolve_column(list(mean_columns.values()), "score", mean_columns.get(score, score))
        if score
        else None
    )
    metric = next(name for name in mean_columns if score_column in (None, mean_columns[name]))
    return ResultLayout(
        SCIKIT_LEARN,
        {metric: mean_columns[metric]},
        params,
        {name: column for name, column in mean_columns.items() if name != metric},
        _find_named_columns(
            names, train_value=f"mean_train_{metric}", fit_time="mean_fit_time", params="params"
        )
        | _find_named_columns(names, resources="n_resources"),
        folds=[name for name in names if re.fullmatch(rf"split\d+_test_{re.escape(metric)}", name, re.I)],
        direction="maximize",
        score_candidates=list(mean_columns.values()) if len(mean_columns) > 1 else [],
        score_is_guessed=len(mean_columns) > 1 and not score,
    )


def _match_ray_tune(names: list[str], score: str | None) -> ResultLayout | None:
    """Match `ResultGrid.get_dataframe()`, or the older `results_df`, which joins names with a dot."""
    ray_names = [name for name in names if name.lower() in _RAY_COLUMNS]
    prefixes = ["config/", "config."] if len(ray_names) > 1 else ["config/"]
    params = _find_prefixed_columns(names, *prefixes)
    other_names = {*ray_names, *params.values()}
    reported_names = [
        name for name in names if name not in other_names and not _ROW_INDEX_NAME.fullmatch(name)
    ]
    if not (params and reported_names):
        return None
    column, is_guessed = _choose_score(reported_names, score)
    metrics = [name for name in reported_names if name != column]
    metrics += _find_named_columns(names, steps="training_iteration").values()
    return ResultLayout(
        RAY_TUNE,
        {column: column},
        params,
        {name: name for name in metrics},
        _find_named_columns(names, trial_id="trial_id", seconds="time_total_s"),
        score_candidates=reported_names,
        score_is_guessed=is_guessed
        and (len(reported_names) > 1 or bool(_TEST_OR_TRAIN_NAME.search(column.lower()))),
    )


def _choose_score(candidates: list[str], requested_name: str | None) -> tuple[str, bool]:
    """Return the score column, and whether it is a guess that the user must confirm."""
    if requested_name:
        return _resolve_column(candidates, "score", requested_name), False
    score_like_names = [name for name in candidates if _SCORE_NAME.search(name.lower())]
    validation_names = [name for name in score_like_names if not _TEST_OR_TRAIN_NAME.search(name.lower())]
    return (validation_names or score_like_names or candidates)[-1], len(validation_names) != 1


def _resolve_column(names: list[str], setting: str, name: str) -> str:
    try:
        return find_column(names, name)
    except InputError as error:
        raise InputError(setting, error.message) from None


def infer_table_layout(columns: list[Column], request: ImportRequest) -> ResultLayout:
    """Infer the score and hyperparameter `columns` of a table that no known tool wrote."""
    names = [column.name for column in columns]
    numeric_names = [column.name for column in columns if column.kind == "number" and column.distinct]
    if not numeric_names:
        raise InputError("file", "No column is numeric, so none can be the score.")
    score_like_names = [name for name in numeric_names if _SCORE_NAME.search(name.lower())]
    score, is_guessed = _choose_score(names if request.score else numeric_names, request.score)
    fields = _find_named_columns(names, state="status") | _find_named_columns(names, state="state")
    fields |= {
        role: name for role, name in _find_named_columns(names, seconds="seconds").items() if name != score
    }
    params = [
        column.name
        for column in columns
        if column.name not in (score, *score_like_names)
        and column.kind in ("number", "category")
        and not _METADATA_NAME.fullmatch(column.name.lower())
    ]
    if request.space:  # the user's space may name any column
        params += [name for name in names if name in request.space and name not in (score, *params)]
    other_names = [name for name in names if name not in (score, *params, *fields.values())]
    return ResultLayout(
        GENERIC_TABLE,
        {score: score},
        {name: name for name in params},
        {name: name for name in other_names},
        fields,
        score_candidates=numeric_names,
        score_is_guessed=is_guessed,
    )


def find_export_layout(names: list[str], score: str | None = None) -> ResultLayout | None:
    """Return the layout of the tool that writes the header `names`, or None. `score` is the user's choice."""
    matchers = (
        _match_optuna,
        _match_optuna_dashboard,
        _match_deephyper,
        _match_scikit_learn,
        _match_ray_tune,
    )
    return next(filter(None, (matcher(names, score) for matcher in matchers)), None)


def apply_request(layout: ResultLayout, names: list[str], request: ImportRequest) -> None:
    """Validate `request.score` against `layout`, and add `request.test_score` to the layout's fields.

    `names` holds the file's column names, among which the test score is looked up.
    """
    if request.score and not layout.score_candidates and request.score not in layout.scores.values():
        raise InputError(
            "score", f"This file already specifies its score: {', '.join(layout.scores.values())}."
        )
    if request.test_score:
        column = layout.fields["test_value"] = _resolve_column(names, "test_score", request.test_score)
        if column in layout.scores.values():
            raise InputError("test_score", "The test score must be a different column from the score.")
        layout.params.pop(column, None)
