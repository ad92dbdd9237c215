"""Tests of the progress indicators for slow operations, in the terminal and in the browser."""

import io
import sys

from playwright.sync_api import expect

from hpo_web.cli import spinner
from tests.support.results import CONDITIONAL_SPACE, make_conditional_results
from tests.support.server import wait_until


def test_spinner_is_shown_and_cleared_only_on_terminal(monkeypatch):
    monkeypatch.setattr(spinner, "INITIAL_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    with spinner.show_spinner("Exporting"):
        pass
    assert stream.getvalue() == ""

    stream.isatty = lambda: True
    with spinner.show_spinner("Exporting"):
        wait_until(lambda: "Exporting... " in stream.getvalue())
    *_, line, blank_line, trailing_text = stream.getvalue().split("\r")
    assert (blank_line, trailing_text) == (" " * len(line), "")


def test_page_shows_loading_indicator_until_download_starts(page, server):
    study_id = server.post("/studies", {"space": CONDITIONAL_SPACE, "direction": "minimize"})["id"]
    server.post(f"/studies/{study_id}/trials", make_conditional_results(1))
    page.goto(f"{server.url}/studies/{study_id}/settings/")
    indicator = page.locator("#loading")
    expect(indicator).to_be_hidden()

    # The first click shows the indicator, but its download is prevented. The second click downloads.
    page.evaluate("addEventListener('click', (event) => event.preventDefault(), { once: true })")
    link = page.get_by_role("link", name="Download best configuration")
    link.click()
    expect(indicator).to_be_visible()
    with page.expect_download():
        link.click()
    expect(indicator).to_be_hidden()
