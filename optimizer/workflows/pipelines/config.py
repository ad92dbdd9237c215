"""The search space of the pipeline workflow, and the resolution of a configuration to full settings."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from optimizer.catalog.learning import WORKFLOWS
from optimizer.errors import InputError
from optimizer.space import Params
from optimizer.workflows.families.base import ModelFamily, Settings
from optimizer.workflows.hyperparameters import (
    PIECEWISE_BIN_COUNT,
    HyperparameterSpecs,
    define_categorical,
    define_float,
    define_fraction,
    define_integer,
)
from optimizer.workflows.task import MAX_MATRIX_CELLS, Task

MIN_CELLS_PER_THREAD = 1e6
DATE_FEATURE_COUNT = 7


def load_family(name: str) -> ModelFamily:
    """Return the model family `name`, or raise `InputError` if it is unknown or not installed."""
    return WORKFLOWS.get_available_entry(name).load_implementation()()


def list_installed_families() -> list[str]:
    """Return the names of the built-in model families whose libraries are installed."""
    built_in = (entry for entry in WORKFLOWS.values() if ".families." in entry.import_path)
    return [entry.name for entry in built_in if not entry.missing_extra_message]


def require_libraries(workflows: Iterable[str]) -> None:
    """Raise `InputError`, naming the fix, if the library of one of `workflows` cannot be imported."""
    for name in workflows:
        if error := WORKFLOWS[name].find_import_error():
            raise InputError("workflow", error)


def get_preprocessing_hyperparameters(task: Task, model: ModelFamily) -> HyperparameterSpecs:
    """Return the preprocessing hyperparameters for `task`, with the defaults of the family `model`.

    All families share these names, and each tunes only those that affect it.
    """
    shape, numeric_indices = task.shape, task.get_feature_indices("number", "date")
    can_expand = shape.rows * len(task.features) * (PIECEWISE_BIN_COUNT + 1) <= MAX_MATRIX_CELLS
    can_reduce = not model.handles_raw_features and can_expand and len(task.features) > 3
    can_augment = bool(numeric_indices) and shape.rows <= 10_000
    max_column_count = MAX_MATRIX_CELLS / shape.rows
    target_encoding = (
        ["target"] if task.kinds.count("category") * task.output_count <= max_column_count else []
    )
    encoding = define_categorical("codes", "one_hot", *target_encoding)
    max_components = int(max(4, min(200, max_column_count / 2 / max(1, task.kinds.count("text")))))
    text_components = define_integer(min(48, max_components), 4, max_components, max_value=2_000)
    if model.needs_scaling:
        encoding = replace(encoding, spec=encoding.spec | {"default": "one_hot"})
    return {
        "imputation": define_categorical("median", "mean", "flagged").tune_if(
            shape.missing and not model.handles_raw_features
        ),
        "scaling": define_categorical("standard", "quantile", "piecewise").tune_if(
            model.needs_scaling and numeric_indices and can_expand
        ),
        "encoding": encoding.tune_if(task.get_feature_indices("category")),
        "dates": define_categorical("parts", "cycles", "elapsed").tune_if(task.get_feature_indices("date")),
        "text_components": text_components.tune_if(task.get_feature_indices("text")),
        "reduction": define_categorical("none", "selection", "pca").tune_if(can_reduce),
        "kept_share": define_fraction(0.6, 0.1)
        .with_condition(reduction=["selection", "pca"])
        .tune_if(can_reduce),
        "class_weights": define_categorical("none", "balanced").tune_if(
            model.supports_sample_weights and shape.imbalance >= 2
        ),
        "target_transform": define_categorical("none", "root", "log").tune_if(shape.skewed),
        "augmentation": define_categorical("none", "noise").tune_if(can_augment),
        "noise": define_float(0.1, 0.01, 0.5).with_condition(augmentation=["noise"]).tune_if(can_augment),
    }


def get_pipeline_hyperparameters(task: Task, model: ModelFamily) -> HyperparameterSpecs:
    """Return the preprocessing hyperparameters for `task` and those of the family `model`."""
    return get_preprocessing_hyperparameters(task, model) | model.get_hyperparameters(task)


def qualify_name(task: Task, name: str, key: str) -> str:
    """Return the name in the search space of `task` of the hyperparameter `key` of the family `name`."""
    return f"{name}.{key}" if task.workflow == "auto" else key


def get_all_hyperparameters(task: Task, names: list[str] | tuple[str, ...]) -> HyperparameterSpecs:
    """Return the hyperparameters for `task` of the families in `names`, each conditional on its family."""
    families = {name: load_family(name) for name in names}
    preprocessing = {
        name: get_preprocessing_hyperparameters(task, family) for name, family in families.items()
    }
    hyperparameters = {"model": define_categorical(*names)} if task.workflow == "auto" else {}
    for key, hyperparameter in preprocessing[names[0]].items():
        tuning_names = [name for name in names if preprocessing[name][key].is_tuned]
        if 0 < len(tuning_names) < len(names):
            hyperparameter = hyperparameter.with_condition(model=tuning_names)
        hyperparameters[key] = hyperparameter.tune_if(tuning_names)
    for name, family in families.items():
        for key, hyperparameter in family.get_hyperparameters(task).items():
            conditions = {
                qualify_name(task, name, parent): condition
                for parent, condition in hyperparameter.spec.get("when", {}).items()
            }
            if task.workflow == "auto":
                hyperparameter = replace(
                    hyperparameter, spec=hyperparameter.spec | {"when": {"model": [name]} | conditions}
                )
            hyperparameters[qualify_name(task, name, key)] = hyperparameter
    return hyperparameters


@dataclass(frozen=True)
class PipelineConfig:
    """A model family with a value for each of its hyperparameters and those of the preprocessing."""

    task: Task
    family_name: str
    family: ModelFamily
    settings: Settings  # by name without the family prefix

    @classmethod
    def from_defaults(cls, task: Task, name: str) -> "PipelineConfig":
        """Return the untuned configuration of the family `name` for `task`."""
        family = load_family(name)
        hyperparameters = get_pipeline_hyperparameters(task, family)
        return cls(task, name, family, {key: spec.default for key, spec in hyperparameters.items()})

    @classmethod
    def from_params(cls, task: Task, params: Params) -> "PipelineConfig":
        """Resolve a trial's `params` for `task`. Hyperparameters that they lack keep their defaults."""
        defaults = cls.from_defaults(task, str(params.get("model", task.families[0])))
        values: Settings = {
            key.removeprefix(f"{defaults.family_name}."): value for key, value in params.items()
        }
        return defaults.with_settings(
            {key: type(default)(values[key]) for key, default in defaults.settings.items() if key in values}
        )

    def with_settings(self, changes: Settings) -> "PipelineConfig":
        """Return a copy with `changes` applied to its settings."""
        return replace(self, settings=self.settings | changes)

    def has_same_settings(self, other: "PipelineConfig") -> bool:
        """Return whether `other` has the same family and settings."""
        return (self.family_name, self.settings) == (other.family_name, other.settings)

    def to_params(self) -> dict[str, Any]:
        """Return all settings, active or not, under their names in the search space."""
        family_keys = self.family.get_hyperparameters(self.task)
        names = {
            key: qualify_name(self.task, self.family_name, key) if key in family_keys else key
            for key in self.settings
        }
        return {"model": self.family_name} | {names[key]: value for key, value in self.settings.items()}

    @property
    def feature_count(self) -> int:
        """The approximate number of columns after preprocessing."""
        task, settings = self.task, self.settings
        numeric_width = task.kinds.count("number") + DATE_FEATURE_COUNT * task.kinds.count("date")
        if self.family.needs_scaling and settings["scaling"] == "piecewise":
            numeric_width *= PIECEWISE_BIN_COUNT - 2
        category_count = task.kinds.count("category")
        encoded_widths = {
            "codes": category_count,
            "one_hot": task.shape.levels,
            "target": category_count * task.output_count,
        }
        return (
            numeric_width
            + encoded_widths[settings["encoding"]]
            + 2 * settings["text_components"] * task.kinds.count("text")
        )

    def select_thread_count(self, max_threads: int) -> int:
        """Return the number of threads, up to `max_threads`, to fit with.

        Boosting synchronizes its threads at every leaf, so on a small table more threads only add waiting.
        """
        useful_count = 1 + int(self.task.trial_row_count * self.feature_count / MIN_CELLS_PER_THREAD)
        return min(max_threads, useful_count) if self.family.handles_raw_features else max_threads

    def estimate_fit_seconds(self, row_count: int) -> float:
        """Estimate the time of one fit on `row_count` rows from the family's cost model."""
        copies = 2 if self.settings["augmentation"] == "noise" else 1
        return self.family.estimate_fit_seconds(
            self.settings, row_count * copies, self.feature_count, self.task
        )

    def limit_iterations(self, max_seconds: float) -> "PipelineConfig":
        """Return a copy with few enough trees or epochs for one fit to take at most `max_seconds`."""
        if not (key := self.family.iteration_parameter):
            return self
        overhead_seconds, one_iteration_seconds = (
            self.with_settings({key: count}).estimate_fit_seconds(self.task.trial_row_count)
            for count in (0, 1)
        )
        max_iterations = int((max_seconds - overhead_seconds) / (one_iteration_seconds - overhead_seconds))
        return self.with_settings({key: min(self.settings[key], max(1, max_iterations))})
