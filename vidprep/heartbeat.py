"""Signals from code in a worker process to its parent. In any other process they do nothing."""

import signal
import time
from collections.abc import Callable
from typing import Any

_BEAT_SECONDS = 0.1

_ask: Callable[[str, Any], Any] | None = None
_next_beat = _next_advance = 0.0


def connect(ask: Callable[[str, Any], Any]) -> None:
    global _ask
    _ask = ask


def in_worker() -> bool:
    return _ask is not None


def beat() -> None:
    """Say that the work is advancing, so that it is not taken for a stall."""
    global _next_beat
    if _ask and (now := time.monotonic()) >= _next_beat:
        _next_beat = now + _BEAT_SECONDS
        _ask("beat", 0)


def advance(share: float) -> None:
    """Say what share of the call's work is done."""
    global _next_advance
    if _ask and (now := time.monotonic()) >= _next_advance:
        _next_advance = now + _BEAT_SECONDS
        _ask("advance", share)


def may_use_cores(count: int) -> bool:
    """Ask for one more core, to make `count`, and for as much memory again as was reserved."""
    return bool(_ask and _ask("cores", count))


def reserve(memory: int) -> None:
    """Wait until the run has a core, and this many bytes of its memory budget, to spare."""
    if _ask:
        _ask("reserve", memory)


def finishing() -> None:
    """Free the core for other work, and ask for a moment's grace to publish if the run stops."""
    if _ask:
        _ask("finishing", 0)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
