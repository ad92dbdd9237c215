"""A start-up check that Redis accepts the broker settings, which Celery would retry indefinitely."""

import os

import click

from hpo_web.core.broker_settings import BROKER_URL_VARIABLE

CERTIFICATE_ADVICE = (
    "The certificate must be valid for the host name in the URL. "
    "To trust a private certificate authority, add the option ssl_ca_certs=/path/to/ca.pem to the URL."
)
PASSWORD_ADVICE = (
    "Check the password, and percent-encode special characters in it. "
    "A sentinel's own password is the option sentinel_password."
)
# Matched in the text, because a sentinel's error arrives only as part of a MasterNotFoundError's message.
ADVICE_BY_ERROR_TEXT = {
    "CERTIFICATE_VERIFY_FAILED": CERTIFICATE_ADVICE,
    "AuthenticationError": PASSWORD_ADVICE,
}


def check_broker() -> None:
    """Connect to Redis once. An unreachable server is not an error, because services wait for it.

    Raises:
        click.ClickException: The server's certificate is not trusted, or the server rejects the password.
    """
    if not os.environ.get(BROKER_URL_VARIABLE):
        return
    from kombu.exceptions import OperationalError

    from hpo_web.celery import app

    with app.connection_for_write() as connection:
        try:
            connection.ensure_connection(max_retries=0)
        except OperationalError as error:
            description = f"{type(error.__cause__).__name__}: {error}"
            for error_text, advice in ADVICE_BY_ERROR_TEXT.items():
                if error_text in description:
                    raise click.ClickException(
                        f"The broker in {BROKER_URL_VARIABLE} cannot be used. {description}\n{advice}"
                    ) from None
