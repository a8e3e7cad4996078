"""The latest record of each key, in a private database on disk, so that memory stays flat."""

import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from vidprep.corpus.header import SNAPSHOT
from vidprep.corpus.journal import JournalFile, list_journals
from vidprep.corpus.store import Store
from vidprep.errors import StorageError
from vidprep.records import RETIRED, Record, Span, unescape

logger = logging.getLogger("vidprep")
_DECODER = msgspec.json.Decoder(Record)
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -65536;
CREATE TABLE records (
    source, start, end, written, status, recipe, output, name, bytes,
    source_bytes, source_mtime, source_crc, duration, strict, error, line
);
CREATE UNIQUE INDEX keys ON records (source, start, end);
CREATE TABLE claims (name PRIMARY KEY, source) WITHOUT ROWID;
CREATE TABLE files (name PRIMARY KEY, bytes) WITHOUT ROWID;
"""
_KEEP_THE_LATER = f"""
INSERT INTO records VALUES ({", ".join("?" * 16)}) ON CONFLICT (source, start, end) DO UPDATE SET
(written, status, recipe, output, name, bytes, source_bytes, source_mtime, source_crc, duration,
    strict, error, line) =
(excluded.written, excluded.status, excluded.recipe, excluded.output, excluded.name, excluded.bytes,
    excluded.source_bytes, excluded.source_mtime, excluded.source_crc, excluded.duration,
    excluded.strict, excluded.error, excluded.line)
WHERE (excluded.written, excluded.line) > (written, line)
"""


class Prior(NamedTuple):
    """What resuming needs to know of an earlier record."""

    span: Span | None
    written: float
    status: str
    recipe: str
    output: str | None
    name: str | None
    """The name that the source holds: its output, or the folder of its chunks."""
    bytes: int | None
    stamp: tuple[int | None, float | None, int | None]
    """The source's size, mtime and checksum."""
    duration: float | None
    strict: bool


def parse_lines(lines: Iterable[bytes], where: str) -> Iterator[tuple[Record, bytes]]:
    for line in lines:
        try:
            yield _DECODER.decode(line), line
        except (msgspec.DecodeError, UnicodeDecodeError):
            if line.endswith(b"\n") and line.strip():  # A torn last line is to be expected.
                logger.warning("a damaged line of %s is ignored", where)


def _row(record: Record, line: bytes) -> tuple[Any, ...]:
    output, before = record.output_name, record.before
    name = output and (output.rpartition("/")[0] if record.span else output)
    if not name and record.reserved:
        name = unescape(record.reserved) if record.escaped else record.reserved
    return (
        os.fsencode(record.source_name),
        *(record.span or (-1.0, -1.0)),
        record.written,
        record.status,
        record.recipe,
        output and os.fsencode(output),
        name and os.fsencode(name),
        record.after and record.after.bytes,
        before and before.bytes,
        record.source_mtime,
        record.source_crc,
        before and before.duration,
        record.strict,
        record.error and record.error.kind,
        line,
    )


class Ledger:
    def __init__(self, database: sqlite3.Connection, out: Store) -> None:
        self._database, self._out = database, out
        self._has_names = self._has_files = False
        self.journals: list[JournalFile] = []
        """Those whose every record is in here, and that will never change."""

    def _read(self, name: str, *, keep_lines: bool) -> bool:
        with self._out.blamed("read"):
            try:
                with self._out.open(name) as file:
                    rows = (
                        _row(record, line.rstrip() + b"\n" if keep_lines else b"")
                        for record, line in parse_lines(file, name)
                    )
                    self._database.executemany(_KEEP_THE_LATER, rows)
            except (FileNotFoundError, NotADirectoryError):
                return False
            except OSError:
                if self._out.stat(name):
                    raise
                return False  # On NFS, a file that is deleted while it is read turns stale.
        return True

    def load(self, *, keep_lines: bool, settled_only: bool) -> None:
        seen: set[str] = set()
        is_whole = False
        while not is_whole:  # A journal that vanishes has a successor in the next listing.
            is_whole = True
            journals = list_journals(self._out)
            if SNAPSHOT not in seen and not any(journal.state == "base" for journal in journals):
                seen.add(SNAPSHOT)
                self._read(SNAPSHOT, keep_lines=keep_lines)
            for journal in journals:
                is_settled = journal.is_settled(self._out)
                if journal.name in seen or (settled_only and not is_settled):
                    continue
                seen.add(journal.name)
                if not self._read(journal.name, keep_lines=keep_lines):
                    is_whole = False
                elif is_settled:
                    self.journals.append(journal)

    def lines(self) -> Iterator[tuple[bytes, bool]]:
        """Each line in the order of the keys, and whether it belongs in the manifest."""
        query = "SELECT line, status != ? FROM records ORDER BY source, start, end"
        return self._database.execute(query, (RETIRED,))

    def priors(self, source: str) -> list[Prior]:
        query = "SELECT * FROM records WHERE source = ? ORDER BY start, end"
        return [
            Prior(
                None if row[1] < 0 else (row[1], row[2]),
                *row[3:6],
                row[6] and os.fsdecode(row[6]),
                row[7] and os.fsdecode(row[7]),
                row[8],
                row[9:12],
                row[12],
                row[13],
            )  # type: ignore[call-arg]
            for row in self._database.execute(query, (os.fsencode(source),))
        ]

    def failed_with(self, *kinds: str) -> list[str]:
        query = (
            f"SELECT DISTINCT source FROM records WHERE error IN ({', '.join('?' * len(kinds))})"
        )
        return [os.fsdecode(source) for (source,) in self._database.execute(query, kinds)]

    def claim(self, name: str, source: str) -> str:
        """Give the name to the source unless another holds it, and return the holder."""
        if not self._has_names:  # Late, since a run with nothing to do claims nothing.
            self._has_names = True
            self._database.execute(
                "INSERT OR IGNORE INTO claims SELECT name, source FROM records WHERE name NOT NULL"
            )
        key = os.fsencode(name)
        self._database.execute(
            "INSERT OR IGNORE INTO claims VALUES (?, ?)", (key, os.fsencode(source))
        )
        holder = self._database.execute("SELECT source FROM claims WHERE name = ?", (key,))
        return os.fsdecode(holder.fetchone()[0])

    def size_of(self, output: str) -> int | None:
        """The output's present size. In an object store, one listing answers for them all."""
        if self._out.local_path(output):
            stat = self._out.stat(output)
            return stat and stat.size
        if not self._has_files:
            self._has_files = True
            files = (
                (os.fsencode(folder.prefix + name), stat.size)
                for folder in self._out.walk()
                for name, stat in folder.stats.items()
            )
            self._database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?)", files)
        query = "SELECT bytes FROM files WHERE name = ?"
        row = self._database.execute(query, (os.fsencode(output),)).fetchone()
        return int(row[0]) if row else None


@contextmanager
def open_ledger(out: Store, *, keep_lines: bool, settled_only: bool = False) -> Iterator[Ledger]:
    database = sqlite3.connect("", check_same_thread=False)  # Unnamed, so gone with the process.
    try:
        database.executescript(_SCHEMA)
        ledger = Ledger(database, out)
        ledger.load(keep_lines=keep_lines, settled_only=settled_only)
        yield ledger
    except sqlite3.OperationalError as error:
        raise StorageError(
            f"cannot index the manifest in scratch space (TMPDIR): {error}"
        ) from None
    finally:
        database.close()
