"""This run's share of the source: discovery, narrowed by a list and a shard."""

from collections.abc import Iterator

from vidprep.corpus.discovery import Discovery
from vidprep.corpus.selection import Selected, VideoList
from vidprep.corpus.shard import Shard, parse_shard
from vidprep.corpus.source import Fetcher, Problem
from vidprep.corpus.status import note_total
from vidprep.corpus.store import Store
from vidprep.errors import UsageError
from vidprep.run.options import Options
from vidprep.units import counted


class Search:
    def __init__(self, fetcher: Fetcher, out: Store, options: Options) -> None:
        self._source, self._out = fetcher.root.whole, out
        self.shard = parse_shard(options.shard)
        self._discovery = Discovery(fetcher, out, self.shard, options.copy_other)
        self._list = None
        if options.list:
            columns = options.column, options.start_column, options.end_column
            self._list = VideoList(options.list, self._source.root, *columns)
            # To tell that a video is missing, every shard must see them all.
            self._discovery.shard, self._discovery.is_listed = Shard(), self._list.names_outright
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

    def note_size(self, owner: str) -> None:
        if self._discovery.archives_elsewhere:
            note_total(self._out, self._mine, self.shard, owner)
        else:
            note_total(self._out, self._mine + self._elsewhere, Shard(), owner)
