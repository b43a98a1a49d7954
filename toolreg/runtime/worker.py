"""The other end of the process executor: it builds one tool, and runs calls until told to stop."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from toolreg.bridge import drive
from toolreg.errors import ToolError, describe
from toolreg.markers import live_secrets
from toolreg.rendering import to_data
from toolreg.runtime.hosts import BLOCKING
from toolreg.runtime.travel import pack, unpack


def main(channel: int, lifeline: int) -> None:
    for descriptor in (channel, lifeline):
        os.set_inheritable(descriptor, False)
    _die_with_parent(lifeline)
    connection = Connection(channel)
    made: dict[str, Any] = {}

    def build(message: bytes) -> None:
        recipe, made["provided"] = unpack(message)
        made["tool"] = recipe()
        made["body"] = made["tool"]._body({})

    def run(message: bytes) -> Any:
        checked, context = unpack(message)
        body = made["body"]
        return drive(BLOCKING.invoke(body, body.prepare(checked), made["provided"] | context))

    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send_bytes(_reply(run if made else build, connection.recv_bytes()))
    if "tool" in made:
        drive(BLOCKING.ask(made["tool"].close))


def _reply(step: Callable[[bytes], Any], message: bytes) -> bytes:
    """The value or the exception, the traceback if there is one, and the secrets in use here."""
    trace = None
    try:
        outcome = step(message)
    except BaseException as error:
        trace = traceback.format_exc()
        outcome = ToolError(describe(error)) if isinstance(error, KeyboardInterrupt) else error
    sys.stdout.flush()
    secrets = [forms[0] for forms in live_secrets.copy().values()]
    try:
        reply = pack((outcome, trace, secrets))
        if type(outcome) is not str:
            unpack(reply)  # Some things pickle, and then cannot be built again.
        return reply
    except Exception:
        return pack((ToolError(describe(outcome)) if trace else to_data(outcome), trace, secrets))


def _die_with_parent(lifeline: int) -> None:
    """The parent holds the other end of a pipe. However it ends, this process group ends too."""

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    if sys.platform == "linux":  # The kernel does it, even if C code never lets that thread run.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
