"""A new installation for a feature benchmark. Each interface starts when a step first needs it."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from playwright.sync_api import Page, sync_playwright

from benchmarks.features.measurement import Cost, measure_cost
from hpo_web import client
from tests.support.server import Server

IS_LOADED_SCRIPT = """!document.querySelector(".busy") &&
    [...document.querySelectorAll(".plot")].slice(0, 1).every(plot => plot.querySelector(".main-svg"))"""


class Environment(ExitStack):
    """The interfaces of one installation, with input sizes multiplied by `scale`. Steps add to `costs`."""

    def __init__(self, scale: float, seed: int, costs: dict[tuple[str, str], list[Cost]]) -> None:
        super().__init__()
        self.seed, self._scale, self._costs = seed, scale, costs
        self.directory = Path(self.enter_context(TemporaryDirectory()))

    def scale_size(self, usual_size: int) -> int:
        """Return `usual_size` multiplied by this environment's scale."""
        return round(usual_size * self._scale)

    @contextmanager
    def measure_step(self, feature: str, interface: str) -> Iterator[None]:
        """Record the cost of the block, under `feature` and `interface`."""
        with measure_cost() as cost:
            yield
        self._costs[feature, interface].append(cost)

    @cached_property
    def installation(self) -> Server:
        """The installation, which runs commands without starting its server."""
        return Server(self.directory / "data", HPO_WEB_SLOTS="1")

    @cached_property
    def server(self) -> Server:
        """The running server."""
        server = self.enter_context(self.installation)
        server.api.timeout = httpx.Timeout(300)
        server.api.get(server.link)  # sets the session cookie that pages need
        return server

    @cached_property
    def client(self) -> client.Server:
        """A Python client of the server."""
        return client.connect(self.server.url, self.server.token)

    @cached_property
    def page(self) -> Page:
        """A signed-in browser page."""
        playwright = self.enter_context(sync_playwright())
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(self.server.link)
        return page

    def open_page(self, path: str) -> None:
        """Open `path`, and wait until the first plot is drawn and no analysis is pending."""
        self.page.goto(self.server.url + path)
        self.wait_until_true(IS_LOADED_SCRIPT)

    def wait_until_true(self, condition: str) -> None:
        """Wait until the JavaScript expression `condition` is true on the page."""
        while not self.page.evaluate(condition):
            self.page.wait_for_timeout(30)

    def fetch_content(self, path: str) -> bytes:
        """Return the content of a page, download or analysis, retrying while the response is 202."""
        while (response := self.server.api.get(self.server.url + path)).status_code == 202:
            time.sleep(0.05)
        return response.raise_for_status().content

    def measure_command(self, feature: str, *arguments: Any) -> None:
        """Run `hpo-web` with `arguments`, and record its cost under `feature`."""
        installation = self.installation
        with self.measure_step(feature, "command"):
            try:
                installation.run(*map(str, arguments))
            except subprocess.CalledProcessError as error:
                raise RuntimeError(error.stderr) from None
