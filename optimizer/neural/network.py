"""A `Blueprint` as a PyTorch network whose weights are all views of one flat vector.

An optimizer step, a weight average and a checkpoint then each take one operation, not one per layer. On small
data, the number of operations dominates the training time.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from optimizer.neural.blueprint import Blueprint, Layer, TensorShape, get_pooled_shape
from optimizer.neural.inputs import NetworkInputs

MAX_BATCH_VALUES = 2**22  # in the widest layer's output, when predicting
ACTIVATIONS = {"relu": torch.relu_, "silu": functional.silu, "gelu": functional.gelu, "tanh": torch.tanh_}


def select_device() -> torch.device:
    """Return the CUDA device if one is available, or else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def configure_torch(threads: int) -> Iterator[None]:
    """Run PyTorch on `threads` threads, flush denormals, and raise `MemoryError` if memory runs out."""
    torch.set_num_threads(threads)
    # The optimizer's moments decay into denormals, which are very slow on some processors.
    torch.set_flush_denormal(True)
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error):
            raise MemoryError(
                "The network ran out of memory. Use a smaller one, or smaller batches."
            ) from None
        raise
    finally:
        torch.set_flush_denormal(False)


class DeviceInputs:
    """`NetworkInputs` as tensors on a device."""

    def __init__(self, inputs: NetworkInputs, device: torch.device) -> None:
        self._values = torch.as_tensor(inputs.values, device=device)
        self._codes = torch.as_tensor(inputs.codes, device=device)
        self._shift, self._scale = inputs.shift, inputs.scale

    def __len__(self) -> int:
        return len(self._values)

    def get_batch(self, rows: Tensor | slice) -> tuple[Tensor, Tensor]:
        """Return the values and codes of `rows`. Images stay channels-last, for faster convolutions."""
        values = self._values[rows]
        if values.ndim > 2:
            values = values.float().add_(self._shift).mul_(self._scale).permute(0, 3, 1, 2)
        return values, self._codes[rows]


class Network:
    """A feedforward network with optional embeddings and skip connections.

    Attributes:
        blueprint: The architecture.
        weights: The parameters followed by the batch norm statistics, as one vector.
    """

    def __init__(self, blueprint: Blueprint, device: torch.device, weights: np.ndarray | None = None) -> None:
        """Build the network on `device`, with a copy of another network's `weights` or with zeros."""
        self.blueprint, self._activate = blueprint, ACTIVATIONS[blueprint.activation]
        self._layout: list[tuple[int, str, TensorShape]] = []  # layer index, tensor name and shape
        if blueprint.embedding:
            self._layout.append((0, "embedding", blueprint.embedding))
        layers = list(enumerate(blueprint.layers, 1))
        for index, layer in layers:
            self._layout += [
                (index, name, shape) for name, shape in blueprint.get_weight_shapes(layer).items()
            ]
        norm_shapes = [(index, layer.after[-1:]) for index, layer in layers if layer.kind == "batch_norm"]
        self._layout += [
            (index, name, shape) for index, shape in norm_shapes for name in ("mean", "variance")
        ]
        if weights is None:
            self.weights = torch.zeros(sum(math.prod(shape) for *_, shape in self._layout), device=device)
        else:
            self.weights = torch.tensor(weights, device=device)
        self._layer_tensors = self._split_views(self.weights)

    def _split_views(self, vector: Tensor) -> list[dict[str, Tensor]]:
        """Split `vector` into named tensors per layer. A gradient vector ends before the statistics."""
        views: list[dict[str, Tensor]] = [{} for _ in self.blueprint.shapes]
        start = 0
        for index, name, shape in self._layout:
            if start < len(vector):
                view = vector[start : (start := start + math.prod(shape))].view(shape)
                views[index][name] = view.permute(0, 3, 1, 2) if view.ndim == 4 else view
        return views

    def initialize_weights(self) -> None:
        """Draw initial weights, scaled by each layer's fan-in."""
        for index, tensors in enumerate(self._layer_tensors):
            is_output = index == len(self._layer_tensors) - 1
            for name, tensor in tensors.items():
                if name in ("scale", "variance"):
                    tensor.fill_(1)
                elif name == "embedding":  # small, so that an untrained category has little effect
                    tensor.normal_(0, 0.1)
                elif name in ("weight", "projection"):
                    gain = 0.1 if is_output else 0.5 if name == "projection" else 1.0
                    tensor.normal_(0, gain / math.sqrt(tensor[0].numel()))
                elif name == "bias" and not is_output:  # spreads the activation kinks over the input range
                    tensor.normal_(0, 1 / math.sqrt(tensors["weight"][0].numel()))

    def track_gradient(self) -> Tensor:
        """Enable gradients, and return the flat vector in which each backward pass accumulates them."""
        gradient = torch.zeros_like(self.weights[: self.blueprint.parameters])
        for tensors, gradient_views in zip(self._layer_tensors, self._split_views(gradient), strict=True):
            for name, view in gradient_views.items():
                tensors[name] = tensors[name].data.requires_grad_()
                tensors[name].grad = view
        return gradient

    def __call__(self, values: Tensor, codes: Tensor, training: bool = False) -> Tensor:
        if self.blueprint.embedding:
            values = torch.cat(
                [values, functional.embedding(codes, self._layer_tensors[0]["embedding"]).flatten(1)], 1
            )
        layer_outputs = [values]
        for layer, tensors in zip(self.blueprint.layers, self._layer_tensors[1:], strict=True):
            values = self._apply_layer(layer, tensors, values, training)
            if layer.skip is not None:
                values = values + _project_skip(
                    layer_outputs[layer.skip], tensors.get("projection"), layer.after
                )
            layer_outputs.append(values)
        return values

    def _apply_layer(
        self, layer: Layer, tensors: dict[str, Tensor], values: Tensor, training: bool
    ) -> Tensor:
        match layer.kind:
            case "dense":
                return self._activate(
                    functional.linear(_flatten_maps(values), tensors["weight"], tensors["bias"])
                )
            case "output":
                return functional.linear(_flatten_maps(values), tensors["weight"], tensors["bias"])
            case "convolution":
                feature_maps = functional.conv2d(
                    values, tensors["weight"], tensors["bias"], layer.stride, layer.kernel // 2
                )
                return self._activate(feature_maps)
            case "batch_norm":
                statistics = tensors["mean"], tensors["variance"]
                return functional.batch_norm(
                    values, *statistics, tensors["scale"], tensors["shift"], training
                )
            case "dropout" if training:
                return values * torch.rand_like(values).gt_(layer.rate).div_(1 - layer.rate)
            case "pooling" if layer.after != layer.before:
                pool = functional.max_pool2d if layer.pooling == "max" else functional.avg_pool2d
                return pool(values, 2, ceil_mode=True)
        return values

    def predict(self, rows: DeviceInputs) -> np.ndarray:
        """Return the raw outputs for `rows`, computed in batches and in inference mode."""
        batch_size = max(1, MAX_BATCH_VALUES // max(map(math.prod, self.blueprint.shapes)))
        with torch.inference_mode():
            outputs = [
                self(*rows.get_batch(slice(start, start + batch_size)))
                for start in range(0, max(len(rows), 1), batch_size)
            ]
            return torch.cat(outputs).cpu().numpy()


def _resize_maps(feature_maps: Tensor, sides: TensorShape) -> Tensor:
    if feature_maps.shape[2:] == sides:
        return feature_maps
    return functional.adaptive_avg_pool2d(feature_maps, sides)


def _flatten_maps(values: Tensor) -> Tensor:
    if values.ndim == 2:
        return values
    sides = get_pooled_shape((*values.shape[2:], values.shape[1]))[:2]
    return _resize_maps(values, sides).permute(0, 2, 3, 1).flatten(1)


def _project_skip(source: Tensor, projection: Tensor | None, shape: TensorShape) -> Tensor:
    if projection is None:
        return source
    if len(shape) == 1:
        return functional.linear(_flatten_maps(source), projection)
    return functional.conv2d(_resize_maps(source, shape[:2]), projection)
