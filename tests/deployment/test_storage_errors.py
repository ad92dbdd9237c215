"""Commands on an S3 bucket that denies access."""

import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.server import COMMAND, TIMEOUT_SECONDS
from tests.support.tables import make_customers, to_csv_bytes

TUNE_ARGUMENTS = "tune customers.csv --target churn --workflow linear --trials 1 --workers 1 --output tuned"


class AccessDeniedHandler(BaseHTTPRequestHandler):
    def deny_access(self):
        body = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(403)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = deny_access

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def run_on_denied_bucket(tmp_path_factory):
    """A function that runs a command against the bucket, and a directory with a study, export and backup."""
    directory = tmp_path_factory.mktemp("denied")
    (directory / "customers.csv").write_bytes(to_csv_bytes(make_customers()))
    environment = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    environment["HPO_WEB_DATA_DIR"] = str(directory / "data")

    def run_command(arguments):
        return subprocess.run(
            [*COMMAND, *arguments.split()],
            cwd=directory,
            env=environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )

    for arguments in (TUNE_ARGUMENTS, "backup stored.zip", "export 1 --output study.zip"):
        run_command(arguments).check_returncode()
    with ThreadingHTTPServer(("127.0.0.1", 0), AccessDeniedHandler) as mock:
        threading.Thread(target=mock.serve_forever).start()
        environment |= {
            "HPO_WEB_S3_BUCKET": "private-bucket",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{mock.server_port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        yield run_command, directory
        mock.shutdown()


@pytest.mark.parametrize(
    "arguments",
    [
        "backup denied.zip",
        "restore stored.zip --data-dir empty",
        "export 1 --output denied.joblib",
        "export 1 --output denied.zip",
        "import study.zip",
        TUNE_ARGUMENTS,
    ],
)
def test_error_names_bucket_without_traceback(run_on_denied_bucket, arguments):
    run_command, directory = run_on_denied_bucket
    result = run_command(arguments)
    assert result.returncode == 1
    assert "the S3 bucket private-bucket failed" in result.stderr
    assert "Traceback" not in result.stderr
    assert list(directory.glob("denied.*")) == []
