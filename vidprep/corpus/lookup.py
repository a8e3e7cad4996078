"""The matching of the names in a list to the sources that a corpus has recorded."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from itertools import chain
from typing import Any, Self

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.frame_times import frame_clock
from vidprep.errors import UsageError, VideoError
from vidprep.lists.guesses import Videos
from vidprep.lists.matching import Match, Matcher, Readings, describe_ambiguity
from vidprep.lists.names import Mention
from vidprep.lists.reading import ListReading
from vidprep.lists.table import StoredVideos
from vidprep.manifest.index import read_pruned
from vidprep.manifest.records import PRUNED, Done, Record, only_done, was_found
from vidprep.manifest.versions import has_same_archive
from vidprep.media.description import Images, Span, by_operation
from vidprep.settings import option
from vidprep.sources.file_types import is_video
from vidprep.sources.frame_folders import image_numbers
from vidprep.sources.frame_numbers import FrameClock


class Recorded:
    """The names of a corpus's compressed sources, with its failed and pruned records."""

    def __init__(self, corpus: Corpus, compressed: Collection[str], failed: list[Record]) -> None:
        self.corpus, self.compressed, self.failed = corpus, compressed, failed
        self.pruned = read_pruned(corpus.out)

    @classmethod
    def read(cls, corpus: Corpus) -> Self:
        compressed, failed = {}, []
        for record in corpus.records():
            if isinstance(record, Done):
                compressed[record.source_name] = True
            else:
                failed.append(record)
        return cls(corpus, compressed, failed)

    def videos(self, more: Callable[[], Iterable[str]] = tuple) -> Videos:
        """Return the sources that were ever found, and `more`, as what a list may name."""
        others = [each.source_name for each in (*self.failed, *self.pruned) if was_found(each)]
        root, out = self.corpus.header.source_root, self.corpus.out.root
        return Videos(root, lambda: chain(self.compressed, others, more()), out)


class UnknownVideo(UsageError):
    """The error for a listed name that fits no record."""


class SourceLookup:
    """The sources, current or pruned, that the names in one list mean."""

    def __init__(self, recorded: Recorded, reading: ListReading, listed: list[Readings]) -> None:
        self._corpus, self._reading, self._listed = recorded.corpus, reading, listed
        self._exact = () if reading.folder else recorded.compressed
        """The sources that match without a search when a list gives their exact name."""
        others = [*dict.fromkeys(each for each in listed if each[0] not in self._exact)]
        # A listed name that was once missing must not hide a file that matches it now.
        self._found, absent = reading.new_matcher(others), list[tuple[str, bool]]()
        for is_current, records in ((False, recorded.pruned), (True, recorded.failed)):
            for record in records:
                is_missing = record.error and record.error.kind in ("missing", PRUNED)
                if is_missing and not was_found(record):
                    absent.append((record.source_name, is_current))
                else:
                    self._found.offer(record.source_name, is_current)
        for name in recorded.compressed if others else ():
            self._found.offer(name, True)
        self._missing = reading.new_matcher(others if absent else ())
        for name, is_current in absent:
            self._missing.offer(name, is_current)
        if reading.table.stored_videos:
            self._check_same_videos(reading.table.stored_videos)

    def _check_same_videos(self, videos: StoredVideos) -> None:
        """Raise UsageError if a list that holds its videos is not the file that was compressed."""
        listed = self.matched()
        doubtful = {
            each.source_name: each.source_crc
            for each in self._corpus.records()
            if each.source_name in listed and not has_same_archive(each, lambda _: videos.stat)
        }
        for name, crc in videos.checksums() if doubtful else ():
            match = self._match((name,))
            if match and any(doubtful.get(source, crc) != crc for source in match.sources):
                raise UsageError(
                    f"it is not the file that was compressed: {name} is another video now. "
                    f"Run compress with {option('overwrite', True)}, and then prune"
                )

    def new_matcher(self, root: str) -> Matcher[Any]:
        """Return an empty Matcher for the list's names, among the files under `root`."""
        return self._reading.new_matcher(set(self._listed), root)

    def _match(self, readings: Readings) -> Match[bool] | None:
        if (name := readings[0]) in self._exact:
            return Match(name, False, "any", {name: True})
        return self._found.match(readings)

    def matched(self) -> set[str]:
        """Return the sources that were found, and that some listed name fits best."""
        return self._found.matched() | {name for name, *_ in self._listed if name in self._exact}

    def has_file(self, mention: Mention) -> bool:
        """Tell whether a name fits a source that `compress` found, whether or not it failed."""
        return self._match(mention.readings) is not None

    @cached_property
    def _clocks(self) -> dict[str, FrameClock]:
        listed, clocks = self.matched(), dict[str, FrameClock]()
        for record in only_done(self._corpus.records()):
            name = record.source_name
            if name in listed and (name not in clocks or clocks[name].is_even):
                clocks[name] = frame_clock(record)
        return clocks

    def in_seconds(self, span: Span, source: str) -> Span | None:
        """Return a listed span in seconds, or None if it counts frames of a failed source."""
        if not (counting := self._reading.bounds and self._reading.bounds.counting):
            return span
        try:
            return counting.seconds(span, self._clocks[source]) if source in self._clocks else None
        except VideoError as error:
            raise UsageError(f"{source}: {error.message}") from None

    @cached_property
    def _numbering(self) -> dict[str, tuple[Images, float]]:
        """The numbering and the duration of each listed folder of frames."""
        listed = self.matched()
        return {
            record.source_name: (step, record.before.duration)
            for record in self._corpus.records()
            if record.source_name in listed and record.before
            if (step := by_operation(record.transforms).get("images"))
        }

    def listed_part(self, mention: Mention) -> Span | None:
        """Return the seconds that a row's images cover, or None if they span their whole folder."""
        if not mention.images or not (numbering := self._numbering.get(self.find(mention)[0])):
            return None
        step, duration = numbering
        if not (numbers := image_numbers(list(dict.fromkeys(mention.images)), step["rate"])):
            raise UsageError(f"its images in {mention.name} are not a sequence")
        start, last = (
            float(n - step["first"]) / step["rate"] for n in (min(numbers), max(numbers))
        )
        if numbers != sorted(numbers) or start < 0 or last >= duration:
            raise UsageError(f"its images are out of order, or {mention.name} lacks some of them")
        gap = (last - start) / max(1, len(numbers) - 1) + 1 / step["rate"] / 2
        is_whole = start < gap and last + gap + 1 / step["rate"] > duration
        return None if is_whole else (start, last + 1 / step["rate"])

    def find(self, mention: Mention) -> tuple[str, Match[bool]]:
        """Return the source that a name means, and how it matches. Raise unless there is one."""
        found, missing = self._match(mention.readings), self._missing.match(mention.readings)
        if found and not missing and len(found.sources) == 1:
            return next(iter(found.sources)), found
        match = found or missing
        # A whole path that is missing does not mean a namesake in a deeper folder.
        if found and missing and is_video(mention.name) and mention.name in missing.sources:
            match = missing if found.base == "any" and mention.name not in found.sources else found
        if match is None:
            advice = f", with {option('frame_folders', 30)} or their rate" if mention.images else ""
            raise UnknownVideo(
                f"the manifest does not know {mention.name}; compress it first{advice}"
            )
        current = [name for name, is_current in match.sources.items() if is_current]
        if len(current) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_ambiguity(current)}")
        return next(iter(current or match.sources)), match
