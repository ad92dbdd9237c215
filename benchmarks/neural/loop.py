"""The speed of the product's training loop, compared with a plain loop over a DataLoader."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.neural.problems import Measurements, Problem, read_table_bytes
from optimizer.neural.blueprint import Blueprint, build_blueprint
from optimizer.neural.network import configure_torch
from optimizer.neural.space import resolve_settings
from optimizer.neural.training import Trainer
from optimizer.tables.samples import SAMPLES, generate_sample_file

EPOCH_COUNT = 25


def build_plain_module(blueprint: Blueprint) -> torch.nn.Module:
    """Build the network of `blueprint` from standard modules, as in PyTorch's tutorials."""
    modules: list[torch.nn.Module] = []
    for layer in blueprint.layers:
        if layer.kind == "convolution":
            modules += [torch.nn.Conv2d(layer.before[-1], layer.after[-1], 3, padding=1), torch.nn.ReLU()]
        elif layer.kind == "pooling":
            modules.append(torch.nn.MaxPool2d(2))
        elif layer.kind == "batch_norm":
            modules.append(torch.nn.BatchNorm2d(layer.after[-1]))
        else:
            modules += [torch.nn.Flatten()] * (len(layer.before) > 1)
            modules.append(torch.nn.Linear(int(np.prod(layer.before)), layer.after[0]))
            modules += [torch.nn.ReLU()] * (layer.kind == "dense")
    return torch.nn.Sequential(*modules)


def run_plain_epoch(module: torch.nn.Module, loader: Any, optimizer: torch.optim.Optimizer) -> None:
    """Train `module` for one epoch over `loader`."""
    for inputs, targets in loader:
        optimizer.zero_grad()
        outputs = module(inputs)
        if targets.is_floating_point():
            variances = torch.nn.functional.softplus(outputs[:, 1]) ** 2
            torch.nn.functional.gaussian_nll_loss(outputs[:, 0], targets, variances).backward()
        else:
            torch.nn.functional.cross_entropy(outputs, targets).backward()
        optimizer.step()


def measure_cpu_seconds(function: Callable[[], None]) -> float:
    """Return the CPU seconds that `function` takes."""
    started_at = time.process_time()
    function()
    return time.process_time() - started_at


def measure_epoch_times() -> Measurements:
    """Time epochs of both loops, with the same network, batch size and AdamW.

    The plain loop has no schedule, gradient clipping or weight averaging.
    """
    for sample in ("uneven_noise", "spirals", "digits", "digit_images"):
        problem = Problem(read_table_bytes(generate_sample_file(sample)), SAMPLES[sample].target)
        settings, training_data = resolve_settings(problem.task, {}), problem.evaluator.folds[0].training_data
        module = build_plain_module(blueprint := build_blueprint(problem.task, settings))
        data = torch.utils.data.TensorDataset(
            training_data.inputs.get_batch(slice(None))[0].contiguous(), training_data.targets
        )
        loader = torch.utils.data.DataLoader(data, settings["batch_size"], shuffle=True)
        run_plain = partial(run_plain_epoch, module, loader, torch.optim.AdamW(module.parameters(), 3e-3))
        with configure_torch(1):
            trainer = Trainer(blueprint, settings, training_data, EPOCH_COUNT)
            epoch_seconds, plain_seconds = np.median(
                [
                    (measure_cpu_seconds(trainer.run_epoch), measure_cpu_seconds(run_plain))
                    for _ in range(EPOCH_COUNT)
                ],
                0,
            )
        yield {
            "sample": sample,
            "epoch_ms": 1e3 * epoch_seconds,
            "plain_epoch_ms": 1e3 * plain_seconds,
            "ratio": plain_seconds / epoch_seconds,
        }
