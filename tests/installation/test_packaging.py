"""Tests that the built wheel works outside the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
from django.urls import reverse

from tests.support.server import Server

CHECKOUT = Path(__file__).parents[2]


def test_wheel_serves_its_own_pages_and_assets(tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=CHECKOUT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packages = {name.split("/")[0] for name in wheel.namelist() if "dist-info" not in name}
        assert packages == {"hpo_web", "optimizer"}
        wheel.extractall(tmp_path / "site")
    (tmp_path / "site/hpo_web/static/css/base.css").write_text("/* from the wheel */")
    monkeypatch.chdir(tmp_path)
    wheel_server = Server(tmp_path / "data", PYTHONPATH=str(tmp_path / "site"), HPO_WEB_WORKFLOWS="")
    with (
        wheel_server as server,
        httpx.Client(base_url=server.url, follow_redirects=True, trust_env=False) as browser,
    ):
        assert "New study" in browser.get(server.link).text
        assert browser.get("/static/css/base.css").text == "/* from the wheel */"
        assert "plotly.js" in browser.get(reverse("plotly")).text[:200]
