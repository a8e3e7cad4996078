"""What OUT holds from earlier runs: its header, its records, and which of their files are there."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache

from vidprep.compression.commit import ignores_case
from vidprep.compression.job import Run
from vidprep.corpus.naming import NameRegistry
from vidprep.corpus.shard_filter import ShardFilter
from vidprep.errors import StorageError
from vidprep.manifest.header import Header
from vidprep.manifest.index import ManifestIndex, open_index
from vidprep.manifest.merge import check_snapshot
from vidprep.manifest.records import Done
from vidprep.storage.scratch_database import DiskMap, scratch_database


class Stored:
    """The header and the records that a run finds in OUT, and the sizes of the files there."""

    def __init__(
        self, run: Run, header: Header | None, index: ManifestIndex, database: sqlite3.Connection
    ) -> None:
        self._run, self.header, self.index, self.database = run, header, index, database
        self._sizes = DiskMap(database, "sizes", self._list_sizes())
        """The size in bytes, as text, of each file in a remote OUT, listed at the first look-up."""
        self.has_copies = any(each.bytes is None for each in index.side_files())
        case_test = cache(lambda: ignores_case(run.out))  # Lazy, since it needs OUT's header.
        self.names = NameRegistry(
            database, index, keep_names=run.recipe.keep_names, ignores_case=case_test
        )
        self.has_tar = lru_cache(maxsize=1)(self._has_tar)

    def _list_sizes(self) -> Iterator[tuple[str, str]]:
        for folder in self._run.out.walk():
            if folder.error:  # Its outputs would count as lost, and so as free to replace.
                raise StorageError(f"cannot list {self._run.out}/{folder.prefix}: {folder.error}")
            yield from ((folder.prefix + name, str(st.size)) for name, st in folder.stats.items())

    def size(self, name: str) -> int | None:
        """Return the size of a file in OUT, or None if it is not there."""
        if self._run.out.is_local:
            stat = self._run.out.stat(name)
            return stat.size if stat else None
        size = self._sizes.get(name)
        return None if size is None else int(size)

    def _has_tar(self, name: str) -> bool:
        """Tell whether OUT has a tar of this name that vidprep wrote, with the recorded size."""
        record = self.index.side_file(name)
        return bool(record and record.sha256 and record.bytes == self.size(name))

    def lists_nothing(self, start: str) -> bool:
        """Tell whether the listing of a remote OUT has no name that begins with `start`."""
        return not self._run.out.is_local and not self._sizes.has_prefix(start)

    def has_output(self, record: Done) -> bool:
        """Tell whether a record's output is in OUT with the recorded size."""
        if record.output_offset:
            return self.has_tar(record.archive_name)
        return self.size(record.output_name) == record.after.bytes


@contextmanager
def open_stored(run: Run, header: Header | None) -> Iterator[Stored]:
    """Index what earlier runs recorded in OUT. A shard indexes only its own records."""
    only = None
    if run.options.shard.total > 1:
        only = ShardFilter(run.options.shard)
    else:
        check_snapshot(run.out)
    with open_index(run.out, only=only) as index, scratch_database() as database:
        yield Stored(run, header, index, database)
