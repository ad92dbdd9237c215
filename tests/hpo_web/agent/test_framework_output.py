"""Parsing of real LightGBM and XGBoost output, and of the Keras, Lightning and Transformers formats."""

import numpy as np
import pytest

from tests.support.program_output import read_output

ROUND_COUNT = 6


@pytest.fixture(scope="module")
def splits():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, 200, 4))
    return [
        (x, x[:, 0] + rng.normal(0, noise, len(x)))
        for x, noise in zip(features, [0.3, 0.5, 0.8], strict=True)
    ]


def approximate_curve(values, first_step):
    return [(step, pytest.approx(value, abs=1e-5)) for step, value in enumerate(values, first_step)]


@pytest.fixture
def train_lightgbm(splits, capsys):
    lightgbm = pytest.importorskip("lightgbm")

    def train(names, round_count=ROUND_COUNT, stopping_rounds=None):
        datasets, history = [lightgbm.Dataset(*split) for split in splits], {}
        callbacks = [lightgbm.log_evaluation(), lightgbm.record_evaluation(history)]
        callbacks += [lightgbm.early_stopping(stopping_rounds)] if stopping_rounds else []
        params = {"metric": ["l2", "l1"], "num_threads": 1, "learning_rate": 0.5, "verbose": 1}
        booster = lightgbm.train(params, datasets[0], round_count, datasets, names, callbacks=callbacks)
        return capsys.readouterr().out, history, booster

    return train


@pytest.fixture
def xgboost():
    return pytest.importorskip("xgboost")


@pytest.mark.parametrize("names", [["train", "valid", "test"], ["training", "march", "test set"]])
def test_lightgbm_with_three_datasets(train_lightgbm, names):
    output, history, _ = train_lightgbm(names)
    result = read_output(output, "l2", ["l1"])
    train, validation, test = (history[name] for name in names)
    assert result.reports == approximate_curve(validation["l2"], 1)
    actual = [result.score, *(result.metrics[name] for name in ("train_value", "test_value", "l1"))]
    expected = [validation["l2"][-1], train["l2"][-1], test["l2"][-1], validation["l1"][-1]]
    assert actual == pytest.approx(expected, abs=1e-5)


def test_lightgbm_with_two_unlabeled_datasets_is_ambiguous(train_lightgbm):
    output, history, _ = train_lightgbm(None)
    result = read_output(output, "l2")
    assert "--metric: valid_1's l2, valid_2's l2" in result.error
    assert result.reports == []
    assert read_output(output, "valid_1's l2").reports == approximate_curve(history["valid_1"]["l2"], 1)
    assert read_output(output, "valid_3's l2").score is None


def test_lightgbm_early_stopping_scores_best_iteration(train_lightgbm):
    output, history, booster = train_lightgbm(["train", "valid", "test"], 200, stopping_rounds=3)
    assert booster.best_iteration < len(history["valid"]["l2"])
    assert read_output(output, "l2").score == pytest.approx(booster.best_score["valid"]["l2"], abs=1e-5)


def test_lightgbm_cross_validation(splits, capsys):
    lightgbm = pytest.importorskip("lightgbm")
    options = {
        "nfold": 2,
        "stratified": False,
        "eval_train_metric": True,
        "callbacks": [lightgbm.log_evaluation()],
    }
    history = lightgbm.cv(
        {"metric": "l2", "num_threads": 1}, lightgbm.Dataset(*splits[0]), ROUND_COUNT, **options
    )
    result = read_output(capsys.readouterr().out, "l2")
    assert result.reports == approximate_curve(history["valid l2-mean"], 1)
    assert result.metrics["train_value"] == pytest.approx(history["train l2-mean"][-1], abs=1e-5)


@pytest.mark.parametrize("names", [["train", "eval", "test"], ["dtrain", "march", "X_test"]])
def test_xgboost_with_three_datasets(xgboost, splits, capsys, names):
    matrices, history = [xgboost.DMatrix(*split) for split in splits], {}
    evals = list(zip(matrices, names, strict=True))
    params = {"eval_metric": ["rmse", "mae"], "nthread": 1}
    xgboost.train(params, matrices[0], ROUND_COUNT, evals=evals, evals_result=history)
    result = read_output(capsys.readouterr().out, "rmse")
    train, validation, test = (history[name]["rmse"] for name in names)
    assert result.reports == approximate_curve(validation, 0)
    actual = [result.score, result.metrics["train_value"], result.metrics["test_value"]]
    assert actual == pytest.approx([validation[-1], train[-1], test[-1]], abs=1e-5)


def test_xgboost_with_numbered_datasets_is_ambiguous(xgboost, splits, capsys):
    model = xgboost.XGBRegressor(n_estimators=ROUND_COUNT, n_jobs=1).fit(*splits[0], eval_set=splits[:2])
    output = capsys.readouterr().out
    assert "--metric: validation_0-rmse, validation_1-rmse" in read_output(output, "rmse").error
    expected = approximate_curve(model.evals_result()["validation_1"]["rmse"], 0)
    assert read_output(output, "validation_1-rmse").reports == expected


def test_xgboost_cross_validation_requires_explicit_test_metric(xgboost, splits, capsys):
    history = xgboost.cv({"nthread": 1}, xgboost.DMatrix(*splits[0]), ROUND_COUNT, nfold=2, verbose_eval=True)
    output = capsys.readouterr().out
    assert "train-rmse, test-rmse: choose one" in read_output(output, "rmse").error
    assert read_output(output, "test-rmse").reports == approximate_curve(history["test-rmse-mean"], 0)


KERAS_EPOCHS = {
    "Keras 3": (
        "\r\x1b[1m 1/10\x1b[0m \x1b[32m━━\x1b[0m\x1b[37m━━━━━━\x1b[0m \x1b[1m1:05\x1b[0m"
        " 7s/step - loss: 9.0000\b\b\b"
        "\r\x1b[1m10/10\x1b[0m \x1b[32m━━━━━━━━\x1b[0m\x1b[37m\x1b[0m \x1b[1m1s\x1b[0m 9ms/step - {scores}\n"
    ),
    "Keras 3, verbose=2": "10/10 - 1s - 9ms/step - {scores}\n",
    "Keras 2": (
        "\r      1/Unknown - 0s 9ms/step - loss: 9.0000\b\b\b"
        "\r 2/10 [=>......] - ETA: 0s - loss: 9.0000\b\b\b"
        "\r10/10 [========] - 1s 9ms/step - {scores}\n"
    ),
    "Keras 2, verbose=2": "10/10 - 1s - {scores} - 90ms/epoch - 9ms/step\n",
}


@pytest.mark.parametrize("template", KERAS_EPOCHS.values(), ids=KERAS_EPOCHS)
def test_keras_reports_each_epoch(template):
    scores = ["loss: 0.7000 - val_loss: 0.8000", "loss: 5.0000e-04 - val_loss: 0.6000"]
    output = "".join(
        f"Epoch {epoch}/2\n{template.format(scores=text)}" for epoch, text in enumerate(scores, 1)
    )
    assert read_output(output, "loss").reports == [(1, 0.7), (2, 0.0005)]
    evaluation = template.format(scores="loss: 0.9000")
    result = read_output(f"{output}{evaluation}Test loss: 0.9", "val_loss")
    assert (result.score, result.reports, result.metrics["test_value"]) == (0.6, [(1, 0.8), (2, 0.6)], 0.9)


LIGHTNING_FIT = (
    "\rSanity Checking: |          | 0/? [00:00<?, ?it/s]"
    "\rEpoch 0: 100%|██████████| 8/8 [00:00<00:00, 91.20it/s, v_num=0, train_loss=0.700]\n"
    "\rValidation DataLoader 0: 100%|██████████| 2/2 [00:00<00:00, 310.11it/s]\x1b[A\n"
    "\rEpoch 1: 100%|██████████| 8/8 [00:00<00:00, 80.02it/s, v_num=0, train_loss=0.300, val_loss=0.451]"
    "`Trainer.fit` stopped: `max_epochs=2` reached.\n"
)


def format_plain_table(stage, name, *values):
    header = [f"{stage} metric", *(f"DataLoader {index}" for index in range(len(values)))]
    rows = [
        "".join(f"{cell:^25}" for cell in cells) for cells in (header, ["accuracy", 0.9], [name, *values])
    ]
    return "\n".join(["─" * 80, rows[0], "─" * 80, *rows[1:], "─" * 80, ""])


def format_rich_table(stage, name, *values):
    header = [f"{stage} metric", *(f"DataLoader {index}" for index in range(len(values)))]
    header_row = "┃" + "".join(f"{cell:^27}┃" for cell in header)
    row = "│" + "".join(f"{cell:^27}│" for cell in (name, *values))
    return "\n".join(["┏━━━┳━━━┓", header_row, "┡━━━╇━━━┩", row, "└───┴───┘", ""])


@pytest.mark.parametrize("format_table", [format_plain_table, format_rich_table])
@pytest.mark.parametrize("test_name", ["test_loss", "val_loss", "loss"])
def test_lightning_bars_and_tables(format_table, test_name):
    test_output = format_table("Test", test_name, 0.6123)
    result = read_output(LIGHTNING_FIT + test_output, "val_loss")
    assert (result.score, result.metrics["test_value"]) == (0.451, 0.6123)
    output = LIGHTNING_FIT + format_table("Validate", "val_loss", 0.45123) + test_output
    assert read_output(output, "val_loss").score == 0.45123
    assert read_output(output, "loss").score is None


@pytest.mark.parametrize("format_table", [format_plain_table, format_rich_table])
def test_lightning_with_two_data_loaders_is_ambiguous(format_table):
    output = format_table("Validate", "val_loss", 0.4, 0.5)
    assert "val_loss/dataloader_idx_0, val_loss/dataloader_idx_1" in read_output(output, "val_loss").error
    assert read_output(output, "val_loss/dataloader_idx_1").score == 0.5


@pytest.mark.parametrize("format_value", [float, "{:.4g}".format], ids=["numbers", "strings"])
def test_transformers_logs_and_summaries(format_value):
    logs = [
        {"loss": 0.9, "grad_norm": 1.5, "learning_rate": 2e-05, "epoch": 0.5},
        {"eval_loss": 0.6, "eval_runtime": 0.25, "epoch": 1},
        {"eval_loss": 0.55, "eval_runtime": 0.25, "epoch": 1.5},
        {"eval_loss": 0.4719, "eval_runtime": 0.25, "epoch": 2},
        {"train_runtime": 12.5, "train_loss": 0.7, "epoch": 2},
    ]
    bar = "\r 50%|█████     | 5/10 [00:01<00:01,  4.20it/s]\r      \r"
    output = "".join(f"{bar}{ {name: format_value(value) for name, value in log.items()} }\n" for log in logs)
    output += (
        "***** test metrics *****\n"
        "  epoch                   =        2.0\n"
        "  eval_loss               =     0.5123\n"
        "  eval_runtime            = 0:00:00.25\n"
    )
    result = read_output(output, "eval_loss")
    assert (result.score, result.reports) == (0.4719, [(1, 0.6), (2, 0.4719)])
    assert (result.metrics["train_value"], result.metrics["test_value"]) == (0.7, 0.5123)


def test_transformers_with_several_evaluation_datasets():
    output = "{'eval_validation_loss': 0.4, 'epoch': 1.0}\n{'eval_test_loss': 0.5, 'epoch': 1.0}"
    result = read_output(output, "eval_loss")
    assert (result.score, result.metrics, result.reports) == (0.4, {"test_value": 0.5}, [(1, 0.4)])
