"""The names of vidprep's own files in a corpus, and the making and removal of temporary ones.

A temporary file's name holds its run's id, `machine-pid-random`. That shows whether the run is
alive, so that a later run can clean up after a killed one.
"""

import hashlib
import os
import re
import secrets
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

HEADER = "vidprep.json"
SNAPSHOT = "manifest.jsonl"
PREFIX = ".vidprep-"
"""Name prefix of vidprep's hidden files, such as journals and temporary files."""
RUN_ID_PATTERN = r"[0-9a-f]{8}-\d+-[0-9a-f]{8}"
_TEMPORARY = re.compile(rf"{re.escape(PREFIX)}tmp-({RUN_ID_PATTERN})-")
# A run on another machine shows that it is alive by touching its files more often than this.
_STALE_SECONDS = 24 * 3600


@cache
def _machine() -> str:
    """Return a hash of the host, boot and PID namespace, within which process ids are valid."""
    parts = [socket.gethostname()]
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        parts += [boot.read(), os.readlink("/proc/self/ns/pid")]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:8]


def new_run_id() -> str:
    return f"{_machine()}-{os.getpid()}-{secrets.token_hex(4)}"


def is_run_id(text: str) -> bool:
    return bool(re.fullmatch(RUN_ID_PATTERN, text))


def has_ended(run_id: str) -> bool:
    """Tell whether a run's process is certainly gone. For a run on another machine, say False."""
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


def temporary_path(folder: str, run_id: str | None = None) -> str:
    """Return a new path in `folder`, tagged with a run's id so it is cleaned up after that run."""
    return os.path.join(folder, f"{PREFIX}tmp-{run_id or new_run_id()}-{secrets.token_hex(6)}")


def scratch_folder() -> str:
    return tempfile.gettempdir()


def _temporary_files(folder: str) -> Iterator[tuple[str, str]]:
    """Yield the path of each temporary file in a folder, with the id of its run."""
    with suppress(OSError), os.scandir(folder) as entries:
        yield from ((each.path, run[1]) for each in entries if (run := _TEMPORARY.match(each.name)))


def touch_temporary_files(folder: str, run_id: str) -> None:
    for path, file_run in _temporary_files(folder):
        with suppress(OSError):
            if file_run == run_id:
                os.utime(path)


def remove_temporary_files(folder: str, finished_run: str | None = None) -> None:
    """Delete the temporary files of `finished_run`, and of runs that have died."""
    for path, run_id in _temporary_files(folder):
        with suppress(OSError):
            is_elsewhere = not run_id.startswith(_machine())
            is_stale = is_elsewhere and time.time() - os.path.getmtime(path) > _STALE_SECONDS
            if run_id == finished_run or is_stale or has_ended(run_id):
                remove_file_or_folder(path)


def remove_file_or_folder(path: str) -> None:
    with suppress(OSError):
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
