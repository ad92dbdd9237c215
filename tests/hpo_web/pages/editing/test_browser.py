"""The space editor and the editing pages, in Chromium against a real server and worker."""

import json

from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible
from tests.support.results import CONDITIONAL_SPACE
from tests.support.server import wait_until
from tests.support.tables import make_customers, to_csv_bytes


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_field(page, label):
    return page.get_by_label(label, exact=True).locator("visible=true").last


def get_parameter_row(page, name):
    return page.locator(".se-row > summary").filter(has=page.get_by_text(name, exact=True))


def test_space_built_by_keyboard_on_phone_is_saved_and_loaded_into_study(page, server):
    page.set_viewport_size({"width": 375, "height": 740})
    page.goto(f"{server.url}/spaces/new/")
    get_field(page, "Name").fill("Kernels")
    keyboard = page.keyboard
    get_button(page, "Add a hyperparameter").press("Enter")
    keyboard.type("kernel")
    keyboard.press("Tab")
    keyboard.press("End")  # Selects the type "Ordered choices".
    get_field(page, "New choices").press_sequentially('rbf, 1.0, "1", <b>\n')
    keyboard.type("null")  # Not confirmed with Enter, but must still be saved.
    get_button(page, "Add a dependent hyperparameter").press("Enter")
    for key in ("2", "Tab", "Tab", "0", "Tab", *"1e3", "Tab", "Tab", "Tab", "Space"):
        keyboard.press(key)
    expect(page.get_by_role("alert").filter(has_text="log scale cannot reach zero")).to_be_visible()
    assert_accessible(page)
    get_button(page, "Save the space").click()
    expect(get_field(page, "Name")).to_be_focused()  # Focus moves to the invalid hyperparameter.
    get_field(page, "From").fill("1e-5")
    get_button(page, "Add a constraint").click()
    page.get_by_role("group", name="Constraint 1").get_by_role("button", name="Add a condition").click()
    page.get_by_label("Name", exact=True).nth(1).fill("shape")

    get_button(page, "YAML").click()
    textarea = get_field(page, "The space as text")
    expect(textarea).to_be_visible()
    textarea.fill(textarea.input_value().replace("high: 1000.0", "high: 500"))
    get_button(page, "Visual").click()
    expect(get_parameter_row(page, "2")).to_contain_text("1e-05 to 500 · log scale")
    get_button(page, "Save the space").click()
    expect(page.get_by_role("link", name="Kernels")).to_be_visible()

    study = server.post(
        "/studies", {"space": {"x": {"type": "int", "low": 0, "high": 9}}, "direction": "minimize"}
    )
    page.goto(f"{study['url']}space/")
    page.get_by_text("Saved spaces", exact=True).click()
    page.get_by_role("button", name="Kernels").click()
    get_parameter_row(page, "2").click()
    get_field(page, "To").fill("600")
    get_button(page, "Save as version 2").click()  # Before the server has validated the edit.
    expect(page.get_by_text("Saved as version 2")).to_be_visible()
    assert_accessible(page)
    stored_study = server.get(f"/studies/{study['id']}")
    assert json.dumps(stored_study["space"]) == json.dumps(
        {
            "shape": {"type": "ordinal", "choices": ["rbf", 1.0, "1", "<b>", None]},
            "2": {"type": "float", "low": 1e-5, "high": 600, "log": True, "when": {"shape": ["rbf"]}},
        }
    )
    assert stored_study["constraints"] == [{"forbid": {"shape": ["rbf"]}}]


def test_table_study_can_be_narrowed_extended_and_deleted_while_running(page, server):
    dataset = server.post("/datasets", files={"file": ("customers.csv", to_csv_bytes(make_customers()))})
    page.goto(f"{server.url}/datasets/{dataset['id']}/")
    page.locator("summary", has_text="method, early discarding").click()
    for method in ("tpe", "random", "gp"):  # Faster than the plan updates.
        get_field(page, "Method").select_option(method)
    expect(get_field(page, "Surrogate")).to_be_visible()
    page.locator("summary", has_text="Search space").click()
    get_parameter_row(page, "model").click()
    space_field = page.locator("textarea[name=space]")
    default_space = json.loads(space_field.input_value())

    get_button(page, "Remove svm").click()
    expect(page.get_by_text("Removed svm and 2 dependent hyperparameters")).to_be_visible()
    wait_until(lambda: "svm" not in space_field.input_value())
    get_button(page, "Add svm").click()
    wait_until(lambda: "svm" in space_field.input_value())
    assert json.loads(space_field.input_value()).keys() == default_space.keys()
    get_button(page, "Use the default").click()
    expect(get_button(page, "Undo")).to_be_disabled()
    get_parameter_row(page, "model").click()
    for model in set(default_space["model"]["choices"]) - {"linear", "neighbors"}:
        get_button(page, f"Remove {model}").click()
    page.get_by_label("Trials").fill("2")
    get_button(page, "Start").click()
    page.wait_for_url("**/studies/*/")
    url, path = page.url, f"/studies/{page.url.split('/')[-2]}"
    study = server.wait_until_finished(path.split("/")[-1])
    assert study["search"]["method"] == "gp"
    assert {name.partition(".")[0] for name in study["space"] if "." in name} == {"linear", "neighbors"}

    page.goto(f"{url}queue/?from=1")
    get_field(page, "model").select_option("neighbors")
    get_field(page, "neighbors.neighbors").fill("7")
    assert_accessible(page)
    get_button(page, "Queue the trial").click()
    page.get_by_text("Exclude…").click()  # Polling adds this button once the trial has a result.
    get_field(page, "Reason for excluding this result").fill("A leak")
    assert_accessible(page)
    get_button(page, "Exclude the result").click()
    expect(get_button(page, "Restore the result")).to_be_visible()
    assert server.get(f"{path}/trials/2")["params"]["neighbors.neighbors"] == 7

    page.get_by_role("link", name="Settings").click()
    get_field(page, "Total trials").fill("500")
    assert_accessible(page)
    get_button(page, "Save and continue").click()
    wait_until(lambda: server.get(path)["counts"]["running"])
    page.goto(f"{url}delete/")
    get_button(page, "Delete permanently").click()
    expect(page.get_by_text("Deleted churn in customers.csv")).to_be_visible()
    assert server.api.get(path).status_code == 404
    next_study_id = server.post("/studies", {"workflow": "quadratic", "trials": 1})["id"]
    assert server.wait_until_finished(next_study_id)["counts"]["complete"] == 1


def test_queue_form_keeps_input_typed_during_update(page, server):
    study = server.post("/studies", {"space": CONDITIONAL_SPACE, "direction": "minimize"})
    page.goto(f"{study['url']}queue/")
    get_field(page, "model").select_option("svm")
    expect(get_field(page, "C")).to_be_visible()

    held_routes = []
    page.route("**/queue/", lambda route: held_routes.append(route))
    get_field(page, "model").select_option("mlp")
    get_field(page, "dropout").fill("0.125")
    wait_until(lambda: page.title() and held_routes)  # Route handlers run only during Playwright calls.
    for route in held_routes:
        route.continue_()
    page.unroute("**/queue/")
    expect(get_field(page, "layers")).to_be_visible()
    expect(get_field(page, "dropout")).to_have_value("0.125")


def test_leaving_page_prompts_only_with_unsaved_edit(page, server):
    dialog_types = []
    page.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.dismiss()))
    page.goto(f"{server.url}/studies/new/code/")
    get_parameter_row(page, "layers").click()
    page.reload()
    get_parameter_row(page, "layers").click()
    get_field(page, "To").fill("9")

    def dismiss_leave_dialog():
        with page.expect_event("dialog"):
            page.get_by_role("link", name="Datasets").click(no_wait_after=True)

    dismiss_leave_dialog()
    get_button(page, "Start").click()
    expect(page.get_by_text("Choose whether a lower or a higher")).to_be_visible()
    expect(get_parameter_row(page, "layers")).to_contain_text("1 to 9")
    dismiss_leave_dialog()
    get_field(page, "Goal").select_option("minimize")
    get_button(page, "Start").click()
    page.locator("#connect").wait_for()
    assert dialog_types == ["beforeunload"] * 2
