"""The Python client, which tunes your own code against an hpo-web server.

Importing it loads only the standard library.

Example:
    study = connect().study("my study", space, direction="minimize", trials=50)
    study.optimize(objective)
"""

from hpo_web.client.errors import ClientError, Finished, Refused, Unreachable
from hpo_web.client.server import Server, connect
from hpo_web.client.study import Study
from hpo_web.client.trial import Trial

__all__ = ["ClientError", "Finished", "Refused", "Server", "Study", "Trial", "Unreachable", "connect"]
