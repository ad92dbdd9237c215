"""Parsing of scores, metrics and intermediate values from a program's output."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.program_output import read_output

PROGRESS_BAR = "Epoch 3:  50%|█████     | 5/10 [00:01<00:01,  4.20it/s, loss=9]"


@pytest.mark.parametrize(
    "text",
    [
        "loss=0.25",
        "loss=9\nFinal Loss: 2.5e-1.",
        "\x1b[32mloss\x1b[0m = .25",
        '{"loss": 0.25, "note": "loss=9"}',
        '{"loss": "0.25"}',
        "{'loss': np.float64(0.25)}",
        "loss: tensor(0.25, grad_fn=<Mean>)",
        "value=0.25",
        "loss=0.25\nvalue=9\n7",
        "loading\n0.25\nUserWarning: done",
        "loss=0.25\nval_loss=9 best loss: 9 loss_scale=9 eval/loss=9 log(loss)=9",
        "loss=0.25\nval loss: 9\nloss: information",
        "val_loss=9\nvalue=0.25",
        f"{PROGRESS_BAR}\n0.25",
        f"{PROGRESS_BAR}0.25",
        f"{PROGRESS_BAR}value=0.25",
        f"loss=0.25\n{PROGRESS_BAR}",
        '12it [1:00:01, 3.1s/it]{"loss": 0.25}',
        PROGRESS_BAR.replace("loss=9", "latency[ms]=3, loss=0.25"),
        "2027-01-07 12:30:45,123 - train - INFO - loss=0.25",
        "INFO train.py:12 /data/test/a.csv loss=0.25",
        "Training complete. Final loss: 0.25",
        "Finished training: loss=0.25",
        "Training time: 12, loss: 0.25",
        "Testing lr=0.1 loss=0.25",
        "Testing configuration 3: loss=0.25",
        "Training...\nloss=0.25",
        "Training:\n  epoch=1 loss=0.25",
        "dataset=train.csv loss=0.25",
        f"0.25\n{PROGRESS_BAR.replace('Epoch 3', 'Testing DataLoader 0')}",
        f"0.25\n{PROGRESS_BAR.replace('Epoch 3', 'Train epoch 3')}",
        "test 0.35\nloss=0.25",
        "Loading test data\nloss=0.25",
        "Test results:\n  accuracy: 9\nloss=0.25",
        "Test results:\naccuracy: 9\nEpoch 2 loss=0.25",
        "Validation set: Average loss: 0.25",
        "Train: loss=9 | Validation: loss=0.25 | Test: loss=9",
        "train accuracy: 9, loss: 9 | val accuracy: 9, loss: 0.25",
        "loss: 9 (train) loss: 0.25 (val)",
        "test loss: 9 loss=0.25",
        "test accuracy: 9 value=0.25",
        "test_accuracy=9 loss=0.25",
        "loss: 0.25 mean loss: 9",
        "loss=0.25 loss=0.25",
        "loss=8 loss=9\nloss=0.25",
        "the model's loss: 0.25",
        "[1]\tvalidation_0-loss:8\tvalidation_1-loss:9\n0.25",
        "500\n[1]\teval-loss:0.25",
    ],
)
def test_score_is_read_from_common_formats(text):
    assert read_output(text, parameters=["lr"]).score == 0.25


LABELED_LINES = [
    "{label} loss: 0.5",
    "{Label}_Loss=0.5",
    "{Label}Loss=0.5",
    "{label}/loss=0.5",
    "{label}.loss=0.5",
    "{label}-loss:0.5",
    "{label}'s loss: 0.5",
    "my_{label}_rows's loss: 0.5",
    "[3]\td{label}-loss:0.5",
    "{label}ing loss: 0.5",
    "loss/{label}=0.5",
    "loss ({label}): 0.5",
    "Loss on the {label} set: 0.5",
    "loss: 0.5 ({label})",
    "loss: 0.5 [{label}]",
    "loss=0.5 on {label} data",
    "[{label}] loss=0.5",
    "{Label}: loss=0.5",
    "{Label} | epoch 3 | loss=0.5",
    "{Label} set: Average loss: 0.5",
    "{Label} Epoch: 1 [0/600 (0%)]\tLoss: 0.5",
    "split={label} loss=0.5",
    "loss=0.5 phase={label}",
    '{{"{label}": {{"loss": 0.5}}}}',
    "{{'{label}': {{'loss': 0.5}}}}",
    '{{"loss": 0.5, "split": "{label}"}}',
    "{label}_metrics {{'loss': 0.5}}",
    "{Label} results:\n  loss: 0.5",
    "{label}_value=0.5",
]


@pytest.mark.parametrize("label", ["test", "train"])
@pytest.mark.parametrize("template", LABELED_LINES)
def test_labeled_test_or_train_score_is_not_the_objective(template, label):
    text = template.format(label=label, Label=label.capitalize())
    assert read_output(text).score is None
    for metric in ("loss", "val_loss"):
        result = read_output(f"{metric}=0.25\n{text}", metric)
        assert (result.score, result.metrics, result.reports) == (0.25, {f"{label}_value": 0.5}, [])


@pytest.mark.parametrize(
    "text",
    [
        "Test accuracy: 0.9, loss: 0.5",
        "Evaluated on the test split with the last checkpoint: loss=0.5",
        "=== Test ===\naccuracy: 0.9\nloss: 0.5",
        "Test loss:\n0.5",
    ],
)
def test_split_label_applies_to_following_pairs(text):
    result = read_output(f"0.25\n{text}")
    assert (result.score, result.metrics["test_value"]) == (0.25, 0.5)


@pytest.mark.parametrize("name", ["size", "model size", "n_params", "latency[ms]", "peakMemoryMB", "GFLOPs"])
@pytest.mark.parametrize("label", ["test loss: 0.35", "Train set: loss=0.35,", "Test results:\n"])
def test_resource_metric_is_read_after_split_label(label, name):
    assert read_output(f"loss=0.25\n{label} {name}=12", required_metrics=[name]).metrics[name] == 12


def test_size_of_test_set_does_not_match_size_metric():
    result = read_output("loss=0.25 size=12\nTest set: size=500", required_metrics=["size"])
    assert result.metrics["size"] == 12
    assert "size" not in read_output("loss=0.25 test size: 500", required_metrics=["size"]).metrics


def test_additional_objective_with_only_test_score_fails():
    result = read_output("loss=0.25\nTest loss: 0.5, accuracy: 0.9", required_metrics=["accuracy"])
    assert "accuracy was printed only as a test or train score" in result.error


def test_additional_objective_ignores_test_score():
    result = read_output("loss=0.25 accuracy=0.8\nTest: loss=0.5 accuracy=0.9", required_metrics=["accuracy"])
    assert result.metrics == {"accuracy": 0.8, "test_value": 0.5, "test_accuracy": 0.9}


@pytest.mark.parametrize("text", ["test_loss=0.5", "Test loss: 0.5", "Test set: Average loss: 0.5"])
def test_metric_can_name_test_score_explicitly(text):
    result = read_output(f"loss=9\n{text}", "test_loss")
    assert (result.score, result.metrics.get("test_value")) == (0.5, None)


@pytest.mark.parametrize(
    ("metric", "text", "score", "metrics", "reports"),
    [
        ("l2", "[5] valid's l2: 1.208 test's l2: 1.232", 1.208, {"test_value": 1.232}, [(5, 1.208)]),
        (
            "val_loss",
            "val_loss=0.5 train_loss=0.3 test_loss=0.6",
            0.5,
            {"test_value": 0.6, "train_value": 0.3},
            [],
        ),
        ("rmse", "[3] train-rmse:0.4 eval-rmse:0.6", 0.6, {"train_value": 0.4}, [(3, 0.6)]),
        ("accuracy", "Accuracy: 437/500 (87.4%)", 0.874, {}, []),
        ("accuracy", "Epoch: 3/10 Accuracy: 87.4%", 87.4, {}, [(3, 87.4)]),
        ("eval_loss", "{'eval_loss': '0.4719', 'epoch': '2'}", 0.4719, {}, [(2, 0.4719)]),
        ("val_loss", "Validation loss: 0.5", 0.5, {}, []),
        ("val_loss", "val loss: 0.5\nBest val loss: 0.4", 0.4, {}, []),
        ("reward", "reward: \N{MINUS SIGN}3", -3, {}, []),
        ("loss", "[4711] loss=0.5", 0.5, {}, []),
        ("step", "step=7", 7, {}, []),
        ("loss", "== Epoch 1 ==\nloss: 9 [ 64/600]\nloss: 0.5\nfinal loss: 0.4", 0.4, {}, [(1, 0.5)]),
    ],
)
def test_reads_score_metrics_and_steps(metric, text, score, metrics, reports):
    result = read_output(text, metric)
    assert (result.score, result.metrics, result.reports) == (score, metrics, reports)


@pytest.mark.parametrize(
    "name",
    [
        "metrics/mAP50-95(B)",
        "latency[ms]",
        "latency (ms)",
        "R²",
        "F1:macro",
        "AP@[.5:.95]",
        "mAP@0.5:0.95",
        "5fold",
        "top 5",
        "精度",
    ],
)
def test_metric_name_can_contain_any_characters(name):
    for text in (f"size=3 {name}=0.437", f"{name}: 0.437", f'{{"{name}": 0.437}}'):
        assert read_output(text, name).score == 0.437
        assert read_output(f"{text}\nloss=1", required_metrics=[name]).metrics[name] == 0.437


@pytest.mark.parametrize(
    ("text", "expected_scores"),
    [
        ("batch loss: 1 average loss: 2", {"batch loss": 1, "average loss": 2}),
        ("[1]\tvalid's loss: 1\tholdout's loss: 2", {"valid's loss": 1, "holdout's loss": 2}),
        ("[1]\teval-loss:1\tmarch-loss:1", {"eval-loss": 1, "march-loss": 1}),
        ("train_loss=1 val_loss=2", {"train_loss": 1, "val_loss": 2}),
        ("Test set: Average loss: 1", {"test loss": 1}),
    ],
)
def test_error_lists_valid_metric_names(text, expected_scores):
    result = read_output(text)
    assert (result.score, result.reports) == (None, [])
    assert ", ".join(expected_scores) in result.error
    assert {name: read_output(text, name).score for name in expected_scores} == expected_scores


@pytest.mark.parametrize("number", ["0,5", "1.2.3", "3ms", "0.3/0.5", "3/0", "0:01:30"])
def test_malformed_number_is_rejected(number):
    assert "not a plain number" in read_output(f"loss=1\nloss={number}").error


def test_two_values_for_one_name_are_ambiguous():
    assert "ambiguous in: loss=1 loss=2" in read_output("loss=1 loss=2").error


def test_reads_steps_and_metric_names_with_spaces():
    text = "port: 80\nEpoch 1/9 - val loss: 0.5 - lr: 0.1\nstep=2 val_loss=0.25 epoch=1\nmodel size=3"
    result = read_output(text, "val loss", ["model size"], ["lr"])
    assert (result.score, result.metrics, result.reports) == (0.25, {"model size": 3}, [(1, 0.5), (2, 0.25)])


def test_progress_bar_is_not_an_intermediate_value():
    assert read_output(f"{PROGRESS_BAR}\nepoch=3 loss=0.25").reports == [(3, 0.25)]


def test_echoed_parameters_are_not_metrics():
    assert read_output("Namespace(noise=0.3, lr=0.1)\nloss=0.25").metrics == {}
    result = read_output(
        "noise=0.3 loss=0.25 size=2", parameters=["noise", "size"], required_metrics=["size"]
    )
    assert result.metrics == {"size": 2}


FRAGMENTS = [*"los=: .,-/e019{}\"'[]()\t٣İ²│", "loss", "test", "train", "val", "step", "nan", "'s", "Epoch "]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join), st.floats(allow_nan=False))
def test_any_float_is_read_exactly_after_arbitrary_output(noise, value):
    assert read_output(f"{noise}\ndone\nloss={value!r}").score == value
