"""The latest results of `bench` and `verify` are cached in OUT, for `report`."""

import time
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from vidprep.errors import StorageError
from vidprep.manifest.journal import list_journals
from vidprep.storage.own_files import PREFIX, SNAPSHOT
from vidprep.storage.store import Store
from vidprep.version import __version__

T = TypeVar("T")


class _CachedResult(msgspec.Struct):
    state: str
    written: float
    result: msgspec.Raw


def manifest_state(out: Store) -> str:
    """Return a string that changes whenever the manifest does."""
    names = [SNAPSHOT, *(journal.name for journal in list_journals(out))]
    return " ".join([__version__, *(f"{name}:{out.stat(name)}" for name in names)])


def save(out: Store, command: str, state: str, result: Any) -> None:
    cached = _CachedResult(state, time.time(), msgspec.Raw(msgspec.json.encode(result)))
    with suppress(StorageError):  # A corpus that is read-only can still be measured.
        out.write(f"{PREFIX}{command}.json", msgspec.json.encode(cached))


def load(out: Store, command: str, kind: type[T], changed_at: float) -> T | None:
    """Return `command`'s cached result, or None if older than the manifest or `changed_at`."""
    with suppress(msgspec.DecodeError):
        cached = msgspec.json.decode(out.read(f"{PREFIX}{command}.json") or b"", type=_CachedResult)
        if cached.state == manifest_state(out) and cached.written >= changed_at:
            return msgspec.json.decode(cached.result, type=kind)
    return None
