"""Journals: the files to which a run writes its records as work finishes. No two runs share one."""

import os
import re
import secrets
import time
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import msgspec

from vidprep.storage.local import rename
from vidprep.storage.own_files import PREFIX, RUN_ID_PATTERN, has_ended
from vidprep.storage.store import Store

_NAME = re.compile(rf"{re.escape(PREFIX)}(?:(open|part|done)-({RUN_ID_PATTERN})|(base))-.*\.jsonl")
# A writer never appends to a journal older than this, so far older ones are safe to take over.
_APPEND_SECONDS = 300
_ABANDONED_SECONDS = 6 * 3600
# An object store cannot append: records wait this long to share an object.
_BUFFER_SECONDS = 2
_PARTS_TO_JOIN = 16


class JournalFile(NamedTuple):
    """A journal's file name, with the state and the run's id that the name contains."""

    name: str
    state: str
    """`open` (appended to), `part` (closed), `done` (its run's last) or `base` (merged)."""
    run_id: str | None

    def is_closed(self, out: Store) -> bool:
        """Tell whether the journal is final: not `open`, or its run is dead or idle for 6 hours."""
        if self.state != "open" or (self.run_id and has_ended(self.run_id)):
            return True
        stat = out.stat(self.name)
        return stat is not None and time.time() - stat.mtime > _ABANDONED_SECONDS


def list_journals(out: Store) -> list[JournalFile]:
    matches = filter(None, map(_NAME.fullmatch, out.list_root(PREFIX)))
    return sorted(JournalFile(match[0], match[1] or match[3], match[2]) for match in matches)


class Journal:
    """The writer of one run's records: appended to a local file, or uploaded in small batches."""

    def __init__(self, out: Store, run_id: str) -> None:
        self._out, self._run_id = out, run_id
        self._file: BinaryIO | None = None
        self._waiting: list[bytes] = []
        self._since = 0.0
        self._parts: list[list[str]] = []

    def _new_name(self, state: str) -> str:
        return f"{PREFIX}{state}-{self._run_id}-{secrets.token_hex(4)}.jsonl"

    def add(self, records: Sequence[msgspec.Struct]) -> None:
        self.rotate()
        if not records:
            return
        data = msgspec.json.Encoder().encode_lines(records)
        if not self._file and not self._waiting:
            self._since = time.time()
        if not self._out.is_local:
            self._waiting.append(data)
            return
        with self._out.storage_errors():
            if not self._file:
                self._file = open(f"{self._out.root}/{self._new_name('open')}", "xb")  # noqa: SIM115
            self._file.write(data)
            self._file.flush()

    def rotate(self) -> None:
        """Close the journal file if over 5 minutes old, or upload records that have waited 2 s."""
        limit = _APPEND_SECONDS if self._out.is_local else _BUFFER_SECONDS
        if (self._file or self._waiting) and time.time() - self._since > limit:
            self._join_parts(self._close("part"), level=0)

    def _close(self, state: str) -> str:
        name = self._new_name(state)
        if not self._file:
            self._out.write(name, b"".join(self._waiting))
            self._waiting = []
            return name
        file, self._file = self._file, None
        with self._out.storage_errors():
            with file:
                os.fsync(file.fileno())
            if os.path.exists(file.name):  # Another run may have merged it as abandoned.
                rename(file.name, f"{self._out.root}/{name}")
        return name

    def _join_parts(self, name: str, level: int) -> None:
        """Add a closed journal to a `level`. A full level is joined into one part of the next."""
        if level == len(self._parts):
            self._parts.append([])
        parts = self._parts[level]
        parts.append(name)
        if len(parts) < _PARTS_TO_JOIN:
            return
        joined = self._new_name("part")
        with self._out.temporary_file() as path:
            with path.open("wb") as file:
                # A part that is gone has been merged by another run.
                file.writelines(self._out.read(part) or b"" for part in parts)
            self._out.publish(str(path), joined)
        while parts:
            self._out.tidy_away(parts.pop())
        self._join_parts(joined, level + 1)

    def close(self) -> None:
        if self._file or self._waiting or self._parts:
            self._close("done")
            self._parts = []


def unfinished_runs(out: Store) -> int:
    """Count the runs that have written records and are still at work, or were killed."""
    journals = list_journals(out)
    begun = {journal.run_id for journal in journals if journal.state in ("open", "part")}
    return len(begun - {journal.run_id for journal in journals if journal.state == "done"})
