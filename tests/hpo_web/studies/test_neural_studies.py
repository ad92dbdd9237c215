"""Neural studies in the web application, from the upload to the pages and predictions."""

import io
import json
import re
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile

from hpo_web.datasets import services
from hpo_web.studies.models import Study
from hpo_web.studies.transaction import outcomes
from optimizer.catalog import entries
from optimizer.catalog.learning import WORKFLOWS
from tests.support.images import encode_image, make_bar_images, make_image_files, make_zip
from tests.support.studies import create_study, run_until_idle
from tests.support.tables import to_csv_bytes

pytest.importorskip("torch")


def make_space(epochs, **space):
    learning_rate = {"type": "float", "low": 0.003, "high": 0.03}
    return {"epochs": {"type": "int", "low": epochs, "high": epochs}, "learning_rate": learning_rate} | space


def parse_plots(response):
    matches = re.findall(
        r'id="([\w-]+)" data-preserve></div><script type="application/json">(.*?)</script>', response.text
    )
    return {name: json.loads(figure) for name, figure in matches}


def test_image_zip_is_previewed_tuned_plotted_and_predicted(owner, owner_client, api):
    upload = SimpleUploadedFile("bars.zip", make_zip(make_image_files(*make_bar_images(80))))
    dataset = api.post("/api/v1/datasets", {"file": upload}).json()
    assert [column["kind"] for column in dataset["columns"]] == ["image", "category", "text"]
    setup_page = owner_client.get(owner_client.post("/datasets/samples/digit_images/").url).text
    assert setup_page.count('<img src="data:image/png') == 8
    assert '<option value="neural" selected>' in setup_page

    skip = {"type": "categorical", "choices": ["input"]}
    fields = {"dataset": dataset["id"], "target": "label", "trials": 3, "seed": 0, "folds": 1}
    create_response = api.post(
        "/api/v1/studies", fields | {"space": make_space(8, **{"layer2.skip": skip})}, "application/json"
    )
    study = run_until_idle(Study.objects.get(pk=create_response.json()["id"]))
    url = study.get_absolute_url()
    assert (study.queue, study.failed, study.report["recommended"]) == ("neural", 0, "ensemble")
    assert [step for step, _ in study.trials.get(number=0).curve][:3] == [1, 2, 3]
    diagram = owner_client.get(f"{url}trials/1/").text
    assert all(text in diagram for text in ("2. Convolution 3×3, 32 filters", ">10×10×32<", "+ projected"))
    assert {"calibration", "sizes"} <= parse_plots(owner_client.get(f"{url}model/")).keys()

    images, labels = make_bar_images(20, seed=1)
    unlabeled_zip = make_zip({f"{index:02}.png": encode_image(image) for index, image in enumerate(images)})
    response = owner_client.post(f"{url}predict/", {"file": SimpleUploadedFile("new.zip", unlabeled_zip)})
    predictions = pd.read_csv(io.BytesIO(b"".join(response.streaming_content)))
    model = joblib.load(io.BytesIO(b"".join(owner_client.get(f"{url}model.joblib").streaming_content)))
    assert predictions.prediction.tolist() == model.predict(images / 255).tolist() == labels.tolist()
    assert predictions.iloc[3, 0] == "03.png"


@pytest.mark.parametrize(
    ("features", "target", "title"),
    [
        (["<a>"], "value", "Prediction bands"),
        (["<a>", "b"], "value", "Predictions"),
        (["<a>"], "kind", "Decision boundary"),
        (["<a>", "b"], "kind", "Decision boundary"),
    ],
)
def test_model_page_plots_one_or_two_features(owner, owner_client, features, target, title):
    a, b = np.random.default_rng(0).normal(size=(2, 90))
    table = pd.DataFrame({"<a>": a, "b": b, "value": a + b / 9, "kind": np.where(a > 0, "<high>", "low")})
    dataset = services.create_dataset(owner, "points.csv", ContentFile(to_csv_bytes(table)))
    fields = {
        "target": target,
        "features": features,
        "trials": 1,
        "folds": 1,
        "space": make_space(200),
        "seed": 0,
    }
    study = run_until_idle(create_study(owner, dataset=dataset.pk, workflow="neural", **fields))
    page = owner_client.get(f"{study.get_absolute_url()}model/")
    assert f"<h2>{title}</h2>" in page.text
    assert parse_plots(page)["predictions"]["layout"]["xaxis"]["title"]["text"] == "&lt;a&gt;"
    grid = study.report["uncertainty"]["map"]
    profile = np.reshape(grid["prediction"], (-1, len(grid["axes"][0]))).mean(axis=0)
    assert np.corrcoef(profile, grid["axes"][0])[0, 1] * (1 if target == "value" else -1) > 0.8


def test_only_best_weights_are_stored_and_divergence_fails_trial(owner, monkeypatch):
    monkeypatch.setattr(outcomes, "WORKFLOWS", {"neural": replace(WORKFLOWS["neural"], max_stored_trials=2)})
    dataset = services.get_or_create_sample_dataset(owner, "spirals")
    rates = {"type": "ordinal", "choices": [*np.geomspace(1e-5, 1e-2, 8).tolist(), 1e9]}
    fields = {
        "target": "arm",
        "method": "grid",
        "discarding": "none",
        "space": make_space(2, learning_rate=rates),
    }
    study = run_until_idle(create_study(owner, dataset=dataset.pk, workflow="neural", seed=0, **fields))
    assert "diverged" in study.trials.get(state="failed").error
    assert set(study.arrays.values_list("trial__number", flat=True)) <= {0, *get_retained_numbers(study, 2)}
    assert study.complete == 9
    assert study.model


def get_retained_numbers(study, count):
    """Return the numbers of all past incumbents and of the `count` best trials."""
    values = study.trials.filter(state="complete").order_by("number").values_list("number", "value")
    incumbents = [
        number
        for index, (number, value) in enumerate(values)
        if value == min(earlier for _, earlier in values[: index + 1])
    ]
    best = [number for number, _ in sorted(values, key=lambda pair: pair[1])][:count]
    return [*incumbents, *best]


def test_form_names_install_command_without_torch(owner, owner_client, monkeypatch):
    monkeypatch.setattr(entries, "find_spec", lambda module: module != "torch")
    page = owner_client.get(owner_client.post("/datasets/samples/spirals/").url).text
    assert "run: make neural" in page
    assert '<option value="auto" selected>Automatic' in page
