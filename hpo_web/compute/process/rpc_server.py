"""The main program of a worker subprocess: run the tasks that the parent sends, one at a time."""

import faulthandler
import pickle
import signal
import sys
from multiprocessing.connection import Connection

from hpo_web.compute.process import interruption
from hpo_web.compute.process.errors import RemoteError
from hpo_web.compute.process.rpc import RpcProxy
from optimizer.errors import InputError


def _serve_request(connection: Connection) -> None:
    request = connection.recv_bytes()
    try:
        task, args, kwargs, has_host, host_identity = pickle.loads(request)  # may import the task's module
        if has_host:
            args = (RpcProxy(connection, host_identity), *args)
        connection.send(("result", task(*args, **kwargs)))
    except InputError as error:
        connection.send(("input_error", (error.field, error.message)))
    except Exception as error:
        connection.send(("remote_error", vars(RemoteError.from_exception(error))))


if __name__ == "__main__":
    signal.signal(interruption.INTERRUPT_SIGNAL, signal.SIG_IGN)
    faulthandler.enable()
    parent = Connection(int(sys.argv[1]))
    if preload := parent.recv():
        preload()
    while True:
        _serve_request(parent)
