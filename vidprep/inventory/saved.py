"""Scan findings saved in a hidden folder beside the table, for resuming and merging shards.

A shard appends to journals of its own while it works, and ends by writing one snapshot.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from vidprep.inventory.findings import Finding, decode_finding
from vidprep.manifest.journal import Journal, list_journals
from vidprep.manifest.records import parse_lines
from vidprep.sources.shard import Shard
from vidprep.storage.own_files import PREFIX, new_run_id, remove_temporary_files
from vidprep.storage.scratch_database import DiskMap
from vidprep.storage.store import Store

_SNAPSHOT, _ROOT = "shard-", "source"


def _folder_of(table: Store) -> Store:
    parent, name = table.parent_and_name()
    return parent.child(f"{PREFIX}scan-{name}")


def scanned_root(table: Store) -> str | None:
    """Return the source root that a scan table was made from, or None if that is not on record."""
    return os.fsdecode(_folder_of(table).read(_ROOT) or b"") or None


def _read(folder: Store, name: str) -> Iterator[tuple[Finding, bytes]]:
    with folder.storage_errors("read"), suppress(FileNotFoundError), folder.open(name) as file:
        yield from parse_lines(file, name, decode_finding)


class SavedFindings:
    """One shard's access to the findings of earlier scans, and the journal for its new ones."""

    def __init__(
        self, table: Store, shard: Shard, digest: str, database: sqlite3.Connection
    ) -> None:
        """Open the folder. `digest` hashes the settings that all shards of a table must share."""
        self._folder, self._shard = _folder_of(table), shard
        self._prefix = f"{_SNAPSHOT}{shard.number}-of-{shard.total}-"
        self._suffix = f"-of-{shard.total}-{digest}.jsonl"
        self._snapshot = f"{self._prefix}{digest}.jsonl"
        self._journals = self._folder.child(f"journals-{shard.number}-of-{shard.total}")
        self._journals.create()
        self.journal = Journal(self._journals, new_run_id())
        self._earlier = DiskMap(database, "earlier", self._read_earlier())

    def _read_earlier(self) -> Iterator[tuple[str, str]]:
        files = [(self._folder, name) for name in sorted(self._folder.list_root(_SNAPSHOT))]
        files.sort(key=lambda file: file[1] == self._snapshot)  # Read last, so that it wins.
        files += [(self._journals, each.name) for each in list_journals(self._journals)]
        return ((found.source, line.decode()) for file in files for found, line in _read(*file))

    def earlier(self, source: str) -> Finding | None:
        line = self._earlier.get(source)
        return decode_finding(line) if line else None

    def finish(self, findings: Iterable[Finding], root: str) -> None:
        """Save these findings as this shard's one result file, and delete its outdated files."""
        self.journal.close()
        with self._folder.temporary_file() as path:
            with path.open("wb") as file:
                file.writelines(msgspec.json.encode(each) + b"\n" for each in findings)
            self._folder.publish(str(path), self._snapshot)
        self._folder.write(_ROOT, os.fsencode(root))
        for journal in list_journals(self._journals):
            if journal.is_closed(self._journals):
                self._journals.tidy_away(journal.name)
        all_finished = len(self.other_shards()) == self._shard.total - 1
        for name in list(self._folder.list_root(_SNAPSHOT)):
            if not name.endswith(self._suffix) and (all_finished or name.startswith(self._prefix)):
                self._folder.tidy_away(name)
        remove_temporary_files(self._folder.temporary_folder)

    def other_shards(self) -> dict[str, object]:
        """Return the size and mtime of each other finished shard's result file, by file name."""
        names = self._folder.list_root(_SNAPSHOT)
        others = sorted(n for n in names if n.endswith(self._suffix) and n != self._snapshot)
        return {name: self._folder.stat(name) for name in others}

    def findings_in(self, snapshots: Iterable[str]) -> Iterator[Finding]:
        return (finding for name in snapshots for finding, _ in _read(self._folder, name))
