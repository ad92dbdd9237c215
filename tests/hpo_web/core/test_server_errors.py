"""Tests the responses and timeouts when the database, the storage or the broker fails."""

import errno
import os
import socket
import subprocess
import sys

import pytest
from django.core.files.base import ContentFile
from django.db import OperationalError
from django.urls import reverse

from hpo_web.compute.process.errors import RemoteError
from hpo_web.core import storage
from hpo_web.datasets import services


@pytest.mark.parametrize(
    ("error", "status", "expected_text"),
    [
        (storage.StorageUnavailable("no route to the bucket"), 503, "file storage is full"),
        (OSError(errno.ENOSPC, "No space left on device"), 503, "file storage is full"),
        (
            RemoteError.from_exception(OSError(errno.ENOSPC, "Error writing bytes")),
            503,
            "file storage is full",
        ),
        (OperationalError("the connection is lost"), 503, "The database is busy"),
        (ValueError("private details"), 500, "An internal error occurred"),
    ],
)
def test_page_and_api_report_cause_of_server_error(
    owner_client, api, monkeypatch, error, status, expected_text
):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(services, "create_dataset", raise_error)
    owner_client.raise_request_exception = api.raise_request_exception = False
    page_response, api_response = (
        client.post(path, {"file": ContentFile(b"a,b\n1,2\n", "table.csv")})
        for client, path in ((owner_client, reverse("new-study")), (api, "/api/v1/datasets"))
    )
    assert (page_response.status_code, api_response.status_code) == (status, status)
    assert expected_text in page_response.text
    assert expected_text in api_response.json()["detail"][0]["message"]


def test_send_wakeups_times_out_on_unresponsive_broker():
    code = (
        "import django; django.setup()\n"
        "from hpo_web.studies.services.wakeups import send_wakeups; send_wakeups('default', 8)"
    )
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_broker:
        environment = os.environ | {
            "DJANGO_SETTINGS_MODULE": "hpo_web.settings",
            "HPO_WEB_BROKER_URL": f"redis://127.0.0.1:{unresponsive_broker.getsockname()[1]}/0",
            "HPO_WEB_LOG_LEVEL": "info",
        }
        command = [sys.executable, "-c", code]
        result = subprocess.run(command, env=environment, capture_output=True, timeout=120)
    assert b"The broker failed" in result.stderr
