"""The sources of one run: what discovery finds, narrowed by the lists and by the shard."""

from collections.abc import Callable, Iterator

from vidprep.compression.options import Options
from vidprep.errors import UsageError, logger
from vidprep.lists.entries import Selected, VideoList
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.shard import Shard
from vidprep.sources.source import ArchiveEnd, Problem, Source
from vidprep.storage.store import Store
from vidprep.text import counted


class Selection:
    """The sources that a run must handle, yielded as they are found, and counts of the rest."""

    def __init__(
        self,
        fetcher: Fetcher,
        out: Store | None,
        options: Options,
        videos: VideoList | None,
        *,
        with_others: bool = False,
    ) -> None:
        self._root, self._shard, self._list = fetcher.root, options.shard, videos
        # Whether a listed video is missing shows only among all shards' videos.
        shard = Shard() if videos else self._shard
        self.discovery = Discovery(fetcher, out, shard, with_others, exclude=options.exclude)
        self.discovery.is_strict = options.strict
        if videos:
            self.discovery.on_other = videos.offer_other
            self.discovery.is_wanted = videos.lists_exactly
        self._mine = self._elsewhere = 0
        self._doubts: dict[str, str] = {}
        """One warning for each kind of doubt about a source."""
        self.on_found: Callable[[str], None] = lambda name: None
        """Callback for the name of each source, listed or not."""
        self.on_video: Callable[[str, bool, bool], None] | None = None
        """Callback for each video, with whether it is selected, and whether it is this shard's."""

    def is_mine(self, item: Source | Problem) -> bool:
        return not self._list or self._shard.holds(item.archive or item.name)

    def find(self) -> Iterator[Selected | ArchiveEnd]:
        """Yield the run's videos, all side files, and the end of each archive."""
        discovery, videos = self.discovery, self._list
        for item in discovery.with_archive_ends():
            if isinstance(item, ArchiveEnd):
                yield item
                continue
            self.on_found(item.name)
            if isinstance(item, Problem):
                self._root.check_after(item)
            elif not item.is_video:
                yield Selected(item)
            elif self.on_video and videos:
                self.on_video(item.name, False, False)
            if videos:
                yield from filter(self._take, videos.offer(item))
            elif isinstance(item, Problem) or item.is_video:
                yield from filter(self._take, [Selected(item)])
        yield from filter(self._take, videos.remaining() if videos else ())
        self._elsewhere += discovery.videos_elsewhere
        for message in (*discovery.unread.messages(), *self._doubts.values()):
            logger.warning("%s", message)
        if not (self._mine or self._elsewhere or discovery.archives_elsewhere):
            others = f", only {counted(discovery.others, 'other file')}" if discovery.others else ""
            raise UsageError(f"no videos found in {self._root.whole}{others}")
        self._root.check_reachable()  # A root that vanishes mid-walk only ends the walk early.

    def _take(self, selected: Selected) -> bool:
        """Count a selected video, note its doubts, and tell whether it is this shard's."""
        is_mine = self.is_mine(item := selected.item)
        self._mine, self._elsewhere = self._mine + is_mine, self._elsewhere + (not is_mine)
        if self.on_video:
            self.on_video(item.name, True, is_mine)
        if is_mine and isinstance(item, Source) and item.doubts:
            for kind, doubt in item.doubts.items():
                self._doubts.setdefault(kind, f"{item.name}: {doubt}")
        return is_mine

    def video_count(self) -> tuple[int, Shard]:
        """Return how many videos were found, and the share of the corpus that they are."""
        if self.discovery.archives_elsewhere:  # Their members were not counted.
            return self._mine, self._shard
        return self._mine + self._elsewhere, Shard()
