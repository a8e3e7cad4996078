"""The sources of one run: what discovery finds, narrowed by the lists and by the shard."""

import pickle
import posixpath
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from vidprep.compression.options import Options
from vidprep.corpus.layout import Layout
from vidprep.corpus.side_files import CAPTION_EXTENSIONS, owning_stem
from vidprep.errors import UsageError, logger
from vidprep.lists.entries import Selected, VideoList
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.file_types import without_extension
from vidprep.sources.shard import Shard
from vidprep.sources.source import Problem, Source
from vidprep.storage.store import Store
from vidprep.text import counted, name_bytes, name_of_bytes


class SideFile(NamedTuple):
    """A side file, and this run's videos beside whose outputs it goes as a caption."""

    source: Source
    ending: str
    """What follows its video's stem, such as `.en.txt`. Empty if it is copied just once."""
    videos: list[str]


class _Owners:
    """On-disk tables of the videos found, and of the side files waiting to be matched to them."""

    def __init__(self, database: sqlite3.Connection) -> None:
        database.executescript(
            "CREATE TABLE videos (stem, name, is_selected, is_mine, PRIMARY KEY (stem, name));"
            "CREATE TABLE waiting (source);"
        )
        self._database = database

    def add_video(self, name: str, *, is_selected: bool, is_mine: bool = False) -> None:
        row = name_bytes(without_extension(name)), name_bytes(name), is_selected, is_mine
        self._database.execute("REPLACE INTO videos VALUES (?, ?, ?, ?)", row)

    def add_side_file(self, source: Source) -> None:
        self._database.execute("INSERT INTO waiting VALUES (?)", (pickle.dumps(source),))

    def _videos(self, stem: str) -> list[tuple[bytes, bool, bool]]:
        query = "SELECT name, is_selected, is_mine FROM videos WHERE stem = ?"
        return self._database.execute(query, (name_bytes(stem),)).fetchall()

    def __contains__(self, stem: object) -> bool:
        return bool(self._videos(str(stem)))

    def side_files(self) -> Iterator[tuple[SideFile, bool]]:
        """Yield each side file with its videos, and whether any shard has selected one of them."""
        for (data,) in self._database.execute("SELECT source FROM waiting"):
            source: Source = pickle.loads(data)
            stem = owning_stem(source.name, self)
            videos = self._videos(stem) if stem else []
            own = [name_of_bytes(name) for name, _, is_mine in videos if is_mine]
            side_file = SideFile(source, source.name.removeprefix(stem) if stem else "", own)
            yield side_file, any(is_selected for _, is_selected, _ in videos)


class Selection:
    """The sources that a run must handle, yielded as they are found, and counts of the rest."""

    def __init__(
        self,
        fetcher: Fetcher,
        out: Store | None,
        options: Options,
        layout: Layout,
        videos: VideoList | None,
        database: sqlite3.Connection,
    ) -> None:
        self._root, self._shard = fetcher.root, options.shard
        self._layout, self._list = layout, videos
        # Whose side file one is, and whether a listed video is missing, shows only among them all.
        needs_owners = options.copy_other and (videos or layout.has_own_captions)
        self._owners = _Owners(database) if needs_owners else None
        self._sees_all = bool(videos or self._owners)
        shard = Shard() if self._sees_all else self._shard
        self.discovery = Discovery(fetcher, out, shard, options.copy_other, exclude=options.exclude)
        if videos:
            self.discovery.on_other = videos.offer_other
            self.discovery.is_listed = videos.lists_exactly
        self._mine = self._elsewhere = 0

    def _is_mine(self, item: Source | Problem) -> bool:
        return not self._sees_all or self._shard.holds(getattr(item, "archive", "") or item.name)

    def _found(self, on_found: Callable[[str], None]) -> Iterator[Source | Problem]:
        for item in self.discovery:
            on_found(item.name)
            if isinstance(item, Problem):
                self._root.check_after(item)
            elif self._owners and item.is_video:
                self._owners.add_video(item.name, is_selected=False)
            elif self._owners:
                self._owners.add_side_file(item)
            yield item

    def find(self, on_found: Callable[[str], None] = lambda name: None) -> Iterator[Selected]:
        """Yield the run's sources, but for `side_files`. Call `on_found` for unlisted ones too."""
        discovery, found, doubts = self.discovery, self._found(on_found), dict[str, str]()
        for selected in self._list.select(found) if self._list else map(Selected, found):
            item = selected.item
            if isinstance(item, Source) and not item.is_video:
                if not self._owners and not self._layout.keeps_in_tar(item):
                    yield selected
                continue
            is_mine = self._is_mine(item)
            if self._owners:
                self._owners.add_video(item.name, is_selected=True, is_mine=is_mine)
            self._mine, self._elsewhere = self._mine + is_mine, self._elsewhere + (not is_mine)
            if is_mine:
                for kind, doubt in (getattr(item, "doubts", None) or {}).items():
                    doubts.setdefault(kind, f"{item.name}: {doubt}")
                yield selected
        self._elsewhere += discovery.videos_elsewhere
        for message in (*discovery.unread.messages(), *doubts.values()):
            logger.warning("%s", message)
        if not (self._mine or self._elsewhere or discovery.archives_elsewhere):
            others = f", only {counted(discovery.others, 'other file')}" if discovery.others else ""
            raise UsageError(f"no videos found in {self._root.whole}{others}")
        self._root.check_reachable()  # If it went during the walk, the walk only ended early.

    def side_files(self, gone: Iterable[str]) -> Iterator[SideFile]:
        """After `find`, yield the side files that had to wait until all videos were known.

        `gone` are recorded videos that were not found, whose side files must not pass to others.
        """
        if not self._owners:
            return
        for name in gone:
            self._owners.add_video(name, is_selected=False)
        named = self._list.named_others() if self._list else set()
        for side_file, has_selected_video in self._owners.side_files():
            name = side_file.source.name
            is_named = name in named or posixpath.dirname(name) in named
            if self._list and not (has_selected_video or is_named):
                continue  # It would be an orphan.
            is_caption = side_file.ending and name.lower().endswith(CAPTION_EXTENSIONS)
            if is_caption and self._layout.has_own_captions:
                yield side_file  # It goes with its video, whichever shard its own name falls into.
            elif self._is_mine(side_file.source):
                yield SideFile(side_file.source, "", [])

    def video_count(self) -> tuple[int, Shard]:
        """Return how many videos were found, and the share of the corpus that they are."""
        if self.discovery.archives_elsewhere:  # Their members were not counted.
            return self._mine, self._shard
        return self._mine + self._elsewhere, Shard()
