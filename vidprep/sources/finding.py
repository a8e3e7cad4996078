"""A SourceFinder looks a file up by its name, also inside an archive or an LMDB."""

import os

from vidprep.sources.archives import archive_members
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import archive_kind, enclosing_archives
from vidprep.sources.source import Source


class SourceFinder:
    """A SourceFinder remembers the last archive's members. Only one thread at a time may use it."""

    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher, self._store = fetcher, fetcher.root.store
        self._members: tuple[str, dict[str, Source]] = ("", {})

    def _archive_of(self, name: str) -> str:
        for archive in enclosing_archives(name):
            if archive == self._members[0] or self._store.stat(archive):
                return archive
        return ""

    def find(self, name: str) -> Source | None:
        if self.fetcher.root.is_lmdb:
            value = self.fetcher.archive("", "lmdb").get(os.fsencode(name))
            return None if value is None else Source(name, len(value), None, kind="lmdb")
        if not (archive := self._archive_of(name)):
            stat = self._store.stat(name)
            return stat and Source(name, *stat)
        if archive != self._members[0]:
            members = archive_members(self.fetcher, archive, archive_kind(archive) or "")
            self._members = archive, {m.name: m for m in members if isinstance(m, Source)}
        return self._members[1].get(name)
