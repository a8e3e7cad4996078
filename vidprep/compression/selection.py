"""A run's selection is what discovery finds, narrowed by `--list` and `--shard`."""

from collections.abc import Iterator

from vidprep.compression.job import Run
from vidprep.errors import UsageError
from vidprep.lists.selection import Selected, VideoList
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.shard import Shard, parse_shard
from vidprep.sources.source import Problem
from vidprep.units import counted


class Selection:
    """A Selection yields the sources of this run as they are found, and counts the rest."""

    def __init__(self, run: Run, fetcher: Fetcher) -> None:
        options, self._source = run.options, run.source.whole
        self.shard = parse_shard(options.shard)
        self._discovery = Discovery(fetcher, run.out, self.shard, options.copy_other)
        self._list = None
        if options.list:
            columns = options.column, options.start_column, options.end_column
            self._list = VideoList(options.list, self._source.root, *columns)
            # To tell that a video is missing, every shard must see them all.
            self._discovery.shard, self._discovery.is_listed = Shard(), self._list.lists_exactly
        self._mine = self._elsewhere = 0

    @property
    def other_files(self) -> int:
        return self._discovery.others

    def __iter__(self) -> Iterator[Selected]:
        discovery, videos = self._discovery, self._list
        for selected in videos.select(discovery) if videos else map(Selected, discovery):
            item = selected.item
            is_video = isinstance(item, Problem) or item.is_video
            if videos and not self.shard.holds(getattr(item, "archive", "") or item.name):
                self._elsewhere += is_video
                continue
            self._mine += is_video
            yield selected
        self._elsewhere += discovery.videos_elsewhere
        if not (self._mine or self._elsewhere or discovery.archives_elsewhere):
            others = f", only {counted(discovery.others, 'other file')}" if discovery.others else ""
            raise UsageError(f"no videos found in {self._source}{others}")

    def video_count(self) -> tuple[int, Shard]:
        """Return how many videos were found, and the share of the corpus that they are."""
        if self._discovery.archives_elsewhere:  # Their members were not counted.
            return self._mine, self.shard
        return self._mine + self._elsewhere, Shard()
