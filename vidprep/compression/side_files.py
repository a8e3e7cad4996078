"""The copies that side files still need in OUT, and the copied lists that `remap` must mend."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from vidprep.compression.job import Job, Outcome, RemainingWork, Run
from vidprep.compression.selection import SideFile
from vidprep.compression.stored import Stored
from vidprep.corpus.naming import side_file_name
from vidprep.corpus.side_files import stem_in_out
from vidprep.errors import UsageError
from vidprep.lists.formats import errors_prefixed, read_table
from vidprep.lists.matching import normalise_path
from vidprep.lists.names import VideoField, find_video_column
from vidprep.manifest.records import OK
from vidprep.sources.file_types import is_video
from vidprep.sources.source import Source
from vidprep.storage.own_files import HEADER, SNAPSHOT
from vidprep.text import unescape

_LEROBOT_INFO = "meta/info.json"
_LIST_EXTENSIONS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet")
_LISTS_TO_CHECK, _NAMES_TO_CHECK, _LARGEST_BYTES = 30, 50, 200 << 20


class SideFiles:
    """The judge of which copies of side files are done, and which a run must still make."""

    def __init__(self, run: Run, stored: Stored) -> None:
        self._layout, self._stored, self._index = run.layout, stored, stored.index
        self.lists = _CopiedLists(run)

    def remaining_work(self, source: Source) -> RemainingWork:
        self.lists.offer(source)
        name = side_file_name(source, self._index)
        if name in (HEADER, SNAPSHOT):
            return RemainingWork(source, None, Outcome())
        if any(record.status == OK for record in self._index.records_of(source.name)):
            warning = f"{source.name} was compressed before it was excluded, so it was not copied"
            return RemainingWork(source, None, Outcome(warnings=[warning]))
        return self._copies(source, [name])

    def after_videos(self, side_files: Iterable[SideFile]) -> Iterator[RemainingWork]:
        """Yield the work for side files that have waited until their videos' outputs are made."""
        for source, ending, videos in side_files:
            records = (record for video in videos for record in self._index.records_of(video))
            clips = (each for each in records if each.status == OK and self._layout.produced(each))
            if not ending:
                yield self.remaining_work(source)
            elif names := [stem_in_out(record) + ending for record in clips]:
                yield self._copies(source, names)

    def _copies(self, source: Source, names: list[str]) -> RemainingWork:
        """Make a job of the copies under these `names` that are missing or may be outdated."""
        job, outcome = Job(source, source.name), Outcome()
        for name in names:
            previous = self._index.side_file(name)
            if twin := self._stored.names.twin_of_side_file(name, source.name):
                outcome.warnings.append(
                    f"{source.name} was not copied: OUT ignores case, and has {twin}"
                )
                continue
            if previous and previous.sha256 and self._stored.size(name) is not None:
                if (holder := unescape(previous.source)) != source.name:
                    warning = f"{source.name} was not copied: {name} is the copy of {holder}"
                    outcome.warnings.append(warning)
                    continue
                is_same_size = previous.source_bytes == source.size
                if is_same_size and previous.source_mtime == (source.archive_mtime or source.mtime):
                    continue
            job.copies[name] = previous
        return RemainingWork(source, job if job.copies else None, outcome)


class _CopiedLists:
    """The first few copied side files that may be lists, to be checked for outdated names."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._names: list[str] = []

    def offer(self, item: Source) -> None:
        if item.archive or len(self._names) == _LISTS_TO_CHECK:
            return
        is_caption = any(map(is_video, item.namesakes))
        is_list = item.name.lower().endswith(_LIST_EXTENSIONS) and item.size < _LARGEST_BYTES
        if is_list and not is_caption and not self._run.options.dry_run:
            self._names.append(item.name)

    def stale(self) -> list[tuple[str, str]]:
        """Return the place in SRC, and in OUT, of each list that needs `remap`."""
        source, out = self._run.source.store, self._run.out
        return [(str(source.child(n)), str(out.child(n))) for n in self._names if self._is_stale(n)]

    def _is_stale(self, name: str) -> bool:
        source, out = self._run.source.store, self._run.out
        if f"/{name}".endswith(f"/{_LEROBOT_INFO}"):
            return b'"video_path"' in (data := out.read(name) or b"") and data == source.read(name)
        with suppress(UsageError), errors_prefixed(name):
            table = read_table(out.child(name).root)
            column = find_video_column(table, (), None, is_segmented=False)
            video = VideoField(table, column, is_segmented=False)
            names = (each.name for row in table.rows for each in video.mentions(row))
            # An MP4 keeps its name, so the others are tried first.
            listed = sorted(filter(is_video, names), key=lambda path: path.endswith(".mp4"))
            for path in islice(listed, _NAMES_TO_CHECK):
                for folder in (posixpath.dirname(name), ""):
                    place = normalise_path(posixpath.join(folder, path))
                    is_inside = not place.startswith(("/", "../"))
                    if is_inside and source.stat(place) and not out.stat(place):
                        return True
        return False
