"""A SourceFinder looks a file up by its name, also inside an archive or an LMDB."""

from vidprep.sources.archives import archive_members, lmdb_source
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import archive_kind, enclosing_archives
from vidprep.sources.source import Source


class SourceFinder:
    """A SourceFinder remembers the last archive's members. Only one thread at a time may use it."""

    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher, self._store = fetcher, fetcher.root.store
        self._members: tuple[str, dict[str, Source]] = ("", {})

    def find(self, name: str) -> Source | None:
        if self.fetcher.root.is_lmdb:
            value = self.fetcher.lmdb_value(name)
            return None if value is None else lmdb_source(name, value)
        for archive in enclosing_archives(name):
            if archive != self._members[0] and (stat := self._store.stat(archive)):
                members = archive_members(self.fetcher, archive, archive_kind(archive) or "", stat)
                self._members = archive, {m.name: m for m in members if isinstance(m, Source)}
            if archive == self._members[0]:
                return self._members[1].get(name)
        stat = self._store.stat(name)
        return stat and Source(name, *stat)
