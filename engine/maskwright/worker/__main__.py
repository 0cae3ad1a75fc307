"""Starts the warm process: `python -P -m maskwright.worker SOCKET_FD [batch]`."""

import gc
import os
import shutil
import signal
import socket
import sys
import traceback

from maskwright.model.job import Job
from maskwright.model.report import Report
from maskwright.runtime.channel import Channel, Kind, Message
from maskwright.runtime.compat.environment import require_libraries
from maskwright.runtime.errors import Unusable
from maskwright.worker import wire
from maskwright.worker.child import Engine
from maskwright.worker.warm import WarmProcess


def main() -> None:
    client = Channel(socket.socket(fileno=int(sys.argv[1])))
    client.socket.set_inheritable(False)
    batch = sys.argv[2:] == ["batch"]
    del sys.argv[1:]
    gc.disable()  # importing torch makes much to scan and little to collect
    try:
        process = _warm_up(client, batch)
    except Exception:
        client.send(Message(Kind.UNUSABLE, body=_startup_failure().encode(errors="replace")))
        return
    gc.enable()
    signal.signal(signal.SIGTERM, lambda *_: client.socket.shutdown(socket.SHUT_RDWR))
    process.serve()


def _warm_up(client: Channel, batch: bool) -> WarmProcess:
    require_libraries()  # it names the cause, where the imports below would only fail
    from maskwright.driver.stages import check_file, warm_up
    from maskwright.runtime.capture.session import importing, rehearse

    warm_up()
    # cattrs writes its converters on first use, which no child should have to do.
    wire.decode(wire.encode(Job("", "")), Job)
    wire.encode(Report(""))
    return WarmProcess(client, Engine(check_file, importing, rehearse), batch)


def _startup_failure() -> str:
    error = sys.exception()
    if isinstance(error, Unusable):
        return str(error)
    return f"the worker could not start in {sys.executable}: {error}\n{traceback.format_exc()}"


if __name__ == "__main__":
    scratch = sys.argv.pop(1)
    try:
        main()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)  # in case the client was killed
        os._exit(0)  # torch takes half a second to shut down
