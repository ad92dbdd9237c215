"""The layout of a network diagram, which a template renders as SVG."""

from dataclasses import dataclass

from optimizer.neural.blueprint import Blueprint, Layer, format_shape

ROW_HEIGHT = 68  # From the top of one box to the top of the next.
BOX_HEIGHT, BOX_RIGHT = 42, 290
FIRST_LANE_OFFSET, LANE_WIDTH = 24, 18  # Skip connections run in lanes to the right of the boxes.
LANE_COUNT = 3  # A skip connection spans at most three layers, so connections never overlap.
WIDTH = 440


@dataclass(frozen=True)
class LayerBox:
    """The box of one layer. `top` is its y coordinate."""

    top: int
    kind: str
    title: str
    detail: str
    shape: str  # Of the layer's output.


@dataclass(frozen=True)
class SkipConnectionPath:
    """The arrow of a skip connection. `path` is SVG path data."""

    path: str
    top: int  # Of the box that the connection ends at.
    label: str


@dataclass(frozen=True)
class NetworkDiagram:
    """The boxes and arrows of a network, with an accessible `description` and the SVG size."""

    boxes: list[LayerBox]
    skips: list[SkipConnectionPath]
    parameter_count: int
    description: str
    width: int
    height: int


def _describe_layer(architecture: Blueprint, layer: Layer) -> str:
    details = [architecture.activation] if layer.kind in ("dense", "convolution") else []
    if layer.stride > 1:
        details.append(f"stride {layer.stride}")
    if layer.kind == "pooling" and layer.before == layer.after:
        details.append("too small to pool")
    if parameter_count := architecture.count_layer_parameters(layer):
        details.append(f"{parameter_count:,} parameters")
    return ", ".join(details)


def _route_skip_connection(
    architecture: Blueprint, layer_number: int, source_number: int
) -> SkipConnectionPath:
    start, end = source_number * ROW_HEIGHT + BOX_HEIGHT - 10, layer_number * ROW_HEIGHT + BOX_HEIGHT // 2 - 6
    lane = BOX_RIGHT + FIRST_LANE_OFFSET + LANE_WIDTH * (layer_number % LANE_COUNT)
    path = f"M{BOX_RIGHT},{start} H{lane - 8} q8,0 8,8 V{end - 8} q0,8 -8,8 H{BOX_RIGHT + 2}"
    projection_shape = architecture.get_projection_shape(architecture.layers[layer_number - 1])
    return SkipConnectionPath(
        path, layer_number * ROW_HEIGHT, "+ projected" if projection_shape else "+ identity"
    )


def build_diagram(architecture: Blueprint, is_classification: bool) -> NetworkDiagram:
    """Lay out `architecture` from top to bottom, with one box for the input and one for each layer.

    The output is labeled as class probabilities if `is_classification`, or else as mean and variance.
    """
    input_detail = (
        f"category embeddings of size {architecture.embedding[1]}" if architecture.embedding else ""
    )
    boxes, skips = [LayerBox(0, "input", "Input", input_detail, format_shape(architecture.shapes[0]))], []
    for layer_number, layer in enumerate(architecture.layers, 1):
        title, shape = f"{layer_number}. {layer.summary}", format_shape(layer.after)
        if layer.kind == "output":
            title = f"{shape} class probabilities" if is_classification else "Mean and variance"
        detail = _describe_layer(architecture, layer)
        boxes.append(LayerBox(layer_number * ROW_HEIGHT, layer.kind, title, detail, shape))
        if layer.skip is not None:
            skips.append(_route_skip_connection(architecture, layer_number, layer.skip))
    return NetworkDiagram(
        boxes, skips, architecture.parameters, str(architecture), WIDTH, boxes[-1].top + BOX_HEIGHT + 2
    )
