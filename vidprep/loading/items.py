"""The items of a dataset over a list: the outputs that each row means."""

import gc
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.layout import Spans, Stretch
from vidprep.corpus.lookup import Recorded, SourceLookup, UnknownVideo
from vidprep.errors import UsageError, logger
from vidprep.lists.formats import errors_prefixed
from vidprep.lists.json_parts import is_split
from vidprep.lists.listing import Listing, list_name
from vidprep.lists.matching import Matcher, describe_ambiguity
from vidprep.lists.names import Mention
from vidprep.lists.reading import ListReading
from vidprep.lists.table import FROM_PYTHON, Row, are_exceptions
from vidprep.lists.times import as_times, time_pairs
from vidprep.loading.labels import ItemFields, Origin, captions
from vidprep.loading.outputs import Outputs
from vidprep.settings import option
from vidprep.text import printable

_WHOLE = array("d", Stretch(0, 0)[2:])


class _Finder:
    """The outputs that a list's names mean. A name may be a source's, or else an output's."""

    def __init__(self, outputs: Outputs, lookup: SourceLookup) -> None:
        self._outputs, self._lookup = outputs, lookup
        self._spans: dict[range, Spans] = {}

    @cached_property
    def _files(self) -> Matcher[int]:
        matcher = self._lookup.new_matcher(self._outputs.out.root)
        for at in range(len(self._outputs)):
            matcher.offer(self._outputs.names(at)[1], at)
        return matcher

    def outputs_of(self, mention: Mention) -> tuple[range, str]:
        """Return the numbers of the outputs that a name means, and the reading of it that fits."""
        try:
            source, match = self._lookup.find(mention)
        except UnknownVideo:
            fault = f"the corpus does not know {mention.name}"
        else:
            if (first := self._outputs.firsts.get(source)) is not None:
                return self._outputs.of_source(first), match.reading
            if match.sources[source]:
                raise UsageError(f"{source} failed to compress")
            fault = f"{source} was pruned"
            # Another source's output may have taken this very path since. A mere namesake,
            # as in another folder, does not count.
            successor = self._files.match(mention.readings)
            if not successor or source not in successor.sources:
                raise UsageError(fault)
        if not (file := self._files.match(mention.readings)):
            raise UsageError(fault)
        if len(file.sources) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_ambiguity(file.sources)}")
        (at,) = file.sources.values()
        return range(at, at + 1), file.reading

    def spans(self, numbers: range) -> Spans:
        if len(numbers) > 1 and numbers not in self._spans:
            self._spans[numbers] = self._outputs.spans(numbers)
        return self._spans.get(numbers) or self._outputs.spans(numbers)


class _Builder:
    """The items of a list's rows as they are found, and why each other row has none."""

    def __init__(self, recorded: Recorded, outputs: Outputs, reading: ListReading) -> None:
        self._outputs, self._reading = outputs, reading
        self._is_cut = recorded.corpus.layout.has_segments
        self.origins: list[Origin] = []
        self.ranges, self.spans = array("i"), array("d")
        self.faults: dict[Row, str] = {}
        self._misfits: list[Row] = []
        self._timed = 0
        self._whole_sources: set[range] = set()
        self._parts = {part for part in reading.table.parts if is_split(part)}
        rows, names = self._names()
        listed = [name.readings for name in names if isinstance(name, Mention)]
        self._lookup = SourceLookup(recorded, reading, listed)
        self._finder = _Finder(outputs, self._lookup)
        for row, name in zip(rows, names, strict=True):
            if isinstance(name, Mention):
                self._add(row, name)
            else:
                self._add_whole(row, outputs.of_source(name))

    def _names(self) -> tuple[list[Row], list[Mention | int]]:
        """Return every name in the list, and the row of each.

        To spare memory, a source's exact path is replaced by the number of its first output.
        """
        reading, rows, names = self._reading, [], list[Mention | int]()
        needs_names = reading.bounds or reading.folder or reading.table.stored_videos
        firsts = {} if needs_names else self._outputs.firsts
        for row in reading.table.rows:
            try:
                if not (mentions := reading.mentions(row)):
                    raise UsageError("it names no video")
            except UsageError as error:
                self.faults[row] = str(error)
                continue
            for each in mentions:
                is_plain = len(each.readings) == 1 and not each.images
                names.append(firsts.get(each.name, each) if is_plain else each)
                rows.append(row)
        return rows, names

    def _add_whole(self, row: Row, numbers: range, name: str | None = None) -> None:
        """Add the items of a row that has no times."""
        self._parts.add(row.part)
        if self._is_cut and len(numbers) > 1:
            self._check_rows_are_apart(numbers)
        for number in range(len(captions(row) or [row])) if row.has_captions else (0,):
            self._add_items(Origin(row, number, None, name), numbers)

    def _add(self, row: Row, mention: Mention) -> None:
        """Add the items that one name in a row gives."""
        bounds = self._reading.bounds
        try:
            numbers, name = self._finder.outputs_of(mention)
            segments = bounds.segments(row) if bounds else ()
            if mention.images and not bounds and (part := self._lookup.listed_part(mention)):
                self._add_items(Origin(row, 0, part), numbers)
                return
        except UsageError as error:
            self.faults.setdefault(row, str(error))
            return
        if not bounds:
            self._add_whole(row, numbers, name if len(mention.readings) > 1 else None)
            return
        self._parts.add(row.part)
        for number, segment in enumerate(segments):
            is_filled = any(time not in (None, "") for time in segment.times)
            self._timed += is_filled
            try:
                source = self._outputs.names(numbers.start)[0]
                span = self._lookup.in_seconds(bounds.span(segment), source)
                self._add_items(Origin(row, number, span), numbers)
            except UsageError as error:  # The row's other segments still count.
                self.faults.setdefault(row, str(error))
                self._misfits += [row] if is_filled else []

    def _add_items(self, origin: Origin, numbers: range) -> None:
        outputs, span = self._outputs, origin.span
        if len(numbers) == 1 and not span:
            self.ranges.extend((numbers.start, numbers.stop))
            self.spans += _WHOLE
            self.origins.append(origin)
            return
        if not (items := outputs.stretches(numbers, self._finder.spans(numbers), span)) and span:
            name = outputs.names(numbers.start)[0]
            raise UsageError(f"no output of {name} has {span[0]:g} to {span[1]:g} s")
        # Lists round their times, and some count a video's last second whole.
        bounds = self._reading.bounds
        if span and bounds and bounds.is_unasked and span[1] > 1.05 * outputs.duration(numbers) + 1:
            raise UsageError(f"it ends at {span[1]:g} s, well after its video")
        for item in items:
            self.ranges.extend(item[:2])
            self.spans.extend(item[2:])
            self.origins.append(origin)

    def _check_rows_are_apart(self, numbers: range) -> None:
        """Refuse rows that could each mean any segment of one video, which would mix labels."""
        if numbers in self._whole_sources:
            raise UsageError(
                f"several rows name {self._outputs.names(numbers.start)[0]}, which the corpus "
                "holds in several segments; tell them apart with start_column and end_column"
            )
        self._whole_sources.add(numbers)

    def check_reading(self) -> None:
        """Refuse a mixture of splits, and times that were not asked for and do not fit."""
        if len(parts := [part for part in self._reading.table.parts if part in self._parts]) > 1:
            name = "".join(each.column or each.template or "" for each in self._reading.fields)
            ways = (option("column", f"{part}.{name}") for part in parts[:5])
            raise UsageError(f"it has several lists of rows. Choose one: {' or '.join(ways)}")
        bounds, odd = self._reading.bounds, len(self._misfits)
        if bounds and bounds.is_unasked and not are_exceptions(odd, self._timed - odd):
            raise UsageError(
                f"its start and end do not fit their videos as seconds, as in "
                f"{self._misfits[0].where}. If they count frames, give {as_times('start', 'end')}, "
                f"{option('time_unit', 'frames')}; if the videos are already cut, "
                + option("start_column", False)
            )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would walk millions of new rows again and again."""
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
        if len(choices.column) > 1:
            raise UsageError("an item has one video; make a Clips for each column")
        recorded = Recorded(corpus, outputs.firsts, outputs.failed)
        # Chunks are named by bare numbers, which any column of numbers would fit.
        renamed = range(len(outputs) * (outputs.has_new_names and not corpus.layout.is_one_stream))
        videos = recorded.videos(lambda: (outputs.names(at)[1] for at in renamed))
        with errors_prefixed(list_name(listed)):
            reading = ListReading(listed, choices, videos, takes_times_unasked=True)
            found = _Builder(recorded, outputs, reading)
            found.check_reading()
            origins, ranges, spans, faults = found.origins, found.ranges, found.spans, found.faults
            del found  # The fields then reuse the memory of its search.
            outputs.firsts.clear()
            outputs.failed.clear()
            fields = ItemFields(
                reading, origins, lambda at, count: outputs.frame_count_error(ranges[2 * at], count)
            )
            kept = fields.good()
            faults |= fields.bad_rows
            first = next(filter(faults.__contains__, reading.table.rows), None) if faults else None
            example = printable(f"{first.where}: {faults[first]}") if first else ""
            if not kept:
                example = example.removesuffix(f"; {FROM_PYTHON}")
                advice = f"see {option('column')}, or {FROM_PYTHON}"
                raise UsageError(f"none of its rows has an output. {example}; {advice}")
        self._ranges, self._spans = ranges, spans
        if fields.bad_rows:
            places = [2 * at + side for at in kept for side in (0, 1)]
            self._ranges = array("i", (ranges[at] for at in places))
            self._spans = array("d", (spans[at] for at in places))
        self._fields = fields.flat(kept)
        used = {origins[at].row for at in kept}
        in_part = len(used & faults.keys())
        reading.report(len(used), len(faults) - in_part, in_part, example)
        has_template = any(field.template for field in reading.fields)
        if not (reading.bounds or has_template or choices.has_no_times):
            for pair in time_pairs(reading.table.columns)[:1]:
                message = "%s: %s and %s bound the items only with %s"
                logger.warning(message, reading.file, *pair, as_times(*pair))

    def __len__(self) -> int:
        return len(self._ranges) // 2

    def __getitem__(self, index: int) -> Stretch:
        first, stop = self._ranges[2 * index : 2 * index + 2]
        return Stretch(first, stop, *self._spans[2 * index : 2 * index + 2])

    @property
    def keys(self) -> list[str]:
        return [*self._fields]

    def fields(self, index: int) -> dict[str, Any]:
        return {name: column[index] for name, column in self._fields.items()}
