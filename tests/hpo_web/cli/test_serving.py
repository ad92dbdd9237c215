"""Tests of `hpo-web serve` and `hpo-web link`, with real processes."""

import subprocess

import httpx
import psutil

from tests.support.server import COMMAND


def test_sign_in_link_opens_study_list_and_server_binds_only_loopback(server):
    response = httpx.get(server.link, follow_redirects=True, trust_env=False)
    assert (response.url.path, "New study" in response.text) == ("/", True)
    server_pids = {process.pid for process in server.list_descendants()}
    listening_addresses = {
        connection.laddr.ip
        for connection in psutil.net_connections()
        if connection.pid in server_pids and connection.status == "LISTEN"
    }
    assert listening_addresses == {"127.0.0.1"}


def test_port_in_use_is_reported(server):
    result = subprocess.run([*COMMAND, "serve", "--port", str(server.port)], capture_output=True, text=True)
    assert result.returncode == 1
    assert "--port" in result.stderr


def test_link_command_uses_url_of_running_server(server):
    assert server.run("link").stdout.startswith(f"{server.url}/accounts/")


def test_only_health_check_accepts_unknown_host_header(server):
    def get_status(path):
        return httpx.get(server.url + path, headers={"Host": "pod.invalid:8000"}, trust_env=False).status_code

    assert get_status("/healthz") == 200
    other_paths = ["/", "/healthz/", "/healthz/x", "/metrics", "/accounts/sign-in/", "/api/v1/studies/1"]
    assert {path: get_status(path) for path in other_paths} == dict.fromkeys(other_paths, 400)
