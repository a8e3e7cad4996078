"""A worker process: it calls the functions that its supervisor sends, one at a time."""

import fcntl
import gc
import importlib
import os
import select
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from vidprep import pulse
from vidprep.errors import Refused, VideoError, VidprepError, is_refusal


def _die_with_parent(lifeline: int) -> None:
    """Have the kernel kill this process group when the pipe's other end closes.

    That needs no thread, and works while a decoder hangs in C.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    watch = select.poll()
    watch.register(lifeline)
    if watch.poll(0):
        os._exit(1)


def _answer(function: Any, arguments: tuple[Any, ...]) -> tuple[str, Any]:
    try:
        return "result", function(*arguments)
    except VidprepError as error:
        return "error", error
    except MemoryError:
        return "error", VideoError("out-of-memory", "the worker ran out of memory")
    except Exception as error:  # noqa: BLE001 (whatever a library raises is one video's fault)
        if is_refusal(error):
            return "error", Refused(str(error))
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(place.filename)}:{place.lineno}"
        return "error", VideoError("internal", f"{type(error).__name__} at {where}: {error}")


def main(channel: int, lifeline: int, modules: list[str]) -> None:
    _die_with_parent(lifeline)
    connection = Connection(channel)
    sending = threading.Lock()

    def ask(kind: str, value: Any) -> None:
        with sending:
            connection.send((kind, value))
            if kind == "reserve":
                connection.recv()

    gc.disable()  # Modules live for good, so no collection need ever look at them.
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    pulse.connect(ask)
    try:
        ask("result", None)
        while True:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            ask(*_answer(*connection.recv()))
    except (EOFError, OSError):
        os._exit(0)
