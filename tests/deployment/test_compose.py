"""The settings of docker-compose.yml that `.env` controls."""

from tests.support.team import load_compose_services

SECRETS = {"POSTGRES_PASSWORD": "a", "REDIS_PASSWORD": "b", "HPO_WEB_SECRET_KEY": "c"}


def test_env_file_sets_log_level_and_format():
    def get_log_settings(variables):
        services = load_compose_services(SECRETS | variables)
        environments = [service["environment"] for service in services.values() if "build" in service]
        return {(values["HPO_WEB_LOG_LEVEL"], values["HPO_WEB_LOG_FORMAT"]) for values in environments}

    assert get_log_settings({}) == {("INFO", "json")}
    assert get_log_settings({"HPO_WEB_LOG_LEVEL": "ERROR", "HPO_WEB_LOG_FORMAT": "text"}) == {
        ("ERROR", "text")
    }


def test_only_optional_gpu_worker_reserves_gpu():
    services = load_compose_services(SECRETS | {"HPO_WEB_GPU": "1"})
    assert [name for name, service in services.items() if "deploy" in service] == ["gpu-worker"]
    assert services["gpu-worker"]["profiles"] == ["gpu"]
    assert services["gpu-worker"]["deploy"]["resources"]["reservations"]["devices"] == [
        {"driver": "nvidia", "device_ids": ["1"], "capabilities": ["gpu"]}
    ]
