"""The agent command that a new study's page offers for copying."""

import shlex
import sys

from playwright.sync_api import expect

from tests.support.server import wait_until


def test_copied_agent_command_runs_study(page, server, run_python, tmp_path):
    script = tmp_path / "train.py"
    script.write_text("import sys; print('value:', sys.argv[sys.argv.index('--layers') + 1])")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{server.url}/studies/new/code/")
    page.get_by_label("Goal").select_option("minimize")
    page.get_by_label("Trials", exact=True).fill("2")
    page.get_by_role("button", name="Start").click()
    page.locator("#connect").wait_for()
    page.wait_for_load_state()
    page.get_by_role("button", name="Copy the agent's command").click()
    arguments = shlex.split(wait_until(lambda: page.evaluate("navigator.clipboard.readText()")))
    substitutions = {"python": sys.executable, "train.py": script}
    run_python("-m", "hpo_web", *(substitutions.get(argument, argument) for argument in arguments[1:]))
    expect(page.get_by_role("link", name="Download best configuration")).to_be_visible()
    expect(page.locator("#connect")).to_have_count(0)  # the results replace the instructions
