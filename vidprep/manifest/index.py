"""The manifest index holds the latest record of each source and span, read from the journals."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from vidprep.manifest.journal import JournalFile, list_journals
from vidprep.manifest.records import RETIRED, Record, decode_record, parse_records
from vidprep.storage.own_files import SNAPSHOT
from vidprep.storage.scratch_database import scratch_database
from vidprep.storage.store import Store

# The record itself is its line, which keeps the fields of later releases. The rest is for queries.
_SCHEMA = """
CREATE TABLE records (source, start, end, written, status, failure, line);
CREATE UNIQUE INDEX keys ON records (source, start, end);
"""
# The line breaks a tie, so that every run reaches the same result in any order of reading.
_KEEP_THE_LATER = """
INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (source, start, end) DO UPDATE
SET (written, status, failure, line) =
    (excluded.written, excluded.status, excluded.failure, excluded.line)
WHERE (excluded.written, excluded.line) > (written, line)
"""
_NO_SPAN = (-1.0, -1.0)


class ManifestIndex:
    """A ManifestIndex answers questions about a corpus's records without holding them in memory."""

    def __init__(self, database: sqlite3.Connection, out: Store) -> None:
        database.executescript(_SCHEMA)
        self._database, self._out = database, out
        self.journals: list[JournalFile] = []
        """These journals were read whole and will never change, so a merge may remove them."""

    def _read(self, name: str) -> bool:
        """Add one file's records, and return False if the file has vanished."""
        with self._out.storage_errors("read"):
            try:
                with self._out.open(name) as file:
                    rows = (
                        (
                            os.fsencode(record.source_name),
                            *(record.span or _NO_SPAN),
                            record.written,
                            record.status,
                            record.error and record.error.kind,
                            line.rstrip() + b"\n",
                        )
                        for record, line in parse_records(file, name)
                    )
                    self._database.executemany(_KEEP_THE_LATER, rows)
            except (FileNotFoundError, NotADirectoryError):
                return False
            except OSError:
                if self._out.stat(name):
                    raise
                return False  # On NFS, a file that is deleted while it is read turns stale.
        return True

    def load(self, *, closed_only: bool) -> None:
        """Read every journal, and manifest.jsonl too if no merged journal stands for it."""
        seen: set[str] = set()
        is_whole = False
        while not is_whole:  # A journal that vanishes has a successor in the next listing.
            is_whole = True
            journals = list_journals(self._out)
            if SNAPSHOT not in seen and not any(journal.state == "base" for journal in journals):
                seen.add(SNAPSHOT)
                self._read(SNAPSHOT)
            for journal in journals:
                is_closed = journal.is_closed(self._out)
                if journal.name in seen or (closed_only and not is_closed):
                    continue
                seen.add(journal.name)
                if not self._read(journal.name):
                    is_whole = False
                elif is_closed:
                    self.journals.append(journal)

    def lines(self) -> Iterator[tuple[bytes, bool]]:
        """Yield each record's line in the order of the keys, with False if it is retired."""
        query = "SELECT line, status != ? FROM records ORDER BY source, start, end"
        return self._database.execute(query, (RETIRED,))

    def records(self) -> Iterator[Record]:
        """Yield the records of the manifest in the order of their keys."""
        return (decode_record(line) for line, is_listed in self.lines() if is_listed)

    def records_of(self, source: str) -> list[Record]:
        """Return one source's records in the order of their spans, retired ones included."""
        query = "SELECT line FROM records WHERE source = ? ORDER BY start, end"
        rows = self._database.execute(query, (os.fsencode(source),))
        return [decode_record(line) for (line,) in rows]

    def failed_with(self, *kinds: str) -> list[str]:
        """Return the sources that have a failure of one of these kinds."""
        marks = ", ".join("?" * len(kinds))
        query = f"SELECT DISTINCT source FROM records WHERE failure IN ({marks})"
        return [os.fsdecode(source) for (source,) in self._database.execute(query, kinds)]


@contextmanager
def open_index(out: Store, *, closed_only: bool = False) -> Iterator[ManifestIndex]:
    """Index a corpus's records. `closed_only` leaves out journals that a run may still write."""
    with scratch_database() as database:
        index = ManifestIndex(database, out)
        index.load(closed_only=closed_only)
        yield index
