"""Celery's connection settings for the Redis broker in HPO_WEB_BROKER_URL, with TLS and Sentinel."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from optimizer.errors import InputError

BROKER_URL_VARIABLE = "HPO_WEB_BROKER_URL"
# A Redis that stops responding must not block a request or the lease reaper.
SOCKET_TIMEOUTS = {"socket_timeout": 3, "socket_connect_timeout": 3}
TLS_FILE_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
CERTIFICATE_REQUIREMENTS = ("required", "optional", "none")


@dataclass(frozen=True)
class BrokerSettings:
    """The values of Celery's `broker_url`, `broker_use_ssl` and `broker_transport_options`."""

    url: str
    tls_options: dict[str, Any] | None
    transport_options: dict[str, Any]


def parse_broker_url(broker_url: str) -> BrokerSettings:
    """Move the TLS and Sentinel options out of a broker URL, into the settings where Celery reads them.

    Args:
        broker_url: One URL, or several separated by semicolons. An option on any of them applies to all.

    Returns:
        Settings that verify the certificate and host name of a TLS server, unless the URL turns that off.

    Raises:
        InputError: If an option is missing or invalid. The message contains no password.
    """
    urls, options = [], dict[str, str]()
    for part in broker_url.strip().rstrip(";").split(";"):
        url, _, query = part.strip().partition("?")
        urls.append(url)
        options |= parse_qsl(query)
    # kombu replaces `broker_use_ssl` with any ssl_ options that it finds in the URL, so none may stay there.
    url_tls_options = {name: options.pop(name) for name in list(options) if name.startswith("ssl_")}
    uses_tls = url_tls_options or any(url.lower().startswith("rediss://") for url in urls)
    tls_options = _build_tls_options(url_tls_options) if uses_tls else None
    transport_options: dict[str, Any] = SOCKET_TIMEOUTS | {"max_retries": 0}
    if urls[0].startswith("sentinel://"):
        transport_options |= _pop_sentinel_options(options, tls_options)
        urls = _share_master_credentials(urls)
    query = f"?{urlencode(options)}" if options else ""
    return BrokerSettings(";".join(url + query for url in urls), tls_options, transport_options)


def _build_tls_options(url_options: dict[str, str]) -> dict[str, Any]:
    for name in TLS_FILE_OPTIONS:
        if name in url_options and not Path(url_options[name]).is_file():
            raise InputError(
                BROKER_URL_VARIABLE,
                f"{BROKER_URL_VARIABLE} has {name}={url_options[name]}, which is not a file.",
            )
    requirement = url_options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if requirement not in CERTIFICATE_REQUIREMENTS:
        raise InputError(
            BROKER_URL_VARIABLE,
            f"{BROKER_URL_VARIABLE} has ssl_cert_reqs={url_options['ssl_cert_reqs']}. "
            f"It must be one of {', '.join(CERTIFICATE_REQUIREMENTS)}.",
        )
    check_hostname = requirement != "none" and url_options.get("ssl_check_hostname", "").lower() != "false"
    return url_options | {"ssl_cert_reqs": requirement, "ssl_check_hostname": check_hostname}


def _pop_sentinel_options(options: dict[str, str], tls_options: dict[str, Any] | None) -> dict[str, Any]:
    if "master_name" not in options:
        raise InputError(
            BROKER_URL_VARIABLE,
            f"{BROKER_URL_VARIABLE} must name the master that the sentinels monitor, as in "
            "sentinel://host:26379/0?master_name=mymaster",
        )
    credentials = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    sentinel_tls_options = {"ssl": True, **tls_options} if tls_options else {}
    return {
        "master_name": options.pop("master_name"),
        "sentinel_kwargs": SOCKET_TIMEOUTS | credentials | sentinel_tls_options,
    }


def _share_master_credentials(urls: list[str]) -> list[str]:
    """Repeat the master's credentials and database in every URL: kombu takes another on each reconnection."""
    url_parts = [urlsplit(url) for url in urls]
    credentials = next(
        (parts.netloc.rpartition("@")[0] + "@" for parts in url_parts if "@" in parts.netloc), ""
    )
    database = next((parts.path for parts in url_parts if parts.path.strip("/")), "")
    return [f"sentinel://{credentials}{parts.netloc.rpartition('@')[2]}{database}" for parts in url_parts]
