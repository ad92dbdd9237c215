"""Optimizers and learning rate schedules for one flat parameter vector.

The overhead of `torch.optim` exceeds the cost of such a step, and it takes seconds to import.
"""

import math

import torch
from torch import Tensor

from optimizer.neural.space import Settings

MOMENTUM, SECOND_MOMENT_DECAY, EPSILON = 0.9, 0.99, 1e-8
WARMUP_FRACTION = 0.03  # of the steps
MAX_GRADIENT_NORM = 1.0
SCHEDULES = {
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "step": lambda progress: 1.0 if progress < 0.5 else 0.2 if progress < 0.8 else 0.04,
    "constant": lambda progress: 1.0,
}


class FlatOptimizer:
    """AdamW, RMSprop or SGD with momentum; each with decoupled weight decay and a clipped gradient."""

    def __init__(self, parameters: Tensor, gradient: Tensor, settings: Settings, total_steps: int) -> None:
        self._parameters, self._gradient, self._total_steps = parameters, gradient, total_steps
        self._kind, self._schedule = settings["optimizer"], SCHEDULES[settings["schedule"]]
        self._base_rate = settings["sgd_learning_rate" if self._kind == "sgd" else "learning_rate"]
        self._weight_decay = settings["weight_decay"]
        self._first_moment, self._second_moment, self._inverse_rms = (
            torch.zeros_like(gradient) for _ in range(3)
        )
        self.step_count = 0

    @property
    def learning_rate(self) -> float:
        """The learning rate of the next step, after warmup and the schedule."""
        warmup = min(1.0, (self.step_count + 1) / (WARMUP_FRACTION * self._total_steps))
        return self._base_rate * warmup * self._schedule(self.step_count / self._total_steps)

    def step(self) -> None:
        """Update the parameters in place from the accumulated gradient, and then zero the gradient."""
        parameters, gradient, rate = self._parameters, self._gradient, self.learning_rate
        self.step_count += 1
        gradient.div_(gradient.dot(gradient).sqrt_().clamp_(min=MAX_GRADIENT_NORM))
        parameters.mul_(max(0.0, 1 - rate * self._weight_decay))
        if self._kind == "sgd":
            parameters.add_(self._first_moment.mul_(MOMENTUM).add_(gradient), alpha=-rate)
        else:
            self._second_moment.mul_(SECOND_MOMENT_DECAY).addcmul_(
                gradient, gradient, value=1 - SECOND_MOMENT_DECAY
            )
            torch.add(self._second_moment, EPSILON**2, out=self._inverse_rms).rsqrt_()
            rate *= math.sqrt(1 - SECOND_MOMENT_DECAY**self.step_count)
            direction = gradient
            if self._kind == "adamw":
                direction = self._first_moment.lerp_(gradient, 1 - MOMENTUM)
                rate /= 1 - MOMENTUM**self.step_count
            parameters.addcmul_(direction, self._inverse_rms, value=-rate)
        gradient.zero_()
