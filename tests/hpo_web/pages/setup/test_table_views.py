"""The views that upload a table and set up a study on it."""

import html
import io
import json
import re

import pandas as pd
import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile

from hpo_web.core import storage
from hpo_web.datasets.models import Dataset
from hpo_web.studies.models import Study
from tests.support.tables import make_customers, to_csv_bytes

FORM_DATA = {"target": "churn", "trials": 7, "features": ["tenure", "plan", "fee", "churn"]}
BOOSTING = {"workflow": "gradient_boosting"}


def upload_file(client, content, name="customers.csv"):
    return client.post("/datasets/new/", {"file": SimpleUploadedFile(name, content)})


def get_text(response):
    return html.unescape(response.content.decode())


@pytest.fixture
def setup_url(owner_client):
    return upload_file(owner_client, to_csv_bytes(make_customers())).url


def test_preview_shows_column_types_and_drops_id_column(owner_client, setup_url):
    response = owner_client.get(setup_url)
    columns = {column["name"]: column for column in response.context["columns"]}
    assert {name: column["kind"] for name, column in columns.items() if column["is_selected"]} == {
        "tenure": "number",
        "plan": "category",
        "fee": "number",
        "churn": "category",
    }
    assert columns["customer_id"]["left_out"] in get_text(response)
    assert response.context["form"]["target"].value() == "churn"


def test_form_fields_are_stored_in_study(owner_client, setup_url):
    form_data = (
        FORM_DATA
        | BOOSTING
        | {
            "name": "Mine",
            "metric": "roc_auc",
            "minutes": 2,
            "seed": 5,
            "method": "gp",
            "options.kappa": 3,
            "options.acquisition": "lcb",
            "discarding": "halving",
            "discarding_options.factor": 2,
            "stop.patience": 9,
            "limits.fit_seconds": 30,
            "features": ["tenure", "plan"],
            "folds": 3,
        }
    )
    response = owner_client.post(setup_url, form_data)
    study = Study.objects.get()
    assert response.url == study.get_absolute_url()
    assert (study.name, study.metric, study.direction) == ("Mine", "roc_auc", "maximize")
    assert (study.budget_trials, study.budget_seconds, study.parallel) == (7, 120, 1)
    assert study.search["options"] == {"acquisition": "lcb", "kappa": 3}
    assert (study.search["discarding_options"], study.search["stop"]) == ({"factor": 2}, {"patience": 9})
    assert (study.task["features"], study.task["folds"]) == (["tenure", "plan"], 3)
    assert study.limits == [["fit_seconds", 30]]


def make_learning_rate_space(**spec):
    return {"space": json.dumps({"learning_rate": {"type": "float"} | spec}), **BOOSTING}


@pytest.mark.parametrize(
    ("form_data", "field", "cause"),
    [
        (make_learning_rate_space(low=0.5, high=0.1), "space", "range is empty"),
        (make_learning_rate_space(low=0, high=1, log=True), "space", "log scale"),
        ({"space": "a: [1,\n b: }"}, "space", "line 2"),
        ({"space": "os.system: {type: int, low: 1, high: 2}"}, "space", "no hyperparameter named"),
        ({"metric": "rmse"}, "metric", "churn"),
        ({"trials": 0}, "trials", "greater than or equal to 1"),
        ({"minutes": 0}, "minutes", "greater than 0"),
        ({"method": "forest", "options.maximizer": "lbfgs"}, "options.maximizer", "gradient"),
    ],
)
def test_invalid_value_shows_field_error_and_keeps_input(owner_client, setup_url, form_data, field, cause):
    response = owner_client.post(setup_url, FORM_DATA | {"name": "My study"} | form_data)
    assert cause in " ".join(response.context["form"].errors[field])
    assert 'value="My study"' in get_text(response)
    assert form_data.get("space", "") in get_text(response)
    assert not Study.objects.exists()


def test_field_error_expands_its_section(owner_client, setup_url):
    def find_sections(response):
        return re.findall(r'<details class="card" (open)?>(.*?)</details>', response.text, re.DOTALL)

    page = owner_client.get(setup_url)
    form, collapsed_sections = (
        page.context["form"],
        [body for is_open, body in find_sections(page) if not is_open],
    )
    names = {
        name for body in collapsed_sections for name in re.findall(r'name="([\w.]+)"', body)
    } & form.fields.keys()
    assert {"queue", "folds", "stop.patience"} <= names
    for name in names - {"default_space"}:
        form.errors.clear()
        form.errors[name] = ["Wrong."]
        assert form.invalid_sections, name
    error_response = owner_client.post(setup_url, FORM_DATA | {"queue": "two words"})
    assert ['name="queue"' in body for is_open, body in find_sections(error_response) if is_open] == [True]


@pytest.mark.parametrize(
    ("labels", "cause"), [(["same"] * 240, "same"), (["a", "b"] * 119 + ["a", "rare"], "rare")]
)
def test_unusable_target_shows_cause(owner_client, labels, cause):
    setup_url = upload_file(owner_client, to_csv_bytes(make_customers().assign(churn=labels))).url
    assert cause in owner_client.post(setup_url, FORM_DATA).context["form"].errors["target"][0]
    assert cause in owner_client.post(f"{setup_url}plan/", FORM_DATA).context["error"]


def test_unreadable_file_is_rejected_and_not_stored(owner_client, settings):
    files_before = set(settings.MEDIA_ROOT.rglob("*/*"))
    response = upload_file(owner_client, b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "photo.png")
    assert "photo.png" in response.context["form"].errors["file"][0]
    assert not Dataset.objects.exists()
    assert set(settings.MEDIA_ROOT.rglob("*/*")) == files_before


def test_oversized_upload_is_rejected_by_content_length(owner_client, settings):
    settings.MAX_TABLE_BYTES = 1024
    response = upload_file(owner_client, b"a,b\n" * 400_000)
    assert (response.status_code, response.json()["detail"][0]["field"]) == (413, "file")


def test_ambiguous_file_blocks_start_until_fix_is_applied(owner_client):
    table = make_customers().assign(joined=[f"{1 + row % 12:02}/{1 + row % 7:02}/2024" for row in range(240)])
    setup_url = upload_file(owner_client, to_csv_bytes(table)).url
    assert "ambiguous" in owner_client.post(setup_url, FORM_DATA).context["form"].non_field_errors()[0]
    response = owner_client.post(setup_url, FORM_DATA | {"fix": "0.0", "name": "Kept"})
    assert Dataset.objects.get().blocking_notices == []
    assert response.context["form"]["name"].value() == "Kept"


def test_rereading_used_dataset_does_not_change_its_study(owner_client, setup_url):
    owner_client.post(setup_url, FORM_DATA)
    owner_client.post(
        setup_url, FORM_DATA | {"read": "", "kind": ["text", "category", "category", "number", "category"]}
    )
    used_dataset, new_dataset = Dataset.objects.order_by("pk")
    assert (used_dataset.columns[1]["kind"], new_dataset.columns[1]["kind"]) == ("number", "category")
    for dataset in (used_dataset, new_dataset):
        owner_client.post(f"/datasets/{dataset.pk}/delete/")
    assert Dataset.objects.get() == used_dataset
    assert storage.get_local_path(used_dataset.original).exists()
    assert not default_storage.exists(new_dataset.table)


def test_plan_warns_of_leakage_and_replaces_only_unedited_space(owner_client):
    table = make_customers()
    setup_url = upload_file(
        owner_client, to_csv_bytes(table.assign(refund=(table.churn == "yes") * table.tenure))
    ).url
    form_data = FORM_DATA | BOOSTING | {"features": ["tenure", "refund"]}
    response = owner_client.post(f"{setup_url}plan/", form_data)
    assert [(warning["kind"], warning["column"]) for warning in response.context["plan"].warnings] == [
        ("leak", "refund")
    ]
    assert "learning_rate" in get_text(response)
    assert "textarea" not in get_text(
        owner_client.post(f"{setup_url}plan/", form_data | make_learning_rate_space(low=0.1, high=0.2))
    )


def test_random_search_hint_shows_probabilities(owner_client, setup_url):
    form_data = FORM_DATA | {"method": "random", "trials": 60}
    page = get_text(owner_client.post(f"{setup_url}plan/", form_data, headers={"HX-Options-Changed": "yes"}))
    assert "45.3%" in page
    assert "95.4%" in page


def test_column_names_and_cells_are_escaped(owner_client):
    markup = "<script>alert(1)</script>"
    table = make_customers().rename(columns={"plan": markup}).replace("basic", markup)
    assert (
        b"<script>alert"
        not in owner_client.get(upload_file(owner_client, to_csv_bytes(table), "<b>.csv").url).content
    )


def test_sample_dataset_preselects_target(owner_client):
    page = owner_client.post("/datasets/samples/iris/", follow=True)
    assert page.context["form"]["target"].value() == "species"
    original = owner_client.get(f"/datasets/{page.context['dataset'].pk}/file/")
    assert len(io.BytesIO(b"".join(original.streaming_content)).readlines()) == 151


def test_workbook_sheet_can_be_selected(owner_client):
    workbook = io.BytesIO()
    with pd.ExcelWriter(workbook) as writer:
        make_customers(240).to_excel(writer, sheet_name="2023", index=False)
        make_customers(100).to_excel(writer, sheet_name="2024", index=False)
    setup_url = upload_file(owner_client, workbook.getvalue(), "customers.xlsx").url
    assert '<option value="2024">' in get_text(owner_client.get(setup_url))
    owner_client.post(setup_url, FORM_DATA | {"read": "", "reading.sheet": "2024"})
    assert Dataset.objects.get().rows == 100


@pytest.mark.parametrize(
    ("header", "target"),
    [
        ("species,mass,sex,year", "species"),
        ("Survived,class,age,fare", "Survived"),
        ("class,age,fare,label", "label"),
        ("region,renewed,Month,Notes", "renewed"),
        ("rooms,area,age,price", "price"),
    ],
)
def test_default_target_is_chosen_by_name_or_else_last_usable_column(owner_client, header, target):
    content = header + "".join(f"\n{row % 2},{row % 3},{row % 4},{row % 5}" for row in range(12))
    page = owner_client.get(upload_file(owner_client, content.encode()).url)
    assert page.context["form"]["target"].value() == target
