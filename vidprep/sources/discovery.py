"""Discovery walks SRC, and yields its videos as it finds them."""

import os
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from vidprep.errors import UsageError
from vidprep.sources.archives import archive_members, lmdb_members
from vidprep.sources.earlier_outputs import mark_earlier_outputs
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import (
    START_BYTES,
    archive_kind,
    is_excluded,
    is_image,
    is_video,
    lacks_extension,
    starts_like_video,
)
from vidprep.sources.shard import Shard
from vidprep.sources.source import Problem, Source
from vidprep.storage.store import Folder, Stat, Store


class _Namesakes:
    """This index of a folder finds the entries whose outputs could clash with a file's."""

    def __init__(self, folder: Folder) -> None:
        self._entries = sorted((*folder.files, *(f"{name}/" for name in folder.folders)))

    @staticmethod
    def _stem(entry: str) -> str:
        if entry.endswith("/") and not entry.endswith(".mp4/"):
            return entry[:-1]
        if entry[-7:].lower() == ".tar.gz":
            return entry[:-7]
        return entry.rpartition(".")[0] or entry

    def of(self, name: str) -> tuple[str, ...]:
        """Return, for `a.avi`, entries such as `a.mkv`, `a/`, `a.mp4/` and `a.avi.mp4`."""
        stems = dict.fromkeys((self._stem(name), name))
        return tuple(entry for stem in stems for entry in self._with_stem(stem) if entry != name)

    def _with_stem(self, stem: str) -> Iterator[str]:
        entries = self._entries
        # Each is the stem itself, or goes on with a dot or a slash, which sort just before "0".
        bare, first, stop = (bisect_left(entries, stem + end) for end in ("", ".", "0"))
        for entry in (*entries[bare : min(bare + 1, first)], *entries[first:stop]):
            if self._stem(entry) == stem:
                yield entry


@dataclass
class Discovery:
    """A Discovery yields one shard's videos, and counts the other files."""

    fetcher: Fetcher
    out: Store | None = None
    shard: Shard = field(default_factory=Shard)
    with_others: bool = False
    """With this, it also yields the files that are not videos."""
    is_listed: Callable[[str], bool] = lambda name: False
    """A file for which this is true counts as a video, whatever its extension."""
    exclude: Collection[str] = ()
    """A video that matches one of these globs counts as another file."""
    on_other: Callable[[str], None] = lambda name: None
    """This hears of each excluded video, and of each folder that holds images."""
    on_archive_end: Callable[[Source], None] = lambda archive: None
    others: int = 0
    videos_elsewhere: int = 0
    archives_elsewhere: int = 0

    def __iter__(self) -> Iterator[Source | Problem]:
        root = self.fetcher.root
        if root.is_lmdb:
            yield from self._members(lmdb_members(self.fetcher, self._is_mine))
            return
        folders = [Folder("", [root.only])] if root.only else root.store.walk(avoid=self.out)
        for folder, is_output in mark_earlier_outputs(root.store, folders):
            if folder.error and not folder.prefix:
                raise UsageError(f"cannot read {root.whole}: {folder.error}")
            if is_output:
                self.others += len(folder.files)
            elif not folder.error:
                yield from self._files(folder)
            elif self.shard.holds(name := folder.prefix[:-1]):
                yield Problem(name, "unreadable-folder", f"cannot list it: {folder.error}")

    def _is_mine(self, name: str) -> bool:
        is_mine = self.shard.holds(name)
        self.videos_elsewhere += not is_mine
        return is_mine

    def _excludes(self, name: str) -> bool:
        if is_left_out := is_excluded(name, self.exclude):
            self.on_other(name)
        return is_left_out

    def _holds_video(self, name: str) -> bool:
        with suppress(OSError), self.fetcher.root.store.open(name) as file:
            return starts_like_video(file.read(START_BYTES))
        return False

    def _members(self, members: Iterator[Source | Problem | None]) -> Iterator[Source | Problem]:
        for member in members:
            if isinstance(member, Source) and member.is_video and self._excludes(member.name):
                member.is_video = False
            is_other = member is None or (isinstance(member, Source) and not member.is_video)
            self.others += is_other
            if member and (self.with_others or not is_other):
                yield member

    def _files(self, folder: Folder) -> Iterator[Source | Problem]:
        store, namesakes = self.fetcher.root.store, _Namesakes(folder)
        self.others += folder.passed_over
        if any(map(is_image, folder.files)):
            self.on_other(folder.prefix[:-1])
        for base in folder.files:
            name, is_hidden = folder.prefix + base, base.startswith(".")
            wanted = not is_hidden and (
                is_video(base) or (lacks_extension(base) and self._holds_video(name))
            )
            kind = None if wanted or is_hidden else archive_kind(base)
            if kind and not is_excluded(name, self.exclude):
                if self.shard.holds(name):
                    listed = folder.stats.get(base) or store.stat(name) or Stat(0, 0)
                    members = archive_members(self.fetcher, name, kind, listed, namesakes.of(base))
                    yield from self._members(members)
                    self.on_archive_end(Source(name, *listed, is_video=False))
                else:
                    self.archives_elsewhere += 1
                continue
            wanted = (wanted or self.is_listed(name)) and not self._excludes(name)
            self.others += not wanted
            if wanted and not self._is_mine(name):
                continue
            if not wanted and (is_hidden or not self.with_others or not self.shard.holds(name)):
                continue
            if stat := folder.stats.get(base) or store.stat(name):
                yield Source(name, *stat, wanted, namesakes=namesakes.of(base))
            elif wanted:
                yield _unreachable(store, name)


def _unreachable(store: Store, name: str) -> Problem:
    if os.path.islink(store.local_path(name) or ""):
        return Problem(name, "missing", "it is a link that leads nowhere")
    if store.is_absent(name):
        return Problem(name, "missing", "it was removed after its folder was listed")
    return Problem(name, "unreadable", "it cannot be reached; may its folder be entered?")
