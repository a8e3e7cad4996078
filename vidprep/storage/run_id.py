"""A run id marks a run's temporary files and journals, and tells whether the run still lives."""

import hashlib
import os
import re
import secrets
import socket
from contextlib import suppress
from functools import cache

RUN_ID_PATTERN = r"[0-9a-f]{8}-\d+-[0-9a-f]{8}"


@cache
def _machine() -> str:
    """Identify this boot of this container, the only place in which its process ids hold."""
    parts = [socket.gethostname()]
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        parts += [boot.read(), os.readlink("/proc/self/ns/pid")]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:8]


def new_run_id() -> str:
    return f"{_machine()}-{os.getpid()}-{secrets.token_hex(4)}"


def is_run_id(text: str) -> bool:
    return bool(re.fullmatch(RUN_ID_PATTERN, text))


def has_ended(run_id: str) -> bool:
    """Return True only if it is certain that this run's process is gone."""
    import psutil

    machine, pid, _ = run_id.split("-")
    if machine != _machine():
        return False
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False
