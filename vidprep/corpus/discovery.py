"""Finding a source's videos, as a stream."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from vidprep.corpus.archives import archive_members, lmdb_members
from vidprep.corpus.header import HEADER
from vidprep.corpus.naming import FolderNames, archive_kind, is_video
from vidprep.corpus.shard import Shard
from vidprep.corpus.source import Fetcher, Problem, Source
from vidprep.corpus.store import Folder, Store
from vidprep.errors import UsageError


@dataclass
class Discovery:
    """Yields this shard's videos, and counts the rest."""

    fetcher: Fetcher
    out: Store | None = None
    shard: Shard = field(default_factory=Shard)
    with_others: bool = False
    """Also yield the files that are not videos."""
    is_listed: Callable[[str], bool] = lambda name: False
    """A file that is named outright is a video, whatever its extension."""
    others: int = 0
    videos_elsewhere: int = 0
    archives_elsewhere: int = 0

    def __iter__(self) -> Iterator[Source | Problem]:
        root = self.fetcher.root
        if root.is_lmdb:
            yield from self._members(lmdb_members(self.fetcher, self._is_mine))
            return
        folders = [Folder("", [root.only])] if root.only else root.store.walk(avoid=self.out)
        earlier_outputs: tuple[str, ...] = ()
        for folder in folders:
            if folder.prefix and HEADER in folder.files:
                earlier_outputs += (folder.prefix,)
            if folder.error and not folder.prefix:
                raise UsageError(f"cannot read {root.whole}: {folder.error}")
            if folder.prefix.startswith(earlier_outputs):
                self.others += len(folder.files)
            elif not folder.error:
                yield from self._files(folder)
            elif self.shard.holds(name := folder.prefix[:-1]):
                yield Problem(name, "unreadable-folder", f"cannot list it: {folder.error}")

    def _is_mine(self, name: str) -> bool:
        is_mine = self.shard.holds(name)
        self.videos_elsewhere += not is_mine
        return is_mine

    def _members(self, members: Iterator[Source | Problem | None]) -> Iterator[Source | Problem]:
        for member in members:
            is_other = member is None or (isinstance(member, Source) and not member.is_video)
            self.others += is_other
            if member and (self.with_others or not is_other):
                yield member

    def _files(self, folder: Folder) -> Iterator[Source | Problem]:
        store, names = self.fetcher.root.store, FolderNames(folder)
        self.others += folder.passed_over
        for base in folder.files:
            name, is_hidden = folder.prefix + base, base.startswith(".")
            wanted = is_video(base) and not is_hidden
            if not wanted and not is_hidden and (kind := archive_kind(base)):
                if self.shard.holds(name):
                    yield from self._members(archive_members(self.fetcher, name, kind))
                else:
                    self.archives_elsewhere += 1
                continue
            wanted = wanted or self.is_listed(name)
            self.others += not wanted
            if wanted and not self._is_mine(name):
                continue
            if not wanted and (is_hidden or not self.with_others or not self.shard.holds(name)):
                continue
            if stat := folder.stats.get(base) or store.stat(name):
                yield Source(name, *stat, names.outputs(base) if wanted else (name,), wanted)
            elif wanted:
                is_link = os.path.islink(store.local_path(name) or "")
                message = "it is a link that leads nowhere" if is_link else "it cannot be reached"
                yield Problem(name, "missing", message)
