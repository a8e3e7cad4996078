"""Workers that outlive a run, because starting one costs more than compressing a test video.

A `Child` that is closed between calls leaves its process idle, and the next one with the same
modules and environment adopts it. A process that is stopped during a call dies as it always does.
"""

import os
import sys
import threading
from contextlib import ExitStack, contextmanager

from vidprep import VidprepError
from vidprep.workers.child import Child

_MAX_IDLE = 16
_idle = []
"""Each idle process as its key and a Child that holds it, oldest first."""
_lock = threading.Lock()
_ORIGINAL = {name: getattr(Child, name) for name in ("start", "call", "send_signal", "close")}


def clear_caches():
    """Drop what vidprep keeps for the life of a process, such as open archives."""
    for name, module in list(sys.modules.items()):
        if name.startswith("vidprep."):
            for value in vars(module).values():
                if hasattr(value, "cache_clear"):
                    value.cache_clear()


def _prepare_worker(folder):
    clear_caches()
    os.chdir(folder)


def _key(child):
    environment = os.environ | child._environment
    environment.pop("PYTEST_CURRENT_TEST", None)
    return child._modules, environment


def _move_process(giver, taker):
    for name in ("_process", "_connection", "_log", "_resources", "_is_ready"):
        setattr(taker, name, getattr(giver, name))
    giver._process, giver._is_ready, giver._resources = None, False, ExitStack()


def _is_reusable(child):
    # A Child without modules may load any library, and decord and torch clash in one process.
    is_alive = child._process and child._process.poll() is None
    return is_alive and child._modules and not child.is_busy


def _take_idle(key):
    with _lock:
        for at in reversed(range(len(_idle))):
            if _idle[at][0] == key:
                return _idle.pop(at)[1]
    return None


def _kill(child):
    child.is_busy = True
    _ORIGINAL["close"](child)
    child.is_busy = False


def _start(child):
    if not child._process and not child.is_cancelled and (holder := _take_idle(_key(child))):
        holder.call(_prepare_worker, os.getcwd(), timeout=60)
        _move_process(holder, child)
    _ORIGINAL["start"](child)


def _call(child, *arguments, **options):
    try:
        return _ORIGINAL["call"](child, *arguments, **options)
    except BaseException as error:
        if not isinstance(error, VidprepError):  # The process may still be in the call.
            _kill(child)
        raise


def _send_signal(child, number):
    if not _is_reusable(child):
        _ORIGINAL["send_signal"](child, number)


def _close(child):
    if not _is_reusable(child):
        _ORIGINAL["close"](child)
        return
    _move_process(child, holder := Child(*child._modules))
    with _lock:
        _idle.append((_key(child), holder))
        if len(_idle) > _MAX_IDLE:
            _kill(_idle.pop(0)[1])


@contextmanager
def _methods_replaced(methods):
    earlier = {name: getattr(Child, name) for name in methods}
    for name, method in methods.items():
        setattr(Child, name, method)
    try:
        yield
    finally:
        for name, method in earlier.items():
            setattr(Child, name, method)


@contextmanager
def reused_workers():
    """Reuse worker processes within this block, and end the idle ones after it."""
    methods = {"start": _start, "call": _call, "send_signal": _send_signal, "close": _close}
    try:
        with _methods_replaced(methods):
            yield
    finally:
        while _idle:
            _kill(_idle.pop()[1])


def fresh_workers():
    """Start and end worker processes within this block as vidprep itself does."""
    return _methods_replaced(_ORIGINAL)
