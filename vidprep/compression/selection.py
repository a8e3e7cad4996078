"""A run's selection is what discovery finds, narrowed by `--list` and `--shard`."""

from collections.abc import Callable, Iterator

from vidprep.compression.job import Run
from vidprep.compression.naming import is_kept_member
from vidprep.errors import UsageError
from vidprep.lists.selection import Selected, VideoList
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.shard import Shard, parse_shard
from vidprep.sources.source import ACCESS_FAULTS, Problem, Source
from vidprep.units import counted


class Selection:
    """A Selection yields the sources of this run as they are found, and counts the rest."""

    def __init__(self, run: Run, fetcher: Fetcher) -> None:
        options, self._root = run.options, run.source
        self.shard = parse_shard(options.shard)
        self._discovery = Discovery(
            fetcher, run.out, self.shard, options.copy_other, exclude=options.exclude
        )
        self._list, self._keeps_archives = None, options.keep_archives
        if options.list:
            self._list = VideoList(options.list, self._root.whole.root, options.columns)
            self._discovery.on_other = self._list.offer_other
            # To tell that a video is missing, every shard must see them all.
            self._discovery.shard, self._discovery.is_listed = Shard(), self._list.lists_exactly
        self._mine = self._elsewhere = 0

    @property
    def other_files(self) -> int:
        return self._discovery.others

    @property
    def list_name(self) -> str | None:
        return self._list.name if self._list else None

    def on_archive_end(self, callback: Callable[[Source], None]) -> None:
        """Have `callback` hear of each archive, once all its members have been taken."""
        self._discovery.on_archive_end = callback

    def _found(self, on_found: Callable[[str], None]) -> Iterator[Source | Problem]:
        for item in self._discovery:
            if isinstance(item, Problem) and item.kind in ACCESS_FAULTS:
                self._root.check_reachable()
            on_found(item.name)
            yield item

    def find(self, on_found: Callable[[str], None]) -> Iterator[Selected]:
        """Yield the run's sources. `on_found` also hears of those that a list leaves out."""
        discovery, videos, found = self._discovery, self._list, self._found(on_found)
        for selected in videos.select(found) if videos else map(Selected, found):
            item = selected.item
            if (
                isinstance(item, Source)
                and not item.is_video
                and is_kept_member(item, self._keeps_archives)
            ):
                continue  # It is copied with its tar.
            is_video = isinstance(item, Problem) or item.is_video
            if videos and not self.shard.holds(getattr(item, "archive", "") or item.name):
                self._elsewhere += is_video
                continue
            self._mine += is_video
            yield selected
        self._elsewhere += discovery.videos_elsewhere
        if not (self._mine or self._elsewhere or discovery.archives_elsewhere):
            others = f", only {counted(discovery.others, 'other file')}" if discovery.others else ""
            raise UsageError(f"no videos found in {self._root.whole}{others}")
        self._root.check_reachable()  # If it went during the walk, the walk only ended early.

    def video_count(self) -> tuple[int, Shard]:
        """Return how many videos were found, and the share of the corpus that they are."""
        if self._discovery.archives_elsewhere:  # Their members were not counted.
            return self._mine, self.shard
        return self._mine + self._elsewhere, Shard()
