"""An on-disk index of the latest record of each source and span, read from the journals."""

import random
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import filterfalse, groupby
from operator import itemgetter
from typing import Any, TypeVar

import msgspec

from vidprep.errors import logger
from vidprep.manifest import integrity
from vidprep.manifest.journal import JournalFile, list_journals
from vidprep.manifest.records import (
    FAILED_REDO_START,
    PRUNED,
    SIDE_FILE_START,
    FailedRedo,
    Record,
    SideFileRecord,
    decode_failed_redo,
    decode_record,
    decode_side_file,
    parse_lines,
)
from vidprep.storage.own_files import SNAPSHOT
from vidprep.storage.scratch_database import prefix_range, scratch_database
from vidprep.storage.store import WHOLE_FILE, Store
from vidprep.text import name_bytes, name_of_bytes, unescape

T = TypeVar("T")
# `line` is the record as written, so fields from later releases survive. The rest serves queries.
_SCHEMA = """
CREATE TABLE records (source, start, end, written, failure, is_old, line);
CREATE UNIQUE INDEX keys ON records (source, start, end);
CREATE INDEX side_files ON records (source) WHERE start = -2;
CREATE INDEX failed_redos ON records (source) WHERE start = -3;
CREATE INDEX old_records ON records (source, start, end) WHERE is_old;
CREATE INDEX failures ON records (failure) WHERE failure IS NOT NULL;
CREATE TABLE seen (source PRIMARY KEY) WITHOUT ROWID;
"""
# Records with equal times are ordered by their text, so the order of reading does not matter. The
# longer line wins, so that a record can gain fields and keep its time.
_KEEP_THE_LATER = """
INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (source, start, end) DO UPDATE
SET (written, failure, is_old, line)
= (excluded.written, excluded.failure, excluded.is_old, excluded.line)
WHERE (excluded.written, length(excluded.line), excluded.line) > (written, length(line), line)
"""
# These stand in the key for a span, so that no kind of record can replace another.
_WHOLE_VIDEO, _SIDE_FILE, _FAILED_REDO = (-1.0, -1.0), (-2.0, -2.0), (-3.0, -3.0)
_ROWS_AHEAD = 512


def _row(line: bytes) -> tuple[Any, ...]:
    """Return a journal line's source, span start and end, time, failure kind and `is_old`."""
    if line.startswith(SIDE_FILE_START):
        side = decode_side_file(line)
        return name_bytes(unescape(side.side_file)), *_SIDE_FILE, side.written, None, 0
    if line.startswith(FAILED_REDO_START):
        redo = decode_failed_redo(line)
        name = name_bytes(unescape(redo.failed_redo))
        return name, *_FAILED_REDO, redo.written, None, 0
    record = decode_record(line)
    key = name_bytes(record.source_name), *(record.span or _WHOLE_VIDEO)
    # A record of 0.3 lacks only its archive's name, and needs none if no folder has a dot.
    is_old = record.archive is None and (
        b'"archive_mtime":null' not in line or "." in record.source.rpartition("/")[0]
    )
    return *key, record.written, record.error and record.error.kind, int(is_old)


class LineFilter:
    """A filter that decides which lines of the journals a ManifestIndex loads."""

    def keeps(self, line: bytes) -> bool:
        raise NotImplementedError

    def may_be_held(self, name: str) -> bool:
        """Tell whether a record that this filter dropped may own this output name."""
        return True


class ManifestIndex:
    """A corpus's latest records in a scratch database, for queries that need little memory."""

    def __init__(self, database: sqlite3.Connection, out: Store, only: LineFilter | None) -> None:
        database.executescript(_SCHEMA)
        self._database, self._out, self._only = database, out, only
        self._seen: list[tuple[bytes]] = []
        """Sources that wait to be written to the table `seen`."""
        self._ahead: dict[bytes, list[bytes]] = {}
        """The read-ahead cache: the lines of some consecutive sources, by source name."""
        self._ahead_hits = 0
        self.journals: list[JournalFile] = []
        """Journals that were read whole and will never change, so a merge may remove them."""

    def _read(self, name: str, *, journal_only: bool = False) -> bool:
        """Index one JSON Lines file's records, and return False if the file has vanished.

        `journal_only` takes only retired records, side files and failed redos.
        """
        with self._out.storage_errors("read"):
            try:
                with self._out.open(name, WHOLE_FILE) as file:
                    lines: Iterable[bytes] = (
                        filterfalse(integrity.is_for_snapshot, file) if journal_only else file
                    )
                    lines = filter(self._only.keeps, lines) if self._only else lines
                    rows = (
                        (*row, line.rstrip() + b"\n")
                        for row, line in parse_lines(lines, name, _row)
                    )
                    self._database.executemany(_KEEP_THE_LATER, rows)
            except (FileNotFoundError, NotADirectoryError):
                return False
            except OSError:
                if self._out.stat(name):
                    raise
                return False  # On NFS, a file that is deleted while it is read turns stale.
        return True

    def _read_journal(self, journal: JournalFile, *, warn: bool) -> bool:
        if journal.state != "base" or not integrity.is_base_damaged(self._out, journal):
            return self._read(journal.name)
        if warn:  # Off in a merge, whose run has already loaded the index and warned.
            logger.warning("%s is damaged; its records are taken from %s", journal.name, SNAPSHOT)
        self._read(SNAPSHOT)
        return self._read(
            journal.name, journal_only=integrity.snapshot_has_size_of(self._out, journal)
        )

    def load(self, *, warn: bool) -> None:
        """Index every journal, and manifest.jsonl if the merged journal is absent or damaged."""
        seen, gone = set[str](), set[JournalFile]()
        is_complete = False
        while not is_complete:  # A journal that vanishes has a successor in the next listing.
            is_complete = True
            journals = list_journals(self._out)
            if SNAPSHOT not in seen and not any(journal.state == "base" for journal in journals):
                seen.add(SNAPSHOT)
                self._read(SNAPSHOT)
            for journal in journals:
                if journal.name in seen:
                    continue
                seen.add(journal.name)
                is_closed = journal.is_closed(self._out)  # Before reading, or it could still grow.
                if not self._read_journal(journal, warn=warn):
                    is_complete = False
                    gone.add(journal)
                elif is_closed:
                    self.journals.append(journal)
        if not gone.isdisjoint(journals):  # The listing is cached, and lacks the successor.
            self._read(SNAPSHOT)

    def add(self, records: Iterable[Record | SideFileRecord]) -> None:
        """Add records to the index only. Of two for one source and span, the later written wins."""
        lines, self._ahead = map(msgspec.json.encode, records), {}
        self._database.executemany(_KEEP_THE_LATER, ((*_row(line), line + b"\n") for line in lines))

    def lines(self) -> Iterator[bytes]:
        """Yield every latest JSON line, by source and span, even lines that the manifest omits."""
        query = "SELECT line FROM records ORDER BY source, start, end"
        return (line for (line,) in self._database.execute(query))

    def records(self) -> Iterator[Record]:
        """Yield the videos' records that are not retired, sorted by source and span."""
        return map(decode_record, filter(integrity.is_for_snapshot, self.lines()))

    def records_of_old_releases(self) -> Iterator[Record]:
        """Yield the records from 0.3 and earlier that may need migrating: they lack `archive`."""
        query = "SELECT line FROM records WHERE is_old ORDER BY source, start, end"
        return (decode_record(line) for (line,) in self._database.execute(query))

    def records_at_random(self) -> Iterator[Record]:
        """Yield the videos' records that are not retired, lazily, in a fixed random order."""
        (rows,) = self._database.execute("SELECT max(rowid) FROM records").fetchone()
        chance, taken = random.Random(0), set[int]()
        while len(taken) < (rows or 0):
            if (row := chance.randint(1, rows)) not in taken:
                taken.add(row)
                query = "SELECT line FROM records WHERE rowid = ?"
                lines = (line for (line,) in self._database.execute(query, (row,)))
                yield from map(decode_record, filter(integrity.is_for_snapshot, lines))

    def may_be_held_elsewhere(self, name: str) -> bool:
        """Tell whether another shard's record, which this index lacks, may own this output name."""
        return bool(self._only and self._only.may_be_held(name))

    def records_of_all_shards(self) -> Iterator[Record]:
        with open_index(self._out) as index:
            yield from index.records()

    def records_of(self, source: str) -> list[Record]:
        """Return one source's records in the order of their spans, retired ones included."""
        if (lines := self._ahead.get(key := name_bytes(source))) is None:
            lines = self._read_ahead(key)
        self._ahead_hits += 1
        return [*map(decode_record, lines)]

    def _read_ahead(self, key: bytes) -> list[bytes]:
        """Return a source's lines, and cache the next sources', as look-ups are mostly in order."""
        query = "SELECT source, line FROM records WHERE source >= ? AND start >= -1"
        rows = self._database.execute(f"{query} ORDER BY source, start, end", (key,))
        room, self._ahead, self._ahead_hits = min(2 * self._ahead_hits, _ROWS_AHEAD), {}, 0
        for source, group in groupby(rows, itemgetter(0)):
            if source != key and (room <= 0 or not self._ahead):
                break
            self._ahead[source] = lines = [line for _, line in group]
            room -= len(lines)
        return self._ahead.get(key, [])

    def records_from(self, prefix: str) -> list[Record]:
        """Return the records, even retired ones, of sources whose names begin with `prefix`."""
        query = "SELECT line FROM records WHERE source BETWEEN ? AND ? AND start >= -1"
        rows = self._database.execute(query, prefix_range(prefix))
        return [decode_record(line) for (line,) in rows]

    def side_file(self, name: str) -> SideFileRecord | None:
        """Return the record, even if pruned, of the side file or tar with this name in OUT."""
        query = "SELECT line FROM records WHERE source = ? AND start = -2"
        row = self._database.execute(query, (name_bytes(name),)).fetchone()
        return decode_side_file(row[0]) if row else None

    def side_files(self, prefix: str = "") -> Iterator[SideFileRecord]:
        """Yield the records of the side files and tars in OUT that have not been pruned."""
        query = (
            "SELECT line FROM records WHERE start = -2 AND source BETWEEN ? AND ? ORDER BY source"
        )
        rows = self._database.execute(query, prefix_range(prefix))
        return (record for (line,) in rows if (record := decode_side_file(line)).sha256)

    def failed_redos(self) -> list[FailedRedo]:
        """Return the notes of the sources that still fail to re-encode, and keep old outputs."""
        rows = self._database.execute("SELECT line FROM records WHERE start = -3 ORDER BY source")
        return [redo for (line,) in rows if (redo := decode_failed_redo(line)).errors]

    def pruned(self) -> list[Record]:
        rows = self._database.execute("SELECT line FROM records WHERE failure = ?", (PRUNED,))
        return [decode_record(line) for (line,) in rows]

    def mark_seen(self, source: str) -> None:
        self._seen.append((name_bytes(source),))
        if len(self._seen) == _ROWS_AHEAD:
            self._write_seen()

    def _write_seen(self) -> None:
        self._database.executemany("INSERT OR IGNORE INTO seen VALUES (?)", self._seen)
        self._seen = []

    def was_seen(self, source: str) -> bool:
        self._write_seen()
        query = "SELECT 1 FROM seen WHERE source = ?"
        return bool(self._database.execute(query, (name_bytes(source),)).fetchone())

    def unseen_sources(self) -> Iterator[str]:
        """Yield in order the recorded sources that were not given to `mark_seen`."""
        self._write_seen()
        query = "SELECT DISTINCT source FROM records WHERE start >= -1 AND source NOT IN seen"
        return (
            name_of_bytes(name) for (name,) in self._database.execute(f"{query} ORDER BY source")
        )

    def failed_with(self, *kinds: str) -> list[str]:
        """Return the sources that have a failure of one of these kinds."""
        marks = ", ".join("?" * len(kinds))
        query = f"SELECT DISTINCT source FROM records WHERE failure IN ({marks})"
        return [name_of_bytes(source) for (source,) in self._database.execute(query, kinds)]


@contextmanager
def open_index(
    out: Store, *, warn: bool = True, only: LineFilter | None = None
) -> Iterator[ManifestIndex]:
    """Yield an index of the records in `out`, or `only` some. `warn` logs journal damage."""
    with scratch_database() as database:
        index = ManifestIndex(database, out, only)
        index.load(warn=warn)
        yield index


class _JournalOnlyLines(LineFilter):
    def keeps(self, line: bytes) -> bool:
        return not integrity.is_for_snapshot(line)


def _query_journal_only(out: Store, query: Callable[[ManifestIndex], list[T]]) -> list[T]:
    """Run `query` on only retired records, side files and failed redos; [] if there are none."""
    if all(integrity.holds_only_the_manifest(out, each) for each in list_journals(out)):
        return []
    with open_index(out, warn=False, only=_JournalOnlyLines()) as index:
        return query(index)


def read_failed_redos(out: Store) -> list[FailedRedo]:
    return _query_journal_only(out, ManifestIndex.failed_redos)


def read_pruned(out: Store) -> list[Record]:
    """Return the records that `prune` has retired, even if their sources have come back since."""
    return _query_journal_only(out, ManifestIndex.pruned)
