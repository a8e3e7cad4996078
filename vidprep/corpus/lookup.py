"""The matching of the names in a list to the sources that a corpus has recorded."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from vidprep.corpus.corpus import Corpus
from vidprep.errors import UsageError
from vidprep.lists.evidence import Videos
from vidprep.lists.matching import Match, Matcher, describe_ambiguity
from vidprep.lists.names import Mention
from vidprep.lists.reading import ListReading
from vidprep.lists.table import StoredVideos
from vidprep.manifest.index import read_pruned
from vidprep.manifest.records import PRUNED, was_found
from vidprep.manifest.versions import has_same_archive
from vidprep.media.description import Images, Span, by_operation
from vidprep.settings import option
from vidprep.sources.file_types import is_video
from vidprep.sources.frame_folders import image_numbers


def recorded_videos(corpus: Corpus, *, with_outputs: bool = False) -> Videos:
    """Return the sources that a corpus has ever found, as what a list may name."""

    # Chunks are named by bare numbers, which any column of numbers would fit.
    with_outputs = with_outputs and not corpus.layout.is_one_stream

    def names() -> Iterator[str]:
        for record in filter(was_found, chain(corpus.records(), read_pruned(corpus.out))):
            yield record.source_name
            if with_outputs and record.output_name not in (None, record.source_name):
                yield record.output_name or ""

    return Videos(corpus.header.source_root, names, corpus.out.root)


class UnknownVideo(UsageError):
    """The error for a listed name that fits no record."""


class SourceLookup:
    """The sources, current or pruned, that the names in one list mean."""

    def __init__(self, corpus: Corpus, reading: ListReading, mentions: Iterable[Mention]) -> None:
        listed, root = {mention.readings for mention in mentions}, corpus.header.source_root
        self._evidence, self._listed = reading.evidence, listed
        # A listed name that was once missing must not hide a file that answers to it now.
        self._found, absent = self.new_matcher(root), list[tuple[str, bool]]()
        self.pruned, self._corpus = read_pruned(corpus.out), corpus
        for is_current, records in ((False, self.pruned), (True, corpus.records())):
            for record in records:
                if (
                    record.error
                    and record.error.kind in ("missing", PRUNED)
                    and not was_found(record)
                ):
                    absent.append((record.source_name, is_current))
                else:
                    self._found.offer(record.source_name, is_current)
        self._missing = self.new_matcher(root) if absent else Matcher[bool]((), root)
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
            match = self._found.match((name,))
            if match and any(doubtful.get(source, crc) != crc for source in match.sources):
                raise UsageError(
                    f"it is not the file that was compressed: {name} is another video now. "
                    f"Run compress with {option('overwrite', True)}, and then prune"
                )

    def new_matcher(self, root: str) -> Matcher[Any]:
        """Return an empty Matcher for the list's names, among the files under `root`."""
        return self._evidence.new_matcher(self._listed, root)

    def matched(self) -> set[str]:
        """Return the sources that were found, and that some listed name fits best."""
        return self._found.matched()

    def has_file(self, mention: Mention) -> bool:
        """Tell whether a name fits a source that `compress` found, whether or not it failed."""
        return self._found.match(mention.readings) is not None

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
        if not mention.images or not (own := self._numbering.get(self.find(mention)[0])):
            return None
        step, duration = own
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
        found, missing = self._found.match(mention.readings), self._missing.match(mention.readings)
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
