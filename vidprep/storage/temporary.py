"""Temporary files carry their run's id, so that a later run can remove what a killed one left."""

import os
import re
import secrets
import shutil
import tempfile
import time
from contextlib import suppress

from vidprep.storage.own_files import PREFIX
from vidprep.storage.run_id import RUN_ID_PATTERN, has_ended

_TEMPORARY = re.compile(rf"{re.escape(PREFIX)}tmp-({RUN_ID_PATTERN})-")
# A run on another machine cannot be asked, so its files are left until surely forgotten.
_FORGOTTEN_SECONDS = 24 * 3600


def temporary_path(folder: str, run_id: str) -> str:
    return os.path.join(folder, f"{PREFIX}tmp-{run_id}-{secrets.token_hex(6)}")


def scratch_folder() -> str:
    return tempfile.gettempdir()


def remove_temporary_files(folder: str, finished_run: str) -> None:
    """Remove the temporary files of this run and of runs that are gone."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if match := _TEMPORARY.match(entry.name):
                with suppress(OSError):
                    is_old = time.time() - entry.stat().st_mtime > _FORGOTTEN_SECONDS
                    if match[1] == finished_run or is_old or has_ended(match[1]):
                        remove_file_or_folder(entry.path)


def remove_file_or_folder(path: str) -> None:
    with suppress(OSError):
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
