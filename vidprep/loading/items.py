"""The items of a dataset over a list: the outputs that each row means."""

import gc
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.layout import Spans, Stretch
from vidprep.corpus.lookup import SourceLookup, UnknownVideo, recorded_videos
from vidprep.errors import UsageError, logger
from vidprep.lists.evidence import are_exceptions
from vidprep.lists.formats import errors_prefixed
from vidprep.lists.json_parts import is_split
from vidprep.lists.listing import Listing, list_name
from vidprep.lists.matching import Matcher, describe_ambiguity
from vidprep.lists.names import Mention
from vidprep.lists.reading import ListReading
from vidprep.lists.table import Row
from vidprep.lists.times import as_times, time_pairs
from vidprep.loading.labels import ItemFields, Origin, captions
from vidprep.loading.outputs import Outputs
from vidprep.settings import option
from vidprep.text import printable


class _Finder:
    """The outputs that a list's names mean. A name may be a source's, or else an output's."""

    def __init__(self, outputs: Outputs, lookup: SourceLookup) -> None:
        self._outputs, self._lookup = outputs, lookup
        matched = lookup.matched()
        self._ranges = {name: own for name, own in outputs.ranges() if name in matched}
        self._spans: dict[range, Spans] = {}

    @cached_property
    def _files(self) -> Matcher[int]:
        matcher = self._lookup.new_matcher(self._outputs.out.root)
        for at in range(len(self._outputs)):
            matcher.offer(self._outputs.names(at)[1], at)
        return matcher

    def outputs_of(self, mention: Mention, row: Row) -> range:
        """Return the numbers of the outputs that a name means, or raise UsageError."""
        fault = f"the corpus does not know {mention.name}"
        with suppress(UnknownVideo):
            source, match = self._lookup.find(mention)
            if own := self._ranges.get(source):
                row.choose_reading(match.reading)
                return own
            if match.sources[source]:
                raise UsageError(f"{source} failed to compress")
            fault = f"{source} was pruned"
            # Another source's output may have taken its name since, but a namesake is no heir.
            heir = self._files.match(mention.readings)
            if not heir or source not in heir.sources:
                raise UsageError(fault)
        if not (file := self._files.match(mention.readings)):
            raise UsageError(fault)
        if len(file.sources) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_ambiguity(file.sources)}")
        row.choose_reading(file.reading)
        (at,) = file.sources.values()
        return range(at, at + 1)

    def spans(self, own: range) -> Spans:
        if len(own) > 1 and own not in self._spans:
            self._spans[own] = self._outputs.spans(own)
        return self._spans.get(own) or self._outputs.spans(own)


class _Builder:
    """The items of a list's rows as they are found, and why each other row has none."""

    def __init__(self, corpus: Corpus, outputs: Outputs, reading: ListReading) -> None:
        self._outputs, self._reading, self._is_cut = outputs, reading, corpus.layout.is_listed
        self.origins: list[Origin] = []
        self.ranges, self.spans = array("i"), array("d")
        self.faults: dict[Row, str] = {}
        self._misfits: list[Row] = []
        self._timed = 0
        self._whole_sources: set[range] = set()
        self._parts = {part for part in reading.table.parts if is_split(part)}
        mentions = list(self._mentions())
        every = (mention for _, own in mentions for mention in own)
        self._lookup = SourceLookup(corpus, reading, every)
        self._finder = _Finder(outputs, self._lookup)
        for row, own in mentions:
            for mention in own:
                self._add(row, mention)

    def _mentions(self) -> Iterator[tuple[Row, list[Mention]]]:
        for row in self._reading.table.rows:
            try:
                if not (mentions := self._reading.mentions(row)):
                    raise UsageError("it names no video")
                yield row, mentions
            except UsageError as error:
                self.faults[row] = str(error)

    def _add(self, row: Row, mention: Mention) -> None:
        """Add the items that one name in a row gives."""
        bounds = self._reading.bounds
        try:
            own = self._finder.outputs_of(mention, row)
            segments = bounds.segments(row) if bounds else []
            if not bounds and (part := self._lookup.listed_part(mention)):
                self._add_items(Origin(row, 0, part), own)
                return
        except UsageError as error:
            self.faults.setdefault(row, str(error))
            return
        self._parts.add(row.part)
        if not bounds:
            self._check_rows_are_apart(own)
            for number in range(len(captions(row) or [row])):
                self._add_items(Origin(row, number), own)
            return
        for number, segment in enumerate(segments):
            is_filled = any(time not in (None, "") for time in segment.times)
            self._timed += is_filled
            try:
                self._add_items(Origin(row, number, bounds.span(segment)), own)
            except UsageError as error:  # The row's other segments still count.
                self.faults.setdefault(row, str(error))
                self._misfits += [row] if is_filled else []

    def _add_items(self, origin: Origin, own: range) -> None:
        outputs, span = self._outputs, origin.span
        if len(own) == 1 and not span:
            items = [Stretch(own.start, own.stop)]
        elif not (items := outputs.stretches(own, self._finder.spans(own), span)) and span:
            name = outputs.names(own.start)[0]
            raise UsageError(f"no output of {name} has {span[0]:g} to {span[1]:g} s")
        # Lists round their times, and some count a video's last second whole.
        bounds = self._reading.bounds
        if span and bounds and bounds.is_unasked and span[1] > 1.05 * outputs.duration(own) + 1:
            raise UsageError(f"it ends at {span[1]:g} s, well after its video")
        for item in items:
            self.ranges.extend(item[:2])
            self.spans.extend(item[2:])
            self.origins.append(origin)

    def _check_rows_are_apart(self, own: range) -> None:
        """Refuse rows that could each mean any segment of one video, which would mix labels."""
        if not self._is_cut or len(own) == 1:
            return
        if own in self._whole_sources:
            raise UsageError(
                f"several rows name {self._outputs.names(own.start)[0]}, which the corpus holds in "
                "several segments; tell them apart with start_column and end_column"
            )
        self._whole_sources.add(own)

    def check_reading(self) -> None:
        """Refuse a mixture of splits, and times that were not asked for and do not fit."""
        if len(parts := [part for part in self._reading.table.parts if part in self._parts]) > 1:
            video = self._reading.video
            name = video and (video.column or video.template)
            ways = (option("column", f"{part}.{name}") for part in parts[:5])
            raise UsageError(f"it has several lists of rows. Choose one: {' or '.join(ways)}")
        bounds, odd = self._reading.bounds, len(self._misfits)
        if bounds and bounds.is_unasked and not are_exceptions(odd, self._timed - odd):
            raise UsageError(
                f"its start and end do not fit their videos as seconds, as in "
                f"{self._misfits[0].where}. If they count frames, or the videos are already "
                f"cut, give {option('start_column', False)}; or else {as_times('start', 'end')}"
            )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause Python's search for cycles, which would walk millions of new rows again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class ListedItems:
    """The items of a list, and the other fields of their rows, in flat arrays."""

    @_collector_paused()
    def __init__(self, corpus: Corpus, outputs: Outputs, listing: Listing) -> None:
        if len(listing.lists) > 1:
            raise UsageError("Clips takes one list; join several datasets with ConcatDataset")
        (listed,), choices = listing
        with errors_prefixed(list_name(listed)):
            videos = recorded_videos(corpus, with_outputs=True)
            reading = ListReading(listed, choices, videos, takes_times_unasked=True)
            found = _Builder(corpus, outputs, reading)
            found.check_reading()
            origins, ranges, faults = found.origins, found.ranges, found.faults
            fields = ItemFields(
                reading, origins, lambda at, count: outputs.frame_count_error(ranges[2 * at], count)
            )
            kept = [at for at, origin in enumerate(origins) if origin.row not in fields.bad_rows]
            faults |= fields.bad_rows
            first = next((row for row in reading.table.rows if row in faults), None)
            example = printable(f"{first.where}: {faults[first]}") if first else ""
            if not kept:
                raise UsageError(f"none of its rows has an output. {example}")
        self._ranges = array("i", (ranges[2 * at + side] for at in kept for side in (0, 1)))
        self._spans = array("d", (found.spans[2 * at + side] for at in kept for side in (0, 1)))
        self._fields = fields.flat(kept)
        used = {origins[at].row for at in kept}
        in_part = len(used & faults.keys())
        reading.report(len(used), len(faults) - in_part, in_part, example)
        has_template = reading.video and reading.video.template
        if not (reading.bounds or has_template or choices.has_no_times):
            for pair in time_pairs(reading.table.columns)[:1]:
                message = (
                    "%s: %s and %s bound the items only if start_column and end_column name them"
                )
                logger.warning(message, reading.file, *pair)

    def __len__(self) -> int:
        return len(self._ranges) // 2

    def __getitem__(self, index: int) -> Stretch:
        first, stop = self._ranges[2 * index : 2 * index + 2]
        return Stretch(first, stop, *self._spans[2 * index : 2 * index + 2])

    def fields(self, index: int) -> dict[str, Any]:
        return {name: column[index] for name, column in self._fields.items()}
