"""The conditional search space over architecture and training, and its portfolio."""

from dataclasses import replace
from typing import Any

from optimizer.space import Params, Value
from optimizer.workflows.hyperparameters import (
    HyperparameterSpec,
    HyperparameterSpecs,
    define_categorical,
    define_float,
    define_integer,
)
from optimizer.workflows.task import Task

Settings = dict[str, Any]  # a value for every hyperparameter, active or not

TABLE_LAYERS: tuple[str, ...] = ("dense", "dropout", "batch_norm")
IMAGE_LAYERS = ("convolution", "pooling", "batch_norm", "dropout", "dense")
SKIP_SPANS = (2, 3)  # the numbers of layers that a skip connection may span
MAX_SMALL_IMAGE_SIDE = 12


def get_layer_name(layer_index: int) -> str:
    """Return the name in the search space of the layer at `layer_index`, where 0 is the input."""
    return f"layer{layer_index}" if layer_index else "input"


def _with_default(spec: HyperparameterSpec, default: Value) -> HyperparameterSpec:
    return replace(spec, spec=spec.spec | {"default": default})


def _get_default_layers(task: Task) -> tuple[list[str], int]:
    """Return the default type of each layer up to the maximum depth, and the default depth."""
    if not task.shape.image:
        return ["dense"] * 6, 3
    if max(task.shape.image[:2]) <= MAX_SMALL_IMAGE_SIDE:
        return ["convolution", "convolution", "pooling", "batch_norm", "dense", "dropout", "dense"], 5
    return ["convolution", "pooling", "convolution", "pooling", "batch_norm", "dense", "dropout", "dense"], 6


def _define_layer_hyperparameters(task: Task, index: int, default_type: str) -> HyperparameterSpecs:
    name, has_images = get_layer_name(index), bool(task.shape.image)
    depth_condition: dict[str, Any] = {"depth": {"min": index}} if index > 1 else {}
    # Each hyperparameter, with the layer type that it applies to.
    typed_specs = {
        "units": ("dense", define_integer(64 if has_images else 128, 16, 256, max_value=65_536)),
        "rate": ("dropout", replace(define_float(0.15, 0.02, 0.5, log=False, min_value=0), max_value=0.95)),
    }
    if has_images:
        typed_specs |= {
            "filters": ("convolution", define_integer(16 if index == 1 else 32, 8, 64, max_value=4_096)),
            "kernel": ("convolution", define_categorical(3, 5)),
            "pooling": ("pooling", define_categorical("max", "average")),
        }
    layer_types = IMAGE_LAYERS if has_images else TABLE_LAYERS
    if index == 1:  # so that no trial is spent on a network without a hidden layer
        layer_types = tuple(
            layer_type for layer_type in layer_types if layer_type in ("convolution", "dense")
        )
    type_spec = _with_default(define_categorical(*layer_types), default_type)
    specs = {f"{name}.type": type_spec.with_condition(**depth_condition) if depth_condition else type_spec}
    specs |= {
        f"{name}.{key}": spec.with_condition(**{f"{name}.type": [layer_type]})
        for key, (layer_type, spec) in typed_specs.items()
        if layer_type in layer_types
    }
    if sources := [get_layer_name(index - span) for span in SKIP_SPANS if span <= index]:
        specs[f"{name}.skip"] = define_categorical("none", *sources).with_condition(**depth_condition)
    return specs


def _get_default_batch_size(task: Task) -> int:
    row_count = task.trial_row_count
    return 32 if row_count < 300 else 64 if row_count < 10_000 else 256 if row_count < 100_000 else 512


def _define_training_hyperparameters(task: Task) -> HyperparameterSpecs:
    batch_size = _get_default_batch_size(task)
    specs = {
        "optimizer": define_categorical("adamw", "rmsprop", "sgd"),
        "learning_rate": define_float(3e-3, 3e-4, 5e-2).with_condition(optimizer=["adamw", "rmsprop"]),
        "sgd_learning_rate": define_float(0.05, 5e-3, 0.5).with_condition(optimizer=["sgd"]),
        "schedule": define_categorical("cosine", "step", "constant"),
        "batch_size": define_integer(batch_size, batch_size // 4, batch_size * 4, min_value=2),
        "weight_decay": define_float(0.01, 1e-4, 1.0, min_value=0),
    }
    if not task.shape.image:
        numeric_indices = task.get_feature_indices("number", "date", "text")
        return specs | {
            "augmentation": define_categorical("none", "noise").tune_if(numeric_indices),
            "noise_rate": define_float(0.05, 0.005, 0.5, min_value=0)
            .with_condition(augmentation=["noise"])
            .tune_if(numeric_indices),
        }
    degrees = replace(define_float(10.0, 2.0, 45.0, min_value=0), max_value=180)
    return specs | {
        "augmentation": define_categorical("none", "rotation", "shift", "flip", "noise", "mixed"),
        "rotation_degrees": degrees.with_condition(augmentation=["rotation", "mixed"]),
        "noise_rate": define_float(0.1, 0.01, 0.5, min_value=0).with_condition(
            augmentation=["noise", "mixed"]
        ),
    }


def get_all_hyperparameters(task: Task) -> HyperparameterSpecs:
    """Return all architecture and training hyperparameters for `task`, tuned or not."""
    layers, depth = _get_default_layers(task)
    specs = {
        "depth": define_integer(depth, 1, len(layers), log=False, max_value=len(layers)),
        "activation": define_categorical("relu", "silu", "gelu", "tanh"),
        "embedding_size": define_integer(6, 2, 24, max_value=1_024).tune_if(
            task.get_feature_indices("category")
        ),
    }
    for index, default_type in enumerate(layers, 1):
        specs |= _define_layer_hyperparameters(task, index, default_type)
    epochs = define_integer(task.epochs, 1, task.epochs, max_value=100_000).tune_if(False)
    return specs | _define_training_hyperparameters(task) | {"epochs": epochs}


def resolve_settings(task: Task, params: Params) -> Settings:
    """Return a value for every hyperparameter of `task`: the one in `params`, or else the default."""
    defaults: Settings = {name: spec.default for name, spec in get_all_hyperparameters(task).items()}
    return {name: type(default)(params.get(name, default)) for name, default in defaults.items()}


def _stack_layers(*layers: str | int) -> Params:
    """Return the hyperparameters of a sequence of `layers`. An integer is a dense layer's unit count."""
    params: Params = {"depth": len(layers)}
    for index, layer in enumerate(layers, 1):
        layer_params: Params = (
            {"type": layer} if isinstance(layer, str) else {"type": "dense", "units": layer}
        )
        params |= {f"{get_layer_name(index)}.{key}": value for key, value in layer_params.items()}
    return params


def _build_table_portfolio(task: Task) -> list[Params]:
    """Return the portfolio for tables, chosen from 79 candidates on 13 generated and bundled tables."""

    def build_entry(
        layers: Params, activation: str, learning_rate: float, weight_decay: float, batch_divisor: int = 1
    ) -> Params:
        training: Params = {"learning_rate": learning_rate, "weight_decay": weight_decay}
        batch_size = _get_default_batch_size(task) // batch_divisor
        return layers | training | {"activation": activation, "batch_size": batch_size}

    norm, skips = "batch_norm", {"layer3.skip": "layer1", "layer4.skip": "layer2"}
    return [
        build_entry(_stack_layers(256, 48, 48), "gelu", 0.012, 0.3, batch_divisor=2),
        build_entry(_stack_layers(256, norm, 64, norm, 64), "tanh", 0.012, 0.4),
        build_entry(
            _stack_layers(256, 96, 96, 96, 96) | skips | {"layer5.skip": "layer3"}, "relu", 0.01, 0.03
        ),
        build_entry(_stack_layers(128, 128, 128, 128) | skips, "gelu", 0.01, 0.1, batch_divisor=3),
        build_entry(_stack_layers(256, 48, 48), "silu", 0.02, 0.1, batch_divisor=2),
        build_entry(_stack_layers(96, norm, 96, "dropout", 96), "tanh", 0.01, 0.5)
        | {"augmentation": "noise", "noise_rate": 0.1},
    ]


def build_portfolio(task: Task) -> list[Params]:
    """Return the portfolio for `task` as changes to the defaults, with diverse entries for the ensemble."""
    if not task.shape.image:
        return _build_table_portfolio(task)
    stage = (
        ("convolution", "pooling") if max(task.shape.image[:2]) > MAX_SMALL_IMAGE_SIDE else ("convolution",)
    )
    deeper = _stack_layers(*stage, "batch_norm", "convolution", "pooling", "convolution", "batch_norm")
    return [
        {"augmentation": "mixed", "learning_rate": 0.01, "weight_decay": 0.1},
        deeper | {"augmentation": "shift", "activation": "gelu", "learning_rate": 0.01},
    ]
