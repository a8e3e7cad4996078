"""Who wrote a temporary file or an open journal, and whether that run may still be alive."""

import hashlib
import os
import re
import secrets
import socket
import tempfile
import time
from contextlib import suppress
from functools import cache

PREFIX = ".vidprep-"
OWNER_PATTERN = r"[0-9a-f]{8}-\d+-[0-9a-f]{8}"
_TEMPORARY = re.compile(rf"{re.escape(PREFIX)}tmp-({OWNER_PATTERN})-")
# A run on another machine cannot be asked, so its files are left until surely forgotten.
_FORGOTTEN_SECONDS = 24 * 3600


@cache
def _machine() -> str:
    """The space in which process ids mean something: this boot of this container."""
    parts = [socket.gethostname()]
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        parts += [boot.read(), os.readlink("/proc/self/ns/pid")]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:8]


def new_owner() -> str:
    return f"{_machine()}-{os.getpid()}-{secrets.token_hex(4)}"


def is_dead(owner: str) -> bool:
    """True only if it is certain."""
    import psutil

    machine, pid, _ = owner.split("-")
    if machine != _machine():
        return False
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def temporary_path(folder: str, owner: str, tag: str = "") -> str:
    return os.path.join(folder, f"{PREFIX}tmp-{owner}-{tag}{secrets.token_hex(6)}")


def scratch_folder() -> str:
    return tempfile.gettempdir()


def sweep(folder: str, finished_owner: str) -> None:
    """Remove the temporary files of this run and of runs that are gone."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if match := _TEMPORARY.match(entry.name):
                with suppress(OSError):
                    is_old = time.time() - entry.stat().st_mtime > _FORGOTTEN_SECONDS
                    if match[1] == finished_owner or is_old or is_dead(match[1]):
                        os.unlink(entry.path)
