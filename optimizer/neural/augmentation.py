"""Data augmentation, drawn anew in every epoch and applied to many batches at once."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from optimizer.neural.space import Settings

MAX_SHIFT_FRACTION = 0.08  # of an image's side, in either direction


def augment_batch(values: Tensor, settings: Settings) -> Tensor:
    """Return `values` with the random augmentation that `settings` select.

    `values` are standardized, so `noise_rate` is in standard deviations of the inputs.
    """
    kind = settings["augmentation"]
    if kind == "flip":
        return torch.where(_draw_uniform(values, 1, 1, 1) > 0, values.flip(3), values)
    if kind in ("rotation", "shift", "mixed"):
        degrees = 0 if kind == "shift" else settings["rotation_degrees"]
        values = _apply_random_affine(values, degrees, 0 if kind == "rotation" else MAX_SHIFT_FRACTION)
    if kind in ("noise", "mixed"):
        values = values.add(torch.randn_like(values), alpha=settings["noise_rate"])
    return values


def _draw_uniform(values: Tensor, *shape: int) -> Tensor:
    """Draw from U(-1, 1), with shape (len(values), *shape) and on the device of `values`."""
    return 2 * torch.rand(len(values), *shape, device=values.device) - 1


def _apply_random_affine(images: Tensor, max_degrees: float, max_shift: float) -> Tensor:
    angles = math.radians(max_degrees) * _draw_uniform(images)
    dx, dy = (2 * max_shift * _draw_uniform(images, 2)).T  # the grid runs from -1 to 1
    cos, sin, aspect = angles.cos(), angles.sin(), images.shape[2] / images.shape[3]
    matrices = torch.stack([cos, -sin * aspect, dx, sin / aspect, cos, dy], 1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, list(images.shape), align_corners=False)
    transformed = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return transformed.contiguous(memory_format=torch.channels_last)
