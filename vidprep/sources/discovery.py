"""The walk over the source root, which yields videos as it finds them."""

import os
from bisect import bisect_left
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import accumulate
from posixpath import basename

from vidprep import extras
from vidprep.errors import UsageError
from vidprep.sources import file_types
from vidprep.sources.archives import archive_members, lmdb_members
from vidprep.sources.fetching import ARCHIVE_ERRORS, Fetcher
from vidprep.sources.frame_folders import FrameGatherer, frames_among
from vidprep.sources.shard import Shard
from vidprep.sources.source import ArchiveEnd, Problem, Source
from vidprep.sources.split_archives import Split, part_name
from vidprep.sources.unread import Unread
from vidprep.storage.own_files import HEADER
from vidprep.storage.store import Folder, Stat, Store

Found = Source | Problem | ArchiveEnd
_LOOK_AHEAD_FILES = 1000


class _Namesakes:
    """Index of a folder's entries by stem, to find those whose output names could clash."""

    def __init__(self, folder: Folder) -> None:
        self._entries = sorted((*folder.files, *(f"{name}/" for name in folder.folders)))

    @staticmethod
    def _stem(entry: str) -> str:
        if entry.endswith("/") and not entry.endswith(".mp4/"):
            return entry[:-1]
        stem = entry.rpartition(".")[0] or entry
        return file_types.without_extension(entry) if stem[-4:].lower() == ".tar" else stem

    def of(self, name: str) -> tuple[str, ...]:
        """Return the entries that clash with `name`: for `a.avi`, `a.mkv`, `a/` or `a.avi.mp4`."""
        entries, stem = self._entries, self._stem(name)
        at = bisect_left(entries, stem)
        following = entries[at + 1] if at + 1 < len(entries) else ""
        if at < len(entries) and entries[at] == name and not following.startswith(stem):
            return ()  # As nearly always, no other entry even begins alike.
        stems = dict.fromkeys((stem, name))
        return tuple(entry for stem in stems for entry in self.with_stem(stem) if entry != name)

    def with_stem(self, stem: str) -> Iterator[str]:
        entries = self._entries
        # A match is the stem alone, or followed by "." or "/", which sort just before "0".
        bare, first, stop = (bisect_left(entries, stem + end) for end in ("", ".", "0"))
        for entry in (*entries[bare : min(bare + 1, first)], *entries[first:stop]):
            if self._stem(entry) == stem:
                yield entry


@dataclass
class Discovery:
    """An iterable over one shard's videos under the source root. It counts the other files."""

    fetcher: Fetcher
    out: Store | None = None
    shard: Shard = field(default_factory=Shard)
    with_others: bool = False
    """Whether to yield the files that are not videos too."""
    is_wanted: Callable[[str], bool] = lambda name: False
    """Predicate for file names that count as videos whatever their extension."""
    exclude: Collection[str] = ()
    """Globs of videos to treat as non-video files, and of archives to leave unopened."""
    on_other: Callable[[str], None] = lambda name: None
    """Callback for the name of each excluded video, and of each folder that holds images."""
    is_strict: bool = False
    """Whether a tar that may be an unfinished download is a Problem."""
    others: int = 0
    videos_elsewhere: int = 0
    archives_elsewhere: int = 0
    unread: Unread = field(default_factory=Unread)
    _splits_seen: set[str] = field(default_factory=set)
    _rivals: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The videos beside a folder that have its name, by the folder's path."""

    def __iter__(self) -> Iterator[Source | Problem]:
        return (item for item in self.with_archive_ends() if not isinstance(item, ArchiveEnd))

    def with_archive_ends(self) -> Iterator[Found]:
        root = self.fetcher.root
        if root.is_lmdb:
            yield from self._members(lmdb_members(self.fetcher, self._claims))
            return
        folders = [Folder("", [root.only])] if root.only else root.store.walk(avoid=self.out)
        gatherer = FrameGatherer(root)
        for folder, is_output in _mark_earlier_outputs(root.store, folders):
            if root.frame_rate:
                yield from self._frame_folders(gatherer.finish(folder.prefix))
            if folder.error and not folder.prefix:
                raise UsageError(f"cannot read {root.whole}: {folder.error}")
            if is_output:
                self.others += len(folder.files)
            elif not folder.error:
                frames = dict.fromkeys(frames_among(folder, root))
                gatherer.add_listed(folder, frames)
                yield from self._files(folder, frames)
            elif self.shard.holds(name := folder.prefix[:-1]):
                yield Problem(name, "unreadable-folder", f"cannot list it: {folder.error}")
        yield from self._frame_folders(gatherer.finish())

    def _frame_folders(self, found: Iterable[Source | Problem]) -> Iterator[Source | Problem]:
        for item in found:
            if isinstance(item, Source) and not item.is_video:
                self.others += 1
                if self.with_others and self.shard.holds(item.name):
                    yield item
            elif self._claims(item.name):
                if isinstance(item, Source):
                    item.namesakes = self._rivals.pop(item.name, ())
                yield item

    def _claims(self, name: str) -> bool:
        """Tell whether a video is this shard's, and count it if it is another's."""
        if self.shard.holds(name):
            return True
        self.videos_elsewhere += 1
        return False

    def _holds_side_file(self, name: str, namesakes: _Namesakes) -> bool:
        """Tell whether a side file is this shard's. It goes with its video, if it has one."""
        folder, slash, stem = name.rpartition("/")
        while self.shard.total > 1 and (stem := stem.rpartition(".")[0]):
            has_frames = self.fetcher.root.frame_rate
            videos = [
                folder + slash + entry.removesuffix("/")
                for entry in namesakes.with_stem(stem)
                if not file_types.is_excluded(folder + slash + entry, self.exclude)
                if file_types.is_video(entry) or entry == stem or (has_frames and entry[-1] == "/")
            ]
            if videos:
                return any(map(self.shard.holds, videos))
        return self.shard.holds(name)

    def _excludes(self, name: str) -> bool:
        if is_left_out := file_types.is_excluded(name, self.exclude):
            self.on_other(name)
        return is_left_out

    def _holds_video(self, name: str) -> bool:
        with suppress(OSError), self.fetcher.root.store.open(name) as file:
            start = file.read(file_types.START_BYTES)
            if file_types.archive_kind_by_start(start) == "tar" and not part_name(basename(name)):
                self.unread.add(name, "tar with no extension", "add .tar to its name")
            return file_types.starts_like_video(start)
        return False

    def _members(self, members: Iterator[Source | Problem | None]) -> Iterator[Source | Problem]:
        for member in members:
            if isinstance(member, Source) and member.is_video and self._excludes(member.name):
                member.is_video = False
            if isinstance(member, Problem) or (member and member.is_video):
                self.unread.offer_video()
                yield member
                continue
            self.others += 1
            if member and not file_types.is_excluded(member.name, self.exclude):
                self.unread.offer_file(member.name, is_member=True)
            if member and self.with_others:
                yield member

    def _holds_members(self, name: str) -> bool:
        """Tell whether a file that is named like an archive is one. Parquet may be a mere table."""
        if file_types.archive_kind(name) != "parquet" or not self.shard.holds(name):
            return True
        if not extras.installed("pyarrow"):
            advice = "if it holds videos, install the extra parquet"
            self.unread.add(name, "file in Parquet", advice)
            return False
        with suppress(*ARCHIVE_ERRORS):  # The listing of its members reports any damage.
            return bool(self.fetcher.archive(name, "parquet").columns)
        return True

    def _archive(
        self, name: str, listed: Stat | None, namesakes: tuple[str, ...]
    ) -> Iterator[Found]:
        if not self.shard.holds(name):
            self.archives_elsewhere += 1
        elif file_types.is_unsupported_archive(name):
            why = "vidprep reads tar, zip and Parquet files; unpack this one, or exclude it"
            yield Problem(name, "unsupported-archive", why)
        else:
            listed = listed or self.fetcher.stat(name) or Stat(0, 0)
            yield from self._members(archive_members(self.fetcher, name, listed, namesakes))
            doubt = "the zeros are an unfinished download, unless it was packed with tar -b"
            if self.fetcher.has_long_padding and self.is_strict:
                yield Problem(name, "damaged-archive", f"it ends in many zeros; {doubt}", name)
            elif self.fetcher.has_long_padding:
                self.unread.add(name, "run of zeros at a tar's end", doubt)
            yield ArchiveEnd(name, listed)

    def _split_archive(
        self, split: Split, part: str, prefix: str, namesakes: _Namesakes
    ) -> Iterator[Found]:
        """Yield the members of a split archive when the first of its parts is met."""
        name = prefix + split.name
        if name in self._splits_seen:
            return
        self._splits_seen.add(name)
        if not file_types.archive_kind(name):
            advice = f"if it is an archive, {split.missing} is missing or damaged"
            self.unread.add(part, "set of numbered files", advice)
        elif (joined := self.fetcher.root.store.stat(name)) is None or self.fetcher.root.only:
            yield from self._archive(name, None, namesakes.of(split.name))
        elif split.parts and joined.size != (self.fetcher.stat_of_parts(name) or joined).size:
            self.unread.add(part, "split archive", f"{name} has its name and another size")

    def _files(self, folder: Folder, frames: Container[str]) -> Iterator[Found]:
        store, namesakes = self.fetcher.root.store, _Namesakes(folder)
        self.others += folder.passed_over
        if any(map(file_types.is_image, folder.files)):
            self.on_other(folder.prefix[:-1])
        for inner in folder.folders if self.fetcher.root.frame_rate else ():
            if rivals := tuple(filter(file_types.is_video, namesakes.of(f"{inner}/"))):
                self._rivals[folder.prefix + inner] = rivals
        for base in folder.files:
            if base in frames:
                continue
            name, is_hidden = folder.prefix + base, base.startswith(".")
            wanted = not is_hidden and (
                file_types.is_video(base)
                or (file_types.lacks_extension(base) and self._holds_video(name))
            )
            if not (wanted or is_hidden or file_types.is_excluded(name, self.exclude)):
                splits = self.fetcher.splits_in(folder.prefix[:-1]) if part_name(base) else {}
                if split := splits.get(base):
                    yield from self._split_archive(split, name, folder.prefix, namesakes)
                    if file_types.archive_kind(split.name):
                        continue
                elif file_types.is_unsupported_archive(base) or (
                    file_types.archive_kind(base) and self._holds_members(name)
                ):
                    yield from self._archive(name, folder.stats.get(base), namesakes.of(base))
                    continue
                self.unread.offer_file(name, is_member=False)
                self.unread.offer_list(store, name, partial(namesakes.of, base))
            wanted = (wanted or self.is_wanted(name)) and not self._excludes(name)
            if not wanted:
                self.others += 1
                if is_hidden or not self.with_others or not self._holds_side_file(name, namesakes):
                    continue
            else:
                self.unread.offer_video()
                if not self._claims(name):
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
    return Problem(name, "unreadable", "it cannot be reached; check the permissions of its folder")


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
    is_remote = not store.is_local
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
