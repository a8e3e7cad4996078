"""This module turns a path or a URL, as a user typed it, into a store."""

import os
import re
from typing import TypeAlias

from vidprep.checks import checked
from vidprep.errors import UsageError
from vidprep.storage.local import LocalStore
from vidprep.storage.remote import RemoteStore
from vidprep.storage.store import Store

Location: TypeAlias = str | os.PathLike[str]


def is_url(text: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.:-]*://", text))


def open_store(location: Location) -> Store:
    text = checked("a location", location, str, "a path or a URL").removeprefix("file://")
    if not text:
        raise UsageError("an empty path was given; is a variable unset?")
    if is_url(text):
        return RemoteStore(text.rstrip("/"))
    return LocalStore(os.path.abspath(os.path.expanduser(text)))
