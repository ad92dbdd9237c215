"""The architecture of a configuration's network, computed without PyTorch: its layers, shapes and size.

model.joblib pickles `Blueprint` and `Layer`, so their import paths and attribute names must not change.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from optimizer.errors import InputError
from optimizer.neural.space import Settings, get_layer_name
from optimizer.workflows.task import Task

TensorShape = tuple[int, ...]  # (width,), or (height, width, channels)

DATE_COLUMNS = 7
TEXT_COMPONENTS = 32
TEXT_COLUMNS = 2 * TEXT_COMPONENTS + 1
MAX_FLATTENED_SIZE = 2_048  # a larger feature map is average-pooled before a dense layer
MAX_UNSTRIDED_SIDE = 32  # a convolution has stride 2 on a feature map with a longer side


def count_numeric_inputs(task: Task) -> int:
    """Return the width of the numeric input for `task`, including any missing-value indicators."""
    number_count, date_count, text_count = (task.kinds.count(kind) for kind in ("number", "date", "text"))
    indicator_count = (number_count + date_count) * task.shape.missing
    return number_count + DATE_COLUMNS * date_count + indicator_count + TEXT_COLUMNS * text_count


def count_embedding_rows(task: Task) -> list[int]:
    """Return the embedding rows for each categorical feature of `task`: its levels, missing and rare."""
    return [levels + 2 for levels in task.shape.cardinalities]


def _halved(shape: TensorShape) -> TensorShape:
    return (*(math.ceil(side / 2) for side in shape[:-1]), shape[-1])


def get_pooled_shape(shape: TensorShape) -> TensorShape:
    """Return `shape` after the pooling that precedes a dense layer."""
    while math.prod(shape) > max(MAX_FLATTENED_SIZE, shape[-1]):
        shape = _halved(shape)
    return shape


@dataclass(frozen=True)
class Layer:
    """One layer, with its input shape (`before`) and its output shape (`after`)."""

    kind: str  # a type from the space, or "output"
    before: TensorShape
    after: TensorShape
    kernel: int = 0
    stride: int = 1
    rate: float = 0.0  # of dropout
    pooling: str = ""
    skip: int | None = None  # the index of the layer whose output is added to this one's; 0 is the input

    @property
    def summary(self) -> str:
        """A short label for the layer, such as "Dense, 128 units"."""
        return {
            "dense": f"Dense, {self.after[-1]:,} units",
            "convolution": f"Convolution {self.kernel}×{self.kernel}, {self.after[-1]:,} filters",
            "pooling": f"{self.pooling.title()} pooling",
            "batch_norm": "Batch norm",
            "dropout": f"Dropout {self.rate:.0%}",
            "output": "Output",
        }[self.kind]


@dataclass(frozen=True)
class Blueprint:
    """A network architecture. Its last layer is the output layer."""

    layers: tuple[Layer, ...]
    activation: str
    embedding: TensorShape  # (rows, size), or empty

    @property
    def shapes(self) -> list[TensorShape]:
        """The shape of the input, followed by that of each layer's output."""
        return [self.layers[0].before, *(layer.after for layer in self.layers)]

    def get_projection_shape(self, layer: Layer) -> TensorShape:
        """Return the shape of the weights that project the skip input of `layer`, or () if it needs none."""
        if layer.skip is None or (source := self.shapes[layer.skip]) == layer.after:
            return ()
        if len(layer.after) == 1:
            return layer.after[0], math.prod(get_pooled_shape(source))
        return layer.after[-1], 1, 1, source[-1]

    def get_weight_shapes(self, layer: Layer) -> dict[str, TensorShape]:
        """Return the shape of each trainable tensor of `layer`, by name."""
        width = layer.after[-1]
        shapes: dict[str, TensorShape] = {}
        if layer.kind in ("dense", "output"):
            shapes = {"weight": (width, math.prod(get_pooled_shape(layer.before))), "bias": (width,)}
        elif layer.kind == "convolution":
            shapes = {"weight": (width, layer.kernel, layer.kernel, layer.before[-1]), "bias": (width,)}
        elif layer.kind == "batch_norm":
            shapes = {"scale": (width,), "shift": (width,)}
        return shapes | ({"projection": shape} if (shape := self.get_projection_shape(layer)) else {})

    def count_layer_parameters(self, layer: Layer) -> int:
        """Return the number of trainable parameters in `layer`."""
        return sum(map(math.prod, self.get_weight_shapes(layer).values()))

    @cached_property
    def parameters(self) -> int:
        """The number of trainable parameters, including the embedding."""
        embedding_size = math.prod(self.embedding) if self.embedding else 0
        return sum(map(self.count_layer_parameters, self.layers)) + embedding_size

    @property
    def multiplication_count(self) -> int:
        """The number of multiplications in the forward pass of one row."""
        return sum(self.count_layer_parameters(layer) * math.prod(layer.after[:-1]) for layer in self.layers)

    def __str__(self) -> str:
        lines = [f"Input: {format_shape(self.shapes[0])}"]
        for layer in self.layers:
            skip = "" if layer.skip is None else f", plus {get_layer_name(layer.skip)}"
            lines.append(f"{layer.summary}{skip}: {format_shape(layer.after)}")
        return "\n".join([*lines, f"{self.parameters:,} parameters, {self.activation} activations"])


def format_shape(shape: TensorShape) -> str:
    """Return the sides of `shape` joined by multiplication signs."""
    return "×".join(f"{side:,}" for side in shape)


def _build_layer(settings: Settings, index: int, input_shape: TensorShape, width_scale: float) -> Layer:
    prefix = f"{get_layer_name(index)}."
    layer_settings = {
        key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)
    }
    kind, sides = layer_settings["type"], input_shape[:-1]
    skip = next(
        (source for source in range(index) if get_layer_name(source) == layer_settings.get("skip")), None
    )
    width = max(1, int(layer_settings["filters" if kind == "convolution" else "units"] * width_scale))
    if kind == "convolution" and sides:
        stride = 2 if max(sides) > MAX_UNSTRIDED_SIDE else 1
        output_shape = (*(math.ceil(side / stride) for side in sides), width)
        return Layer(
            kind, input_shape, output_shape, kernel=layer_settings["kernel"], stride=stride, skip=skip
        )
    if kind in ("dense", "convolution"):  # on a flat input, a convolution becomes a dense layer
        return Layer("dense", input_shape, (width,), skip=skip)
    if kind == "pooling":
        return Layer(kind, input_shape, _halved(input_shape), pooling=layer_settings["pooling"], skip=skip)
    return Layer(kind, input_shape, input_shape, rate=layer_settings["rate"], skip=skip)


def _build_scaled_blueprint(task: Task, settings: Settings, width_scale: float) -> Blueprint:
    embedding_rows = count_embedding_rows(task)
    embedding_size = max(1, int(settings["embedding_size"] * width_scale))
    shape = tuple(task.shape.image) or (count_numeric_inputs(task) + embedding_size * len(embedding_rows),)
    layers = []
    for index in range(1, settings["depth"] + 1):
        layers.append(_build_layer(settings, index, shape, width_scale))
        shape = layers[-1].after
    # The output is a logit per class, or a mean and a standard deviation.
    output = Layer("output", shape, (len(task.classes) or 2,))
    return Blueprint(
        (*layers, output),
        settings["activation"],
        (sum(embedding_rows), embedding_size) if embedding_rows else (),
    )


def build_blueprint(task: Task, settings: Settings) -> Blueprint:
    """Return the architecture for `settings`, narrowed to meet the "parameters" limit of `task`.

    All widths are scaled by the largest common factor that meets the limit, which is found by bisection.

    Raises:
        InputError: If the narrowest network exceeds the limit.
    """
    limit, blueprint = task.limits.get("parameters", math.inf), _build_scaled_blueprint(task, settings, 1.0)
    if blueprint.parameters <= limit:
        return blueprint
    low, high, blueprint = 0.0, 1.0, _build_scaled_blueprint(task, settings, 0.0)
    if blueprint.parameters > limit:
        raise InputError(
            "limits",
            f"At its narrowest, the network has {blueprint.parameters:,} parameters, "
            f"which exceeds the limit of {limit:,.0f}.",
        )
    for _ in range(17):
        middle = (low + high) / 2
        if (candidate := _build_scaled_blueprint(task, settings, middle)).parameters <= limit:
            low, blueprint = middle, candidate
        else:
            high = middle
    return blueprint
