"""Tests of the training loop against PyTorch's reference implementations, and of how a trial ends."""

import numpy as np
import pytest

from optimizer.evaluation import Run
from optimizer.neural.blueprint import build_blueprint
from optimizer.neural.space import resolve_settings
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.scoring.scorer import build_stored_scorers
from tests.support.images import make_bar_images, make_npz
from tests.support.tables import make_customers

torch = pytest.importorskip("torch")

from optimizer.neural import augmentation, optimizers, training  # noqa: E402


@pytest.fixture(scope="module")
def study(plan_upload):
    table, plan = plan_upload(make_customers(), "churn")
    return table.frame, plan, evaluator(table.frame, plan.task, plan.split)


def test_analytic_gradients_match_autograd():
    torch.manual_seed(0)
    outputs, classes, values = torch.randn(9, 2, requires_grad=True), torch.arange(9) % 2, torch.randn(9)
    (expected,) = torch.autograd.grad(
        torch.nn.functional.cross_entropy(outputs, classes, reduction="sum"), outputs
    )
    torch.testing.assert_close(
        training.compute_cross_entropy_gradient(outputs.detach(), torch.eye(2)[classes]), expected
    )
    stds = torch.nn.functional.softplus(outputs[:, 1]) + 1e-3
    losses = -torch.distributions.Normal(outputs[:, 0], stds).log_prob(values)
    (expected,) = torch.autograd.grad((stds.detach() * losses).sum(), outputs)
    torch.testing.assert_close(training.compute_beta_nll_gradient(outputs.detach(), values), expected)


@pytest.mark.parametrize("kind", ["adamw", "rmsprop", "sgd"])
def test_optimizer_steps_match_torch(kind):
    torch.manual_seed(0)
    weights, gradient = torch.randn(20), torch.zeros(20)
    reference_weights, decay = weights.clone(), 0.0 if kind == "sgd" else 0.1
    settings = {"optimizer": kind, "schedule": "cosine", "weight_decay": decay}
    optimizer = optimizers.FlatOptimizer(
        weights, gradient, settings | {"learning_rate": 0.01, "sgd_learning_rate": 0.1}, 30
    )
    reference = torch.optim.AdamW(
        [reference_weights], betas=(0.9 * (kind == "adamw"), 0.99), weight_decay=decay
    )
    reference = torch.optim.SGD([reference_weights], momentum=0.9) if kind == "sgd" else reference
    for step in range(30):
        reference_weights.grad = gradient.copy_(torch.randn(20) * (1 if step % 2 else 0.1)).clone()
        torch.nn.utils.clip_grad_norm_(reference_weights, 1.0)
        reference.param_groups[0]["lr"] = optimizer.learning_rate
        reference.step()
        optimizer.step()
    torch.testing.assert_close(weights, reference_weights)
    assert optimizer.learning_rate == pytest.approx(0)


def test_rotation_preserves_distances_on_non_square_image():
    torch.manual_seed(0)
    images = torch.zeros(200, 1, 21, 41)
    images[:, :, 10, 28] = 1
    rotated = augmentation.augment_batch(images, {"augmentation": "rotation", "rotation_degrees": 30})[:, 0]
    dy, dx = (
        (rotated.sum(axis) * (torch.arange(side) - side // 2)).sum(1) / rotated.sum((1, 2))
        for axis, side in ((2, 21), (1, 41))
    )
    assert dy.hypot(dx).numpy() == pytest.approx(8, abs=0.3)
    assert 27 < dy.atan2(dx).rad2deg().abs().max() < 31.5


def test_augmentation_applies_only_to_training_rows(study):
    _, _, trial_evaluator = study
    unaugmented = trial_evaluator.evaluate(Run({"epochs": 2}))
    noisy = trial_evaluator.evaluate(Run({"epochs": 2, "augmentation": "noise", "noise_rate": 0.5}))
    curve = []
    frozen_params = {"epochs": 3, "augmentation": "noise", "noise_rate": 0.5, "learning_rate": 1e-12}
    trial_evaluator.evaluate(Run(frozen_params, lambda _, value: curve.append(value)))
    assert np.ptp(curve) < 1e-6
    assert noisy.value != unaugmented.value == trial_evaluator.evaluate(Run({"epochs": 2})).value
    assert trial_evaluator.evaluate(Run({"epochs": 2}, replicate=1)).value != unaugmented.value


def test_best_epoch_is_kept_and_stored_predictions_match_scores(study):
    frame, plan, trial_evaluator = study
    curve = {}
    result = trial_evaluator.evaluate(Run({"learning_rate": 0.02, "epochs": 100}, curve.__setitem__))
    best_epoch = min(curve, key=curve.get)
    assert list(curve) == list(range(1, best_epoch + 41))
    assert (result.metrics["best_epoch"], result.value) == (best_epoch, curve[best_epoch])
    scores = [
        scorer.score(result.arrays[part])
        for part, scorer in build_stored_scorers(frame, plan.task, plan.split).items()
    ]
    assert scores == pytest.approx([result.value, result.test_value])


def test_discarded_trial_stops_and_stores_no_arrays(study):
    epochs = []
    result = study[2].evaluate(Run({}, lambda epoch, _: epochs.append(epoch) or epoch == 2))
    assert (epochs, result.arrays) == ([1, 2], {})


def test_divergence_and_out_of_memory_raise(study):
    trial_evaluator = study[2]
    expected = trial_evaluator.evaluate(Run({"epochs": 5})).value
    with pytest.raises(FloatingPointError, match="diverged"):
        trial_evaluator.evaluate(Run({"learning_rate": 1e6, "weight_decay": 0}))
    with pytest.raises(MemoryError, match="ran out of memory"):
        trial_evaluator.evaluate(Run({"layer1.units": 10**8, "layer2.units": 10**8}))
    assert trial_evaluator.evaluate(Run({"epochs": 5})).value == expected


@pytest.mark.parametrize("data", ["table", "images"])
def test_training_keeps_all_tensors_on_device(plan_upload, monkeypatch, data):
    """PyTorch's meta device computes nothing, but like a GPU it raises when mixed with CPU tensors."""
    monkeypatch.setattr("optimizer.neural.evaluator.select_device", lambda: torch.device("meta"))
    images, labels = make_bar_images(20)
    table, plan = plan_upload(
        *((make_customers(60), "tenure") if data == "table" else (make_npz(x=images, y=labels), "label"))
    )
    training_data = evaluator(table.frame, plan.task, plan.split).folds[0].training_data
    changes = {"layer2.skip": "input", "layer3.type": "dropout", "depth": 4, "layer4.type": "batch_norm"}
    settings = resolve_settings(
        plan.task, changes | {"augmentation": "noise" if data == "table" else "mixed"}
    )
    trainer = training.Trainer(build_blueprint(plan.task, settings), settings, training_data, 1)
    trainer.run_epoch()
    assert trainer.averaged_network(*training_data.inputs.get_batch(slice(5))).is_meta


def test_sample_weights_affect_training(plan_upload):
    frame = make_customers()
    mean_probabilities = []
    for heavy_class in ("yes", "no"):
        table, plan = plan_upload(
            frame.assign(w=np.where(frame.churn == heavy_class, 30, 1)), "churn", weight="w"
        )
        result = evaluator(table.frame, plan.task, plan.split).evaluate(Run({"epochs": 5}))
        mean_probabilities.append(result.arrays["test"].mean())
    assert mean_probabilities[0] > mean_probabilities[1] + 0.3
