"""A run's selection is what discovery finds, narrowed by `--list` and `--shard`."""

from collections.abc import Callable, Iterator

from vidprep.compression.clips import Captions, may_be_caption
from vidprep.compression.naming import is_kept_member
from vidprep.compression.options import Options
from vidprep.errors import UsageError
from vidprep.lists.selection import Selected, VideoList
from vidprep.sources.discovery import Discovery
from vidprep.sources.fetching import Fetcher
from vidprep.sources.shard import Shard, parse_shard
from vidprep.sources.source import ACCESS_FAULTS, Problem, Source
from vidprep.storage.store import Store
from vidprep.units import counted


class Selection:
    """A Selection yields the sources of this run as they are found, and counts the rest."""

    def __init__(
        self,
        fetcher: Fetcher,
        out: Store | None,
        options: Options,
        videos: VideoList | None,
        captions: Captions | None = None,
    ) -> None:
        """With `captions`, the files that may be captions go there in place of being yielded."""
        self._root, self.shard = fetcher.root, parse_shard(options.shard)
        self._list, self._captions, self._keeps_archives = videos, captions, options.keep_archives
        # To tell that a video is missing, or has a caption, every shard must see them all.
        self._sees_all = bool(videos or captions)
        self._discovery = Discovery(
            fetcher,
            out,
            Shard() if self._sees_all else self.shard,
            options.copy_other,
            exclude=options.exclude,
        )
        if videos:
            self._discovery.on_other = videos.offer_other
            self._discovery.is_listed = videos.lists_exactly
        self._mine = self._elsewhere = 0

    @property
    def other_files(self) -> int:
        return self._discovery.others

    @property
    def list_names(self) -> list[str]:
        return [each.name for each in self._list.lists] if self._list else []

    def on_archive_end(self, callback: Callable[[Source], None]) -> None:
        """Have `callback` hear of each archive, once all its members have been taken."""
        self._discovery.on_archive_end = callback

    def _found(self, on_found: Callable[[str], None]) -> Iterator[Source | Problem]:
        for item in self._discovery:
            if isinstance(item, Problem) and item.kind in ACCESS_FAULTS:
                self._root.check_reachable()
            on_found(item.name)
            if self._captions and self._list and getattr(item, "is_video", False):
                # Unless the list takes it, a video keeps its own caption.
                self._captions.add_video(item.name, is_mine=False)
            yield item

    def find(self, on_found: Callable[[str], None] = lambda name: None) -> Iterator[Selected]:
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
            place = getattr(item, "archive", "") or item.name
            is_mine = not self._sees_all or self.shard.holds(place)
            if self._captions and is_video:
                self._captions.add_video(item.name, is_mine=is_mine)
            elif self._captions and isinstance(item, Source) and may_be_caption(item):
                self._captions.add(item, is_mine=is_mine)
                continue
            if not is_mine:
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
