"""A child process's main loop, which calls the functions that its parent sends, in turn."""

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

from vidprep import heartbeat
from vidprep.errors import ProcessRefused, VideoError, VidprepError, is_refusal


def _die_with_parent(parent_pipe: int) -> None:
    """Have the kernel kill this process group when the pipe's other end closes.

    That needs no thread, and works while a decoder hangs in C.
    """
    fcntl.fcntl(parent_pipe, fcntl.F_SETOWN, -os.getpgrp())
    if sys.platform == "linux":
        fcntl.fcntl(parent_pipe, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(parent_pipe, fcntl.F_SETFL, os.O_ASYNC)
    watch = select.poll()
    watch.register(parent_pipe)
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
            return "error", ProcessRefused(str(error))
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(place.filename)}:{place.lineno}"
        return "error", VideoError("internal", f"{type(error).__name__} at {where}: {error}")


def main(channel: int, parent_pipe: int, modules: list[str]) -> None:
    _die_with_parent(parent_pipe)
    connection = Connection(channel)
    sending = threading.Lock()

    def ask(kind: str, value: Any) -> Any:
        with sending:
            connection.send((kind, value))
            return connection.recv() if kind in ("reserve", "cores") else None

    gc.disable()  # Imported modules are never freed, so the collector need not scan them.
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    heartbeat.connect(ask)
    try:
        ask("result", None)
        while True:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            ask(*_answer(*connection.recv()))
    except (EOFError, OSError):
        os._exit(0)
