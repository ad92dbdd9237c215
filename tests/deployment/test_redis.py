"""Redis brokers with TLS, passwords and Sentinel."""

import os
import subprocess

import pytest
import redis

from hpo_web.core.broker_settings import parse_broker_url
from optimizer import InputError
from tests.support.redis_servers import CertificateAuthority, RedisServers
from tests.support.server import COMMAND, TIMEOUT_SECONDS, Server, find_free_port, wait_until

MASTER_PASSWORD, SENTINEL_PASSWORD = "master-secret", "sentinel-secret"


@pytest.fixture
def servers(tmp_path_factory):
    with RedisServers(tmp_path_factory.mktemp("redis")) as redis_servers:
        yield redis_servers


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def certificate(authority):
    return authority.issue_certificate("loopback", "IP:127.0.0.1")


@pytest.fixture(scope="module")
def get_startup_error(tmp_path_factory):
    """A function that starts a service with an unusable broker URL, and returns its error message."""
    environment = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    environment["HPO_WEB_DATA_DIR"] = str(tmp_path_factory.mktemp("data"))

    def run_service(broker_url, *arguments):
        result = subprocess.run(
            [*COMMAND, *(arguments or ["worker"])],
            env=environment | {"HPO_WEB_BROKER_URL": broker_url},
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        assert result.returncode == 1
        assert "Traceback" not in result.stderr
        assert "secret" not in result.stderr
        return result.stderr

    return run_service


def run_study(server):
    study_id = server.post("/studies", {"workflow": "quadratic", "method": "random", "trials": 4})["id"]
    assert server.wait_until_finished(study_id)["counts"]["complete"] == 4


def count_published_messages(port, **options):
    with redis.Redis("127.0.0.1", port, **options) as client:
        return client.info("commandstats").get("cmdstat_lpush", {}).get("calls", 0)


def test_study_runs_over_tls_with_private_ca(tmp_path, servers, authority, certificate):
    port = servers.start(tls=certificate)
    url = f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={authority.certificate}"
    with Server(tmp_path, HPO_WEB_BROKER_URL=url) as server:
        run_study(server)
    assert count_published_messages(port, ssl=True, ssl_ca_certs=str(authority.certificate)) > 0


@pytest.mark.parametrize("command", ["worker", "web", "serve"])
def test_untrusted_certificate_stops_service(servers, certificate, get_startup_error, command):
    url = f"rediss://:{MASTER_PASSWORD}@127.0.0.1:{servers.start(tls=certificate)}/0"
    options = [] if command == "worker" else ["--port", str(find_free_port())]
    message = get_startup_error(url, command, *options)
    assert "unable to get local issuer certificate" in message
    assert "ssl_ca_certs=" in message


def test_hostname_mismatch_stops_worker(servers, authority, get_startup_error):
    port = servers.start(tls=authority.issue_certificate("other", "DNS:other.invalid"))
    message = get_startup_error(f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={authority.certificate}")
    assert "certificate is not valid for '127.0.0.1'" in message


@pytest.mark.parametrize("option", ["ssl_cert_reqs=none", "ssl_cert_reqs=CERT_NONE"])
def test_certificate_verification_can_be_disabled(servers, certificate, option):
    port = servers.start(tls=certificate)
    tls_options = parse_broker_url(f"rediss://127.0.0.1:{port}/0?{option}").tls_options
    with redis.Redis("127.0.0.1", port, ssl=True, **tls_options) as client:
        assert client.ping()


def test_wrong_password_stops_worker(servers, get_startup_error):
    port = servers.start(f"requirepass {MASTER_PASSWORD}")
    assert "Check the password" in get_startup_error(f"redis://:wrong-secret@127.0.0.1:{port}/0")


def test_server_starts_while_broker_is_unavailable(tmp_path):
    with Server(tmp_path, HPO_WEB_BROKER_URL=f"redis+socket://{tmp_path}/missing.sock") as server:
        assert server.is_responding()


def start_sentinel(servers, master_port, *directives, **options):
    return servers.start(
        f"requirepass {SENTINEL_PASSWORD}",
        f"sentinel monitor tuning 127.0.0.1 {master_port} 1",
        f"sentinel auth-pass tuning {MASTER_PASSWORD}",
        "sentinel down-after-milliseconds tuning 2000",
        "sentinel failover-timeout tuning 5000",
        *directives,
        sentinel=True,
        **options,
    )


def test_studies_run_before_and_after_sentinel_failover(tmp_path, servers):
    passwords = [f"requirepass {MASTER_PASSWORD}", f"masterauth {MASTER_PASSWORD}"]
    master_port = servers.start(*passwords)
    replica_port = servers.start(*passwords, f"replicaof 127.0.0.1 {master_port}")
    with redis.Redis("127.0.0.1", replica_port, password=MASTER_PASSWORD) as replica:
        wait_until(lambda: replica.info("replication")["master_link_status"] == "up")
    sentinel_port = start_sentinel(servers, master_port)
    # This sentinel monitors no master, so each connection must fall back to the other one.
    idle_sentinel_port = servers.start(f"requirepass {SENTINEL_PASSWORD}", sentinel=True)
    url = (
        f"sentinel://:{MASTER_PASSWORD}@127.0.0.1:{idle_sentinel_port};sentinel://127.0.0.1:{sentinel_port}/1"
        f"?master_name=tuning&sentinel_password={SENTINEL_PASSWORD}"
    )
    with Server(tmp_path, HPO_WEB_BROKER_URL=url) as server:
        run_study(server)
        worker_pid = server.get_service_process("worker").pid
        servers.kill(master_port)
        replicated_count = count_published_messages(replica_port, password=MASTER_PASSWORD)

        def run_study_through_replica():
            """A slot that is still polling for work needs no wake-up, so one study may publish none."""
            run_study(server)
            return count_published_messages(replica_port, password=MASTER_PASSWORD) > replicated_count

        wait_until(run_study_through_replica)
        assert server.get_service_process("worker").pid == worker_pid


def test_sentinel_verifies_tls_certificates(tmp_path, servers, authority, certificate, get_startup_error):
    master_port = servers.start(f"requirepass {MASTER_PASSWORD}", tls=certificate)
    tls_directives = ["tls-replication yes", f"tls-ca-cert-file {authority.certificate}"]
    port = start_sentinel(servers, master_port, *tls_directives, tls=certificate)
    url = f"sentinel://:{MASTER_PASSWORD}@127.0.0.1:{port}?master_name=tuning"
    ca_option, password = f"ssl_ca_certs={authority.certificate}", f"sentinel_password={SENTINEL_PASSWORD}"
    assert "CERTIFICATE_VERIFY_FAILED" in get_startup_error(f"{url}&ssl_cert_reqs=required&{password}")
    assert "sentinel_password" in get_startup_error(f"{url}&{ca_option}")
    with Server(tmp_path, HPO_WEB_BROKER_URL=f"{url}&{ca_option}&{password}") as server:
        run_study(server)


def test_invalid_url_is_reported_without_traceback(get_startup_error):
    assert "master_name=" in get_startup_error(f"sentinel://:{MASTER_PASSWORD}@broker.invalid", "migrate")


@pytest.mark.parametrize(
    ("query", "expected"),
    [("ssl_ca_certs=/missing.pem", "/missing.pem, which is not a file"), ("ssl_cert_reqs=yes", "required")],
)
def test_error_names_invalid_tls_option(query, expected):
    with pytest.raises(InputError, match=expected):
        parse_broker_url(f"rediss://broker.invalid/0?{query}")


@pytest.mark.parametrize(
    "url", ["redis://:p%40ss@broker.invalid:6379/0", "redis+socket:///run/redis.sock?virtual_host=2"]
)
def test_plain_urls_are_passed_to_celery_unchanged(url):
    settings = parse_broker_url(url)
    assert (settings.url, settings.tls_options) == (url, None)
