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
    """Tell the parent process that this worker has not stalled. Outside a worker, do nothing."""
    global _next_beat
    if _ask and (now := time.monotonic()) >= _next_beat:
        _next_beat = now + _BEAT_SECONDS
        _ask("beat", 0)


def advance(share: float) -> None:
    """In a worker, send the parent the fraction of its task that is done, at most every 0.1 s."""
    global _next_advance
    if _ask and (now := time.monotonic()) >= _next_advance:
        _next_advance = now + _BEAT_SECONDS
        _ask("advance", share)


def may_use_cores(count: int) -> bool:
    """Ask the parent for one more core (`count` in all) and its memory. False outside a worker."""
    return bool(_ask and _ask("cores", count))


def reserve(memory: int) -> None:
    """In a worker, wait until the parent grants a core and `memory` bytes. Elsewhere, return."""
    if _ask:
        _ask("reserve", memory)


def finishing() -> None:
    """In a worker, give the core back and ignore SIGTERM, so that outputs can be put in place."""
    if _ask:
        _ask("finishing", 0)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
