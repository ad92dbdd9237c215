"""Tests the ports, health checks and secrets in docker-compose.yml."""

from tests.support.team import load_compose_services


def test_compose_file_publishes_only_web_port_and_has_no_default_secret():
    secret_names = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "HPO_WEB_SECRET_KEY")
    services = load_compose_services({name: f"value-of-{name}" for name in secret_names})
    assert {name: service["ports"] for name, service in services.items() if "ports" in service} == {
        "web": ["127.0.0.1:8000:8000"]
    }
    assert all("healthcheck" in service for name, service in services.items() if name != "migrate")
    assert all(f"value-of-{name}" in str(services["web"]["environment"]) for name in secret_names)
