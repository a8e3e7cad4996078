"""The records of the outputs that a row of an annotation file stands for, and their frame times."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import TypeVar

from vidprep.corpus import frame_times
from vidprep.corpus.lookup import Recorded, SourceLookup
from vidprep.errors import UsageError, VidprepError
from vidprep.lists.matching import Match, Matcher, NearMatches
from vidprep.lists.names import Mention
from vidprep.manifest.records import Done, Record, only_done, was_found
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.sources.archives import SourceFinder
from vidprep.sources.file_types import is_excluded, is_image
from vidprep.sources.source import SourceRoot

T = TypeVar("T")
SLACK_SECONDS = 1
"""How far a listed time may lie outside its video, since datasets round their times."""
_NO_TIMES = "{} has a variable frame rate, and the file with its timestamps is gone or changed"


def _use_file(root: SourceRoot, name: str, size: int, use: Callable[[str], T]) -> T:
    """Call `use` with a local path to a file or an archive's member that has the recorded size."""
    with SourceFinder(root) as finder:
        file = finder.find(name)
        if file is None or file.size != size:
            raise UsageError(_NO_TIMES.format(name))
        with finder.local(file) as path:
            return use(path)


class RowOutputs:
    """A corpus's records, looked up by the names and times in one annotation file."""

    def __init__(self, recorded: Recorded, lookup: SourceLookup) -> None:
        self._corpus, self._lookup = recorded.corpus, lookup
        self._records: dict[str, dict[Span | None, Record]] = {}
        for record in (*recorded.pruned, *self._corpus.records()):
            self._records.setdefault(record.source_name, {})[record.span] = record
        self._seconds = lru_cache(maxsize=256)(self._read_seconds)

    @cached_property
    def _copied(self) -> Matcher[bool]:
        """The folders of images and the excluded videos that OUT holds as they were."""
        header = self._corpus.header
        matcher = self._lookup.new_matcher(header.source_root)
        for folder in self._corpus.out.walk():
            if any(map(is_image, folder.files)):
                matcher.offer(folder.prefix[:-1], True)
            for name in folder.files if header.exclude else ():
                if is_excluded(folder.prefix + name, header.exclude):
                    matcher.offer(folder.prefix + name, True)
        return matcher

    def is_copied(self, mention: Mention) -> bool:
        """Tell whether a name means images or an excluded video that OUT has a copy of."""
        return not self._lookup.has_file(mention) and bool(self._copied.match(mention.readings))

    def hint(self, mentions: list[Mention], column: str | None) -> str | None:
        """Name the source nearest to the listed names, and a setting that would match it."""
        near = NearMatches([mention.name for mention in mentions], column)
        for record in filter(was_found, self._corpus.records()):
            near.offer(record.source_name)
        return near.hint()

    def find(self, mention: Mention, segment: Span | None) -> tuple[Match[bool], list[Record]]:
        """Return how a name matches, and the records of the row's outputs or of its failure."""
        (source, match), layout = self._lookup.find(mention), self._corpus.layout
        if self._lookup.listed_part(mention):
            raise UsageError(f"it lists only a part of {source}, which no one file stands for")
        by_span = self._records[source]
        if segment and not (segment := self._lookup.in_seconds(segment, source)):
            return match, [next(iter(by_span.values()))]  # All of its records are failures.
        known = next((record for record in by_span.values() if record.before), None)
        if known and layout.is_one_stream:
            raise UsageError(f"{source} was split into chunks, so no one file stands for this row")
        if (
            layout.has_segments
            and segment is None
            and match.sources[source]
            and None not in by_span
        ):
            advice = f"give {option('start_column')} and {option('end_column')}"
            raise UsageError(f"{source} was cut into segments; {advice}")
        if known and known.span and segment and not layout.has_segments:
            raise UsageError(f"{source} was cut into clips as a whole, not by this row's times")
        records = [by_span.get(span) for span in layout.due(segment, known)]
        if all(records):
            found = [record for record in records if record]
            return match, [record for record in found if not record.error] or found[:1]
        # Without its outputs, a row is dropped only if its failure, or its pruning, is recorded.
        failure = by_span.get(segment) or by_span.get(None)
        if not match.sources[source] or (not known and not layout.has_segments):
            failure = next(iter(by_span.values()))
        if failure and failure.error:
            return match, [failure]
        what = f"the segment {segment} of {source}" if segment else f"outputs of {source}"
        raise UsageError(f"the manifest lacks {what}; compress it first")

    def _read_seconds(self, source: str, span: Span | None) -> Sequence[float]:
        by_span, out = self._records[source], self._corpus.out
        (record,) = only_done([by_span[span]])
        if frame_times.lacks_source_times(record):
            with suppress(VidprepError):
                add_times = partial(frame_times.with_source_times, only_done(by_span.values()))
                root = self._corpus.source_root()
                timed = _use_file(root, source, record.before.bytes, add_times)
                by_span.update((each.span, each) for each in timed)
            if frame_times.lacks_source_times(record := next(only_done([by_span[span]]))):
                raise UsageError(_NO_TIMES.format(record.source))
        read = partial(_use_file, SourceRoot(out, out), record.output_name, record.after.bytes)
        return frame_times.frame_times(record).seconds(lambda: read(frame_times.read_timestamps))

    def time_of(self, record: Done, frame: int) -> float:
        return self._seconds(record.source_name, record.span)[frame]

    def frame_at(self, record: Done, seconds: float) -> int:
        """Return the output frame that is nearest to a listed time, the earlier in a tie."""
        start, end = record.span or (0, record.before.duration)
        if not start - SLACK_SECONDS <= seconds <= end + SLACK_SECONDS:
            fault = f"{seconds:.2f} s lies outside {record.output}"
            raise UsageError(f"{fault}, which ends at {end:g} s")
        moment = frame_times.picture_time(seconds, self._corpus.recipe, record.start_offset or 0)
        return frame_times.nearest(self._seconds(record.source_name, record.span), moment)
