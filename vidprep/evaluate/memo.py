"""The latest results of bench and verify, kept in OUT for `report`."""

import time
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from vidprep.corpus.header import SNAPSHOT
from vidprep.corpus.journal import list_journals
from vidprep.corpus.owner import PREFIX, new_owner
from vidprep.corpus.store import Store
from vidprep.errors import StorageError
from vidprep.version import __version__

T = TypeVar("T")


class _Memo(msgspec.Struct):
    state: str
    written: float
    result: msgspec.Raw


def state_of(out: Store) -> str:
    """Changes whenever the manifest does."""
    names = [SNAPSHOT, *(journal.name for journal in list_journals(out))]
    return " ".join([__version__, *(f"{name}:{out.stat(name)}" for name in names)])


def remember(out: Store, command: str, state: str, result: Any) -> None:
    memo = _Memo(state, time.time(), msgspec.Raw(msgspec.json.encode(result)))
    with suppress(StorageError):  # A corpus that is read-only can still be measured.
        out.write(f"{PREFIX}{command}.json", msgspec.json.encode(memo), new_owner())


def recall(out: Store, command: str, kind: type[T], changed_at: float) -> T | None:
    """The result, unless the manifest has changed since, or an output did at `changed_at`."""
    with suppress(msgspec.DecodeError):
        memo = msgspec.json.decode(out.read(f"{PREFIX}{command}.json") or b"", type=_Memo)
        if memo.state == state_of(out) and memo.written >= changed_at:
            return msgspec.json.decode(memo.result, type=kind)
    return None
