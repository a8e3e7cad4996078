"""A hidden folder beside the table keeps the findings, so that a scan resumes and shards add up.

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
from vidprep.storage.own_files import PREFIX
from vidprep.storage.scratch_database import DiskMap
from vidprep.storage.store import Store
from vidprep.storage.temporary import remove_temporary_files

_SNAPSHOT, _ROOT = "shard-", "source"


def _folder_of(table: Store) -> Store:
    around, name = table.parent_and_name()
    return around.child(f"{PREFIX}scan-{name}")


def scanned_root(table: Store) -> str | None:
    """Return the SRC that a table was made from, if its hidden folder is still beside it."""
    return os.fsdecode(_folder_of(table).read(_ROOT) or b"") or None


def _read(folder: Store, name: str) -> Iterator[tuple[Finding, bytes]]:
    with folder.storage_errors("read"), suppress(FileNotFoundError), folder.open(name) as file:
        yield from parse_lines(file, name, decode_finding)


class SavedFindings:
    """SavedFindings gives one shard the findings of earlier runs, and stores its new ones."""

    def __init__(
        self, table: Store, shard: Shard, digest: str, run_id: str, database: sqlite3.Connection
    ) -> None:
        """`digest` stands for the settings that shards must share to add up to one table."""
        self._folder, self._shard, self._run_id = _folder_of(table), shard, run_id
        self._start = f"{_SNAPSHOT}{shard.number}-of-{shard.total}-"
        self._ending = f"-of-{shard.total}-{digest}.jsonl"
        self._own = f"{self._start}{digest}.jsonl"
        self._journals = self._folder.child(f"journals-{shard.number}-of-{shard.total}")
        self._journals.create()
        self.journal = Journal(self._journals, run_id)
        self._earlier = DiskMap(database, "earlier", self._read_earlier())

    def _read_earlier(self) -> Iterator[tuple[str, str]]:
        files = [(self._folder, name) for name in sorted(self._folder.list_root(_SNAPSHOT))]
        files.sort(key=lambda file: file[1] == self._own)  # The later counts.
        files += [(self._journals, each.name) for each in list_journals(self._journals)]
        return ((found.source, line.decode()) for file in files for found, line in _read(*file))

    def earlier(self, source: str) -> Finding | None:
        line = self._earlier.get(source)
        return decode_finding(line) if line else None

    def finish(self, findings: Iterable[Finding], root: str) -> None:
        """Replace this shard's snapshot and journals with one snapshot of these findings."""
        self.journal.finish()
        with self._folder.temporary_file(self._run_id) as path:
            with path.open("wb") as file:
                file.writelines(msgspec.json.encode(each) + b"\n" for each in findings)
            self._folder.publish(str(path), self._own)
        self._folder.write(_ROOT, os.fsencode(root), self._run_id)
        for journal in list_journals(self._journals):
            if journal.is_closed(self._journals):
                self._journals.tidy_away(journal.name)
        is_whole = len(self.other_shards()) == self._shard.total - 1
        for name in list(self._folder.list_root(_SNAPSHOT)):
            if not name.endswith(self._ending) and (is_whole or name.startswith(self._start)):
                self._folder.tidy_away(name)
        remove_temporary_files(self._folder.temporary_folder, self._run_id)

    def other_shards(self) -> dict[str, object]:
        """Return the snapshots of the other shards that have ended, each with its size and time."""
        names = self._folder.list_root(_SNAPSHOT)
        others = sorted(n for n in names if n.endswith(self._ending) and n != self._own)
        return {name: self._folder.stat(name) for name in others}

    def findings_in(self, snapshots: Iterable[str]) -> Iterator[Finding]:
        return (finding for name in snapshots for finding, _ in _read(self._folder, name))
