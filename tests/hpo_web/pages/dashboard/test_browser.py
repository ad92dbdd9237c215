"""The dashboard in Chromium, against a real server. The `page` fixture fails on any console error."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible
from tests.support.results import CONDITIONAL_SPACE, make_conditional_results
from tests.support.server import wait_until
from tests.support.tables import make_customers, to_csv_bytes

IS_PAGE_READY = """!document.querySelector(".busy, .updating")
    && [...document.querySelectorAll(".plot > div")].every(plot => plot.querySelector(".reset-zoom"))"""
RECORD_NOTIFICATIONS = """window.Notification = class extends Notification {
    constructor(title) { super(title); window.notified = title; }
}"""
TABS = ["", "trials/", "explore/", "overfitting/"]


def create_study_path(server, results, **fields):
    study_id = server.post(
        "/studies", {"name": "Study", "space": CONDITIONAL_SPACE, "direction": "minimize"} | fields
    )["id"]
    if results:
        server.post(f"/studies/{study_id}/trials", results)
    return f"/studies/{study_id}/"


def open_page(page, url):
    page.goto(url)
    wait_until(lambda: page.evaluate(IS_PAGE_READY))


def check_accessibility(page, url):
    open_page(page, url)
    assert_accessible(page)


@pytest.mark.parametrize(
    ("results", "scheme", "width"),
    [
        pytest.param([], "light", 1280, id="empty"),
        pytest.param(make_conditional_results(1), "dark", 1280, id="one trial"),
        pytest.param(
            [result | {"error": "Out of memory"} for result in make_conditional_results(3)],
            "light",
            375,
            id="all failed",
        ),
        pytest.param(make_conditional_results(24), "dark", 375, id="conditional"),
    ],
)
def test_study_tabs_are_accessible(page, server, results, scheme, width):
    study_path = create_study_path(server, results)
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for path in TABS + ["trials/0/"] * bool(results):
        check_accessibility(page, server.url + study_path + path)


def test_list_comparison_and_model_pages_are_accessible(page, server):
    upload = ("customers.csv", to_csv_bytes(make_customers()))
    dataset_id = server.post("/datasets", files={"file": upload})["id"]
    study_id = server.post(
        "/studies", {"dataset": dataset_id, "target": "churn", "workflow": "linear", "trials": 3}
    )["id"]
    server.wait_until_finished(study_id)
    for path in (
        "",
        f"studies/compare/?study={study_id}",
        f"studies/{study_id}/model/",
        f"studies/{study_id}/trials/compare/?trial=0&trial=1",
    ):
        check_accessibility(page, f"{server.url}/{path}")


def test_polling_preserves_zoom_scroll_and_focus_and_recovers_from_disconnect(page, server):
    study_path = create_study_path(server, make_conditional_results(6), trials=8)
    page.context.grant_permissions(["notifications"])
    page.add_init_script(RECORD_NOTIFICATIONS)
    open_page(page, server.url + study_path)
    page.get_by_label("Notify me when it ends").check()
    plot = page.locator("#convergence")
    plot.scroll_into_view_if_needed()
    box = plot.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 50, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 150, steps=3)
    page.mouse.up()
    expect(page.get_by_role("button", name="Reset zoom")).to_be_visible()
    page.get_by_role("link", name="Wall time").focus()
    read_view_state = (
        "[convergence.layout.xaxis.range, convergence.layout.yaxis.range, document.activeElement.text]"
    )
    initial_view_state, top = page.evaluate(read_view_state), plot.bounding_box()["y"]

    page.evaluate("window.realFetch = fetch; window.fetch = () => Promise.reject(new TypeError()); null")
    expect(page.get_by_text("The connection to the server is lost")).to_be_visible()
    server.post(
        f"{study_path}trials", [result | {"value": -9} for result in make_conditional_results(1, seed=1)]
    )
    page.evaluate("window.fetch = realFetch; null")
    wait_until(lambda: page.evaluate("convergence.data.at(-1).y[0] === -9"))
    expect(page.locator("#connection")).to_be_hidden()
    expect(page).to_have_title(re.compile("^87% · Study"))
    wait_until(lambda: page.evaluate(IS_PAGE_READY))
    assert page.evaluate(read_view_state) == initial_view_state
    assert plot.bounding_box()["y"] == pytest.approx(top, abs=30)

    page.get_by_role("button", name="Reset zoom").click()
    wait_until(lambda: page.evaluate("convergence.layout.yaxis.range[0] < -9"))
    page.get_by_role("button", name="Switch between light and dark").click()
    wait_until(lambda: page.evaluate("convergence.layout.paper_bgcolor") == "rgb(23, 26, 35)")
    server.post(f"{study_path}trials", make_conditional_results(1, seed=2))
    assert wait_until(lambda: page.evaluate("window.notified")) == "Study: finished"


def test_hidden_tab_polls_slowly_and_polls_immediately_when_shown(page, server):
    open_page(page, f"{server.url}{create_study_path(server, [])}trials/")
    page.evaluate("""() => {
        Object.defineProperty(document, "hidden", { value: true, configurable: true });
        window.setTimeout = (_, delay) => (window.pollDelay = delay);
    }""")
    assert wait_until(lambda: page.evaluate("window.pollDelay")) >= 10_000
    with page.expect_response(lambda response: response.status == 304):
        page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")


def test_brushing_filters_table_and_selection_survives_updates(page, server):
    results = make_conditional_results(12)
    study_path = create_study_path(server, results)
    open_page(page, f"{server.url}{study_path}trials/")
    mlp_numbers = [number for number, result in enumerate(results) if result["params"]["model"] == "mlp"]
    page.get_by_label(f"Compare trial {mlp_numbers[0]}", exact=True).check()
    page.locator("#parallel").scroll_into_view_if_needed()
    label = page.locator("#parallel .textpoint", has_text="mlp").bounding_box()
    page.mouse.move(label["x"] + 15, label["y"] + 60)
    page.mouse.down()
    page.mouse.move(label["x"] - 15, label["y"] - 5, steps=3)
    page.mouse.up()
    expect(page.get_by_role("heading", name=f"{len(mlp_numbers)} of 12 trials")).to_be_visible()
    server.post(f"{study_path}trials", [results[mlp_numbers[0]]])
    page.get_by_label("Compare trial 12").check()
    page.get_by_role("button", name="Compare selected").click()
    expect(page.get_by_role("columnheader")).to_have_text([f"Trial {mlp_numbers[0]}", "Trial 12"])


def test_user_text_is_escaped_in_pages_plots_and_offline_report(page, server, tmp_path):
    name, choice = "<b>%{x}$a$</script>", "<i>&amp;"
    space = {
        name: {"type": "float", "low": 0, "high": 1},
        "c": {"type": "categorical", "choices": [choice, "d"]},
    }
    results = [
        {
            "params": {name: step / 20, "c": [choice, "d"][step % 2]},
            "value": [step + step % 2, (step - 20) ** 2],
        }
        for step in range(20)
    ]
    study_path = create_study_path(
        server, results, name=name, space=space, metric=name, direction=["minimize"] * 2
    )
    open_page(page, f"{server.url}{study_path}explore/")
    expect(page.locator("#slice .xtitle")).to_have_text(name)
    expect(page.locator("#contour .ytick").first).to_have_text(choice)
    page.locator("#pareto").scroll_into_view_if_needed()
    point = page.locator("#pareto .scatterlayer .trace:nth-last-child(2) .point").first.bounding_box()
    page.mouse.click(point["x"] + 4, point["y"] + 4, delay=100)
    expect(page.get_by_role("heading", name="Selected: trial 19")).to_be_visible()

    page.get_by_text("More", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Report as one HTML file").click()
    download.value.save_as(report := tmp_path / "report.html")
    page.goto("about:blank")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    check_accessibility(page, report.as_uri())
    assert requests == [report.as_uri()]
    expect(page.locator("h1")).to_contain_text(name)
    expect(page.locator("#convergence .ytitle")).to_have_text(name)
    expect(page.locator("#importance .ytick").first).to_have_text(name)
    assert page.locator("main a[href], main form").count() == 0
