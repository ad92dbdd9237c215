"""The training of one network, an epoch at a time."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from optimizer.neural.augmentation import augment_batch
from optimizer.neural.blueprint import Blueprint
from optimizer.neural.inputs import MIN_STANDARD_DEVIATION
from optimizer.neural.network import MAX_BATCH_VALUES, DeviceInputs, Network
from optimizer.neural.optimizers import FlatOptimizer
from optimizer.neural.space import Settings

WEIGHT_AVERAGING_FRACTION = 0.1  # the weights are averaged over about this fraction of the steps so far


@dataclass(frozen=True)
class TrainingData:
    """Training rows, on the device."""

    inputs: DeviceInputs
    targets: Tensor  # class indices, or standardized values
    weights: Tensor  # sample weights, with a mean of one


def compute_cross_entropy_gradient(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return the gradient of each row's cross-entropy with respect to `outputs`, for one-hot `targets`."""
    return outputs.softmax(1).sub_(targets)


def compute_beta_nll_gradient(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return the gradient in `outputs` of the Gaussian NLL of `targets`, times the predicted std.

    Each row of `outputs` holds a mean and a standard deviation before the softplus. This is the beta-NLL loss
    of Seitzer et al. Without that factor, a network attributes to noise what it has not yet fitted, and then
    stops fitting it.
    """
    mean, raw_std = outputs.unbind(1)
    z_score = (mean - targets).div_(functional.softplus(raw_std).add_(MIN_STANDARD_DEVIATION))
    softplus_gradient = raw_std.sigmoid()
    return torch.stack(
        [z_score, softplus_gradient.addcmul_(softplus_gradient, z_score * z_score, value=-1)], 1
    )


class Trainer:
    """A minibatch training loop.

    Attributes:
        averaged_network: A moving average of the trained weights. It has less variance than the latest
            weights, so it is the network that is scored and stored.
    """

    def __init__(
        self, blueprint: Blueprint, settings: Settings, training_data: TrainingData, epochs: int
    ) -> None:
        self._data, self._settings = training_data, settings
        device = training_data.targets.device
        self._network, self.averaged_network = Network(blueprint, device), Network(blueprint, device)
        self._network.initialize_weights()
        # Batches of equal size avoid a last batch that is too small for batch normalization.
        self._batch_count = max(1, len(training_data.inputs) // settings["batch_size"])
        gradient = self._network.track_gradient()
        parameters = self._network.weights[: len(gradient)]
        self._optimizer = FlatOptimizer(parameters, gradient, settings, self._batch_count * epochs)

    def run_epoch(self) -> None:
        """Train on all rows once, in random order."""
        data, shapes = self._data, self._network.blueprint.shapes
        order = torch.randperm(len(data.inputs), device=data.targets.device)
        values_per_row = math.prod(shapes[0]) + shapes[-1][0]
        chunk_count = min(self._batch_count, math.ceil(len(order) * values_per_row / MAX_BATCH_VALUES))
        for index, rows in enumerate(order.tensor_split(chunk_count)):
            self._train_chunk(rows, (self._batch_count + chunk_count - 1 - index) // chunk_count)

    def _train_chunk(self, rows: Tensor, batch_count: int) -> None:
        """Train on `rows`, which are gathered and augmented once and then split into `batch_count` views."""
        data, network = self._data, self._network
        values, codes = data.inputs.get_batch(rows)
        targets, compute_gradient = data.targets[rows], compute_beta_nll_gradient
        if not targets.is_floating_point():
            targets = functional.one_hot(targets, network.blueprint.shapes[-1][0]).float()
            compute_gradient = compute_cross_entropy_gradient
        loss_weights = data.weights[rows, None] * (batch_count / len(rows))
        tensors = (augment_batch(values, self._settings), codes, targets, loss_weights)
        minibatches = zip(*(tensor.tensor_split(batch_count) for tensor in tensors), strict=True)
        for batch_values, batch_codes, batch_targets, batch_weights in minibatches:
            outputs = network(batch_values, batch_codes, training=True)
            outputs.backward(compute_gradient(outputs.detach(), batch_targets).mul_(batch_weights))
            self._optimizer.step()
            self.averaged_network.weights.lerp_(
                network.weights, 1 / (1 + WEIGHT_AVERAGING_FRACTION * (self._optimizer.step_count - 1))
            )
