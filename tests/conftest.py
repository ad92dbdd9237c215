"""Fixtures that all tests share: users, clients, a real server and a browser."""

import random
import secrets

import pytest
from click.testing import CliRunner
from django.db import connections
from django.test import Client
from hypothesis.internal.conjecture import providers

from hpo_web.cli import main
from tests.support.ci import forbid_import_skips_in_ci
from tests.support.server import TIMEOUT_SECONDS, Server, require_program

pytest_plugins = [
    f"tests.fixtures.{name}" for name in ("client", "dashboard", "editing", "external_studies", "templates")
]


def pytest_configure():
    forbid_import_skips_in_ci()


@pytest.fixture(autouse=True)
def _seed_random_sources(monkeypatch):
    monkeypatch.setattr(secrets, "randbits", random.Random(0).getrandbits)
    # Even when derandomized, Hypothesis draws constants from the project modules that are already imported.
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)


@pytest.fixture(autouse=True)
def _wait_for_analyses(request):
    """Wait for background analyses, and close their thread's database connection."""
    if not request.node.get_closest_marker("database"):
        yield
        return
    from hpo_web.analyses import scheduler

    request.getfixturevalue("db")  # Makes the database's teardown run after this fixture's.
    yield
    scheduler._executor.submit(connections.close_all).result()


@pytest.fixture
def owner(db):
    """The local owner's account."""
    from hpo_web.accounts.models import User

    return User.get_local_owner()


@pytest.fixture
def owner_client(owner):
    """Django's test client, signed in as the local owner."""
    client = Client()
    client.force_login(owner)
    return client


@pytest.fixture
def api(owner):
    """Django's test client, with the owner's token."""
    from hpo_web.accounts.models import ApiToken

    return Client(headers={"Authorization": f"Bearer {ApiToken.issue(owner, name='test')}"})


@pytest.fixture(scope="session")
def _shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running_server:
        yield running_server


@pytest.fixture(scope="module")
def server(_shared_server):
    """A real server and worker, emptied after each module so that no study warm-starts from another's."""
    yield _shared_server
    _shared_server.clear()


@pytest.fixture
def run_command(server):
    """A function that runs `hpo-web` in this process against `server`, and checks its exit `code`."""

    def invoke(*arguments, code=0):
        variables = {"HPO_WEB_URL": server.url, "HPO_WEB_TOKEN": server.token}
        result = CliRunner().invoke(main, list(map(str, arguments)), env=variables, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
    chromium = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser, server):
    """A signed-in page on the study list. Any error in its console fails the test."""
    context = browser.new_context()
    context.set_default_timeout(1000 * TIMEOUT_SECONDS)
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
    page.goto(server.link)
    yield page
    context.close()
    assert errors == []


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"db", "transactional_db"} & set(item.fixturenames) or item.get_closest_marker("django_db"):
            item.add_marker("database")
