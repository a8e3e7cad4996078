"""The walk over the source root, which yields videos as it finds them."""

import os
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate

from vidprep.errors import UsageError
from vidprep.sources import file_types
from vidprep.sources.archives import archive_members, lmdb_members
from vidprep.sources.fetching import Fetcher
from vidprep.sources.shard import Shard
from vidprep.sources.source import Problem, Source
from vidprep.storage.own_files import HEADER
from vidprep.storage.store import Folder, Stat, Store

_LOOK_AHEAD_FILES = 1000


class _Namesakes:
    """Index of a folder's entries by stem, to find those whose output names could clash."""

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
        """Return the entries that clash with `name`: for `a.avi`, `a.mkv`, `a/` or `a.avi.mp4`."""
        stems = dict.fromkeys((self._stem(name), name))
        return tuple(entry for stem in stems for entry in self._with_stem(stem) if entry != name)

    def _with_stem(self, stem: str) -> Iterator[str]:
        entries = self._entries
        # A match is the stem alone, or followed by "." or "/", which sort just before "0".
        bare, first, stop = (bisect_left(entries, stem + end) for end in ("", ".", "0"))
        for entry in (*entries[bare : min(bare + 1, first)], *entries[first:stop]):
            if self._stem(entry) == stem:
                yield entry


@dataclass
class Discovery:
    """An iterable over one shard's videos under the source root, which counts the other files."""

    fetcher: Fetcher
    out: Store | None = None
    shard: Shard = field(default_factory=Shard)
    with_others: bool = False
    """Whether to yield the files that are not videos too."""
    is_listed: Callable[[str], bool] = lambda name: False
    """Predicate for file names that count as videos whatever their extension."""
    exclude: Collection[str] = ()
    """Globs of videos to treat as non-video files, and of archives to leave unopened."""
    on_other: Callable[[str], None] = lambda name: None
    """Callback for the name of each excluded video, and of each folder that holds images."""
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
        for folder, is_output in _mark_earlier_outputs(root.store, folders):
            if folder.error and not folder.prefix:
                raise UsageError(f"cannot read {root.whole}: {folder.error}")
            if is_output:
                self.others += len(folder.files)
            elif not folder.error:
                yield from self._files(folder)
            elif self.shard.holds(name := folder.prefix[:-1]):
                yield Problem(name, "unreadable-folder", f"cannot list it: {folder.error}")

    def _is_mine(self, name: str) -> bool:
        if self.shard.holds(name):
            return True
        self.videos_elsewhere += 1
        return False

    def _excludes(self, name: str) -> bool:
        if is_left_out := file_types.is_excluded(name, self.exclude):
            self.on_other(name)
        return is_left_out

    def _holds_video(self, name: str) -> bool:
        with suppress(OSError), self.fetcher.root.store.open(name) as file:
            return file_types.starts_like_video(file.read(file_types.START_BYTES))
        return False

    def _members(self, members: Iterator[Source | Problem | None]) -> Iterator[Source | Problem]:
        for member in members:
            if isinstance(member, Source) and member.is_video and self._excludes(member.name):
                member.is_video = False
            if isinstance(member, Problem) or (member and member.is_video):
                yield member
                continue
            self.others += 1
            if member and self.with_others:
                yield member

    def _files(self, folder: Folder) -> Iterator[Source | Problem]:
        store, namesakes = self.fetcher.root.store, _Namesakes(folder)
        self.others += folder.passed_over
        if any(map(file_types.is_image, folder.files)):
            self.on_other(folder.prefix[:-1])
        for base in folder.files:
            name, is_hidden = folder.prefix + base, base.startswith(".")
            wanted = not is_hidden and (
                file_types.is_video(base)
                or (file_types.lacks_extension(base) and self._holds_video(name))
            )
            kind = None if wanted or is_hidden else file_types.archive_kind(base)
            if kind and not file_types.is_excluded(name, self.exclude):
                if self.shard.holds(name):
                    listed = folder.stats.get(base) or store.stat(name) or Stat(0, 0)
                    members = archive_members(self.fetcher, name, kind, listed, namesakes.of(base))
                    yield from self._members(members)
                    self.on_archive_end(Source(name, *listed, is_video=False))
                else:
                    self.archives_elsewhere += 1
                continue
            wanted = (wanted or self.is_listed(name)) and not self._excludes(name)
            if not wanted:
                self.others += 1
                if is_hidden or not self.with_others or not self.shard.holds(name):
                    continue
            elif not self._is_mine(name):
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


def _batches(folders: Iterable[Folder], size: int) -> Iterator[tuple[list[Folder], bool]]:
    """Group listings into batches of at least `size` files, each with True if more may follow."""
    batch, count = [], 0
    for folder in folders:
        batch.append(folder)
        if (count := count + len(folder.files)) >= size:
            yield batch, True
            batch, count = [], 0
    yield batch, False


def _mark_earlier_outputs(store: Store, folders: Iterable[Folder]) -> Iterator[tuple[Folder, bool]]:
    """Yield each folder listing, with True if it is in a subfolder that holds a vidprep.json.

    An object store lists in key order, so vidprep.json comes after most of its videos. Listings are
    therefore read a batch ahead, and only folders that go on past a batch cost an extra request.
    """
    is_remote = store.local_path("") is None
    has_header = lru_cache(maxsize=64)(lambda prefix: store.stat(prefix + HEADER) is not None)
    outputs: set[str] = set()
    for batch, goes_on in _batches(folders, _LOOK_AHEAD_FILES if is_remote else 0):
        outputs.update(each.prefix for each in batch if each.prefix and HEADER in each.files)
        if is_remote and goes_on:
            outputs.update(filter(has_header, _prefixes(batch[-1])))
        for folder in batch:
            yield folder, not outputs.isdisjoint(_prefixes(folder))


def _prefixes(folder: Folder) -> Iterator[str]:
    """Yield `a/` and `a/b/` for the folder `a/b/`."""
    return accumulate(f"{part}/" for part in folder.prefix.split("/")[:-1])
