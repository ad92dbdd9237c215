"""Tests of the neural search space and of the networks that it describes."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from optimizer import InputError, Optimizer, Space
from optimizer.evaluation import Run
from optimizer.neural.blueprint import build_blueprint
from optimizer.neural.space import build_portfolio, resolve_settings
from optimizer.tables.samples import generate_sample_file
from optimizer.workflows.evaluator import evaluator
from tests.support.images import make_npz

torch = pytest.importorskip("torch")


def make_noise_images(*shape):
    return make_npz(x=np.random.default_rng(0).integers(0, 256, (18, *shape), np.uint8), y=np.arange(18) % 3)


def sample_configurations(plan, count):
    space = Space.from_dict(plan.space, plan.constraints)
    return [space.decode(point) for point in space.sample(np.random.default_rng(0), count)]


@pytest.mark.parametrize(
    ("data", "target", "count"),
    [
        ("mixed", "churn", 60),
        ("mixed", "tenure", 60),
        ("categories", "churn", 15),
        ((7, 5), "label", 100),
        ((1, 1, 3), "label", 25),
        ((35, 13, 3), "label", 25),
    ],
)
def test_sampled_configurations_build_and_train(plan_upload, mixed_frame, data, target, count):
    content = {"mixed": mixed_frame, "categories": mixed_frame[["plan", "churn"]]}.get(data)
    table, plan = plan_upload(make_noise_images(*data) if content is None else content, target)
    trial_evaluator = evaluator(table.frame, plan.task, plan.split)
    assert len(plan.search["first"]) == 1 + len(build_portfolio(plan.task))
    for params in [*plan.search["first"], *sample_configurations(plan, count)]:
        curve = {}
        result = trial_evaluator.evaluate(Run(params | {"epochs": 2}, curve.__setitem__))
        assert list(curve) == [1, 2], params
        assert curve[1] != curve[2], params
        assert np.isfinite([result.value, result.test_value]).all(), params


def test_layer_hyperparameters_are_conditional_on_depth_and_type(plan_upload):
    _, plan = plan_upload(make_noise_images(8, 8), "label")
    hyperparameters_by_type = {
        "dense": {"units"},
        "convolution": {"filters", "kernel"},
        "dropout": {"rate"},
        "pooling": {"pooling"},
    }
    projected = set()
    for params in sample_configurations(plan, 300):
        blueprint = build_blueprint(plan.task, resolve_settings(plan.task, params))
        assert len(blueprint.layers) == params["depth"] + 1
        for index in range(1, 9):
            names = {name.partition(".")[2] for name in params if name.startswith(f"layer{index}.")}
            if index > params["depth"]:
                assert not names
                continue
            assert names - {"type", "skip"} == hyperparameters_by_type.get(
                params[f"layer{index}.type"], set()
            )
            layer = blueprint.layers[index - 1]
            assert (layer.skip is None) == (params.get(f"layer{index}.skip", "none") == "none")
            if layer.skip is not None:
                assert layer.skip < index - 1
                assert bool(blueprint.get_projection_shape(layer)) == (
                    blueprint.shapes[layer.skip] != layer.after
                )
                projected.add(bool(blueprint.get_projection_shape(layer)))
    assert projected == {True, False}


def test_parameter_count_matches_torch_and_all_get_gradients(plan_upload):
    from optimizer.neural.network import Network

    _, plan = plan_upload(make_noise_images(8, 8), "label")
    blueprint = build_blueprint(
        plan.task, resolve_settings(plan.task, {"layer2.skip": "input", "activation": "tanh"})
    )
    nn = torch.nn
    reference = nn.Sequential(
        *(nn.Conv2d(1, 16, 3), nn.Conv2d(16, 32, 3), nn.Conv2d(1, 32, 1, bias=False)),
        *(nn.BatchNorm2d(32), nn.Linear(512, 64), nn.Linear(64, 3)),
    )
    assert blueprint.parameters == sum(tensor.numel() for tensor in reference.parameters())
    network = Network(blueprint, torch.device("cpu"))
    network.initialize_weights()
    gradient = network.track_gradient()
    network(torch.randn(9, 1, 8, 8), torch.empty(9, 0), training=True).square().sum().backward()
    assert (gradient != 0).float().mean() > 0.999


def test_parameter_limit_narrows_network_before_training(plan_upload, mixed_frame):
    table, plan = plan_upload(mixed_frame, "churn", limits={"parameters": 3_000})
    unlimited_task = replace(plan.task, limits={})
    for params in sample_configurations(plan, 100):
        capped, uncapped = (
            build_blueprint(task, resolve_settings(task, params)) for task in (plan.task, unlimited_task)
        )
        assert capped == uncapped if uncapped.parameters <= 3_000 else 2_500 < capped.parameters <= 3_000
    result = evaluator(table.frame, plan.task, plan.split).evaluate(Run({"epochs": 1}))
    assert result.metrics["parameters"] == result.arrays["weights"].size <= 3_000
    with pytest.raises(InputError, match="At its narrowest"):
        plan_upload(mixed_frame, "churn", limits={"parameters": 20})
    with pytest.raises(InputError, match="does not measure 'parameters'"):
        plan_upload(mixed_frame, "churn", workflow="linear", limits={"parameters": 3_000})


def test_time_budget_limits_epochs_and_rows(plan_upload):
    unlimited, limited = (
        plan_upload(generate_sample_file("uneven_noise"), "y", seconds=seconds)[1] for seconds in (None, 0.5)
    )
    assert (unlimited.task.row_limit, limited.task.row_limit) == (None, 1_000)
    assert unlimited.search["max_steps"] > 10 * limited.search["max_steps"]


def test_best_network_is_not_discarded_under_time_budget(plan_upload):
    plan = plan_upload(generate_sample_file("spirals"), "arm", seconds=600)[1]
    optimizer = Optimizer(Space.from_dict(plan.space), seed=0, seconds=600, **plan.search)
    for number in range(len(plan.search["first"]) + 2):
        trial, final_value = optimizer.ask(), 1 - number / 100
        assert not any(
            optimizer.report(trial, step, final_value + 1 / step) for step in range(1, plan.task.epochs)
        )
        optimizer.tell(trial, final_value)


def test_planning_does_not_import_torch_and_names_install_command(write_upload):
    program = f"""
import sys
from optimizer.tables.reader import read_table
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup
table = read_table({str(write_upload(make_noise_images(8, 8)))!r})
plan = plan_study(table.frame, table.columns, Setup("label"))
print(plan.task.workflow, "torch" in sys.modules, flush=True)
sys.modules["torch"] = None
plan_study(table.frame, table.columns, Setup("label"))
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.stdout == "neural False\n"
    assert process.stderr.endswith("run: make neural\n")
