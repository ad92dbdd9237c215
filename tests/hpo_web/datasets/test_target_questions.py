"""Tests of ambiguous target values and of test files, through the pages and the API."""

import html
import io
import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from hpo_web.compute.stored_tables import load_frames
from hpo_web.datasets.models import Dataset
from hpo_web.datasets.services import get_table_files
from hpo_web.studies.models import Study
from tests.support.studies import run_until_idle
from tests.support.tables import to_csv_bytes


def make_table(row_count=120, seed=0):
    rng = np.random.default_rng(seed)
    size, smoker = rng.normal(size=row_count).round(3), rng.choice(["TRUE", "FALSE"], row_count)
    target = 20 + 3 * size + 5 * (smoker == "TRUE") + rng.normal(size=row_count)
    return pd.DataFrame({"size": size, "smoker": smoker, "y": target.round(1)})


def add_placeholders(frame):
    return frame.assign(y=frame["y"].mask(frame.index < 4, -999))


def upload_dataset(api, content, overrides=None):
    content = content if isinstance(content, bytes) else to_csv_bytes(content)
    dataset_id = api.post("/api/v1/datasets", {"file": SimpleUploadedFile("table", content)}).json()["id"]
    if overrides:
        assert (
            api.post(f"/api/v1/datasets/{dataset_id}/read", overrides, "application/json").status_code == 200
        )
    return dataset_id


def create_study(api, dataset_id, **fields):
    body = {"dataset": dataset_id, "target": "y", "workflow": "linear", "trials": 1} | fields
    return api.post("/api/v1/studies", body, "application/json")


def get_study(response):
    assert response.status_code == 201, response.json()
    return Study.objects.get(pk=response.json()["id"])


def make_workbook(**frames):
    with pd.ExcelWriter(content := io.BytesIO(), engine="openpyxl") as writer:
        for name, frame in frames.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return content.getvalue()


@pytest.mark.parametrize(("answer_index", "missing_count"), [(0, 4), (1, 0)])
def test_api_asks_about_placeholder_in_target(api, answer_index, missing_count):
    dataset_id = upload_dataset(api, add_placeholders(make_table()))
    plan = api.post("/api/v1/plan", {"dataset": dataset_id, "target": "size"}, "application/json").json()
    assert plan["task"]
    response = create_study(api, dataset_id)
    [error] = response.json()["detail"]
    assert (response.status_code, error["field"], Study.objects.count()) == (422, "target", 0)
    assert "“-999” in 4 rows" in error["message"]
    _, overrides = response.json()["fixes"][answer_index]
    api.post(f"/api/v1/datasets/{dataset_id}/read", overrides, "application/json")
    assert get_study(create_study(api, dataset_id)).dataset.columns[2]["missing"] == missing_count


@pytest.mark.parametrize(("answer_index", "class_count"), [(0, 2), (1, 3)])
def test_page_asks_whether_frequent_marker_is_a_class(owner_client, answer_index, class_count):
    content = to_csv_bytes(make_table().assign(y=["NA", "north", "south"] * 40))
    url = owner_client.post("/datasets/new/", {"file": SimpleUploadedFile("table.csv", content)}).url
    form_data = {"target": "y", "trials": 1, "workflow": "linear", "features": ["size"]}
    for response in (owner_client.post(f"{url}plan/", form_data), owner_client.post(url, form_data)):
        answers = re.findall(r'name="answer" value="(.*?)"', response.content.decode())
        assert (len(answers), Study.objects.count()) == (2, 0)
    assert owner_client.post(url, form_data | {"answer": "[1]"}).context["reading_form"].errors
    owner_client.post(url, form_data | {"answer": html.unescape(answers[answer_index])})
    owner_client.post(url, form_data)
    assert len(Study.objects.get().task["classes"]) == class_count


def test_placeholder_only_in_test_file_raises_question(api):
    dataset_id, test_id = (
        upload_dataset(api, make_table()),
        upload_dataset(api, add_placeholders(make_table(30, seed=1))),
    )
    answer = create_study(api, dataset_id, test_dataset=test_id).json()["fixes"][0][1]
    api.post(f"/api/v1/datasets/{dataset_id}/read", answer, "application/json")
    study = get_study(create_study(api, dataset_id, test_dataset=test_id))
    assert load_frames(get_table_files(study.dataset, study.test_dataset))[1]["y"].count() == 26


@pytest.mark.parametrize(
    ("content", "overrides"),
    [
        (to_csv_bytes(make_table(30, seed=1)), {"drop_lines": list(range(12, 32))}),
        (to_csv_bytes(make_table(10, seed=1)) + b"1,TRUE\n", {"ragged": "drop"}),
        (make_workbook(old=make_table(30, seed=2), new=make_table(10, seed=1)), {"sheet": "new"}),
        (to_csv_bytes(make_table(9, seed=1)) + b"oops,TRUE,20\n", {"kinds": {"size": "number"}}),
    ],
    ids=["drop_lines", "ragged", "sheet", "kinds"],
)
def test_test_file_is_read_as_previewed(api, content, overrides):
    study = get_study(
        create_study(
            api, upload_dataset(api, make_table()), test_dataset=upload_dataset(api, content, overrides)
        )
    )
    assert study.task["test_rows"] == study.test_dataset.rows == 10
    archive = b"".join(api.get(f"/api/v1/studies/{study.pk}/study.zip").streaming_content)
    restored = get_study(api.post("/api/v1/imports", {"file": SimpleUploadedFile("study.zip", archive)}))
    assert len(load_frames(get_table_files(restored.dataset, restored.test_dataset))[1]) == 10


@pytest.mark.parametrize(("rules_version", "class_count"), [(None, 2), (2, 3)])
def test_script_uses_rules_version_and_overrides_of_its_study(api, tmp_path, rules_version, class_count):
    """Scripts of version 0.1 hold a reading with no `rules_version`."""
    paths = [tmp_path / "train.csv", tmp_path / "test.csv"]
    for seed, path in enumerate(paths):
        path.write_bytes(to_csv_bytes(make_table(seed=seed).assign(region=["NA", "EMEA", "APAC"] * 40)))
    test_id = upload_dataset(api, paths[1].read_bytes(), {"drop_lines": [2, 3]})
    study = run_until_idle(
        get_study(create_study(api, upload_dataset(api, paths[0].read_bytes()), test_dataset=test_id))
    )
    source = api.get(f"/api/v1/studies/{study.pk}/best.py").getvalue().decode()
    source = source.replace("'rules_version': 2", f"'rules_version': {rules_version}")
    with mock.patch("sys.argv", ["best.py", *map(str, paths)]):
        exec(source, variables := {})
    assert (len(variables["split"].test), variables["frame"]["region"].nunique()) == (118, class_count)


def test_previewed_test_sheet_takes_precedence_over_training_sheet_name(api):
    content = make_workbook(test=make_table(30, seed=1), train=make_table())
    dataset_id, test_id = upload_dataset(api, content, {"sheet": "train"}), upload_dataset(api, content)
    assert get_study(create_study(api, dataset_id, test_dataset=test_id)).task["test_rows"] == 30


def test_version_1_overrides_apply_only_to_new_studies(api):
    dataset_id, test_id = upload_dataset(api, make_table()), upload_dataset(api, make_table(30, seed=1))
    old_study = get_study(create_study(api, dataset_id, test_dataset=test_id))
    Dataset.objects.filter(pk=test_id).update(
        overrides={"drop_lines": [2, 3]}, reading=old_study.test_dataset.reading | {"rules_version": None}
    )
    for _ in range(2):
        assert get_study(create_study(api, dataset_id, test_dataset=test_id)).task["test_rows"] == 28
    assert Dataset.objects.count() == 3
    assert len(load_frames(get_table_files(old_study.dataset, Dataset.objects.get(pk=test_id)))[1]) == 30


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"smoker": ["S", "NS"] * 15}, "“smoker” has a value that the model does not know in 30 of 30 rows"),
        ({"size": np.nan}, "“size” is empty in all 30 rows"),
    ],
)
def test_test_file_with_unusable_feature_is_rejected(api, changes, expected):
    test_id = upload_dataset(api, make_table(30, seed=1).assign(**changes))
    [error] = create_study(api, upload_dataset(api, make_table()), test_dataset=test_id).json()["detail"]
    assert error["field"] == "test_dataset"
    assert expected in error["message"]


def test_test_file_classes_are_recoded_or_rejected(api):
    dataset_id, frame = upload_dataset(api, make_table()), make_table(30, seed=1)
    test_id = upload_dataset(api, frame.assign(smoker=(frame["smoker"] == "TRUE").astype(int)))
    study = get_study(create_study(api, dataset_id, test_dataset=test_id, target="smoker"))
    _, test_frame = load_frames(get_table_files(study.dataset, study.test_dataset))
    assert test_frame["smoker"].tolist() == frame["smoker"].tolist()
    test_id = upload_dataset(api, frame.assign(smoker=[1, 2] * 15))
    response = create_study(api, dataset_id, test_dataset=test_id, target="smoker")
    assert "has “1”, “2” in the test file" in response.json()["detail"][0]["message"]


def test_raised_column_limit_applies_to_test_file(api, settings):
    settings.MAX_TABLE_COLUMNS = 10_010
    frame = make_table(12, seed=1)
    padding = pd.DataFrame(0, index=frame.index, columns=[f"pad{index}" for index in range(10_000)])
    test_id = upload_dataset(api, pd.concat([frame, padding], axis=1))
    study = get_study(create_study(api, upload_dataset(api, make_table()), test_dataset=test_id))
    assert study.task["test_rows"] == 12


def test_target_question_supersedes_only_the_notice_about_the_target(api, owner_client):
    table = add_placeholders(make_table())
    table.loc[5:9, "size"] = -999
    dataset = Dataset.objects.get(pk=upload_dataset(api, table))
    form_data = {"target": "y", "trials": 1, "workflow": "linear", "features": ["size"]}
    response = owner_client.post(reverse("preview-plan", args=[dataset.pk]), form_data)
    [index] = re.search(r'data-superseded-notices="(.*?)"', response.text)[1].split()
    assert len(dataset.notices) == 2
    assert "“y” has “-999”" in dataset.notices[int(index)]["message"]


@pytest.mark.parametrize("is_in_use", [False, True])
def test_job_asks_about_target_and_applies_answer(api, owner_client, is_in_use):
    ids = [upload_dataset(api, make_table(seed=1)), upload_dataset(api, add_placeholders(make_table()))]
    if is_in_use:
        get_study(create_study(api, ids[1], target="size"))
    tables = [{"dataset": pk, "target": "y"} for pk in ids]
    error_response = api.post(
        "/api/v1/jobs", {"tables": tables, "workflow": "linear"}, "application/json"
    ).json()
    assert (error_response["detail"][0]["field"], len(error_response["fixes"])) == ("tables.1.target", 2)
    form = {"workflow": "linear", "trials": 1, "transfer": "scot"}
    form |= {f"use.{pk}": "on" for pk in ids} | {f"target.{pk}": "y" for pk in ids}
    page = owner_client.post("/jobs/new/", form).text
    (name, answer), _ = re.findall(r'name="(answer\.\d+)" value="(.*?)"', page)
    assert owner_client.post("/jobs/new/", form | {name: html.unescape(answer)}).status_code == 302
    studies = Study.objects.filter(job__isnull=False).order_by("pk")
    assert [study.dataset.columns[2]["missing"] for study in studies] == [0, 4]
