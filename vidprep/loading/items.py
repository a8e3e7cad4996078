"""This module matches the rows of a list to outputs, which gives the items of a dataset."""

import logging
import math
from array import array
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from vidprep.compression.layout import Layout
from vidprep.errors import UsageError
from vidprep.lists.fields import Columns, Mention, VideoField, span_fields
from vidprep.lists.matching import Matcher, describe_ambiguity, folder_within
from vidprep.lists.reading import IN_MEMORY, Listed, errors_prefixed, list_file, read_table
from vidprep.lists.table import Row
from vidprep.loading.columns import flat_column
from vidprep.loading.labels import Origin, item_fields, warn_of_unused_times, with_obvious_times
from vidprep.loading.outputs import Outputs
from vidprep.manifest.header import Header
from vidprep.media.description import Span
from vidprep.text import printable
from vidprep.units import counted

logger = logging.getLogger("vidprep")
LISTED_PRECISION = 0.0011
"""Lists and the names of outputs round their times to milliseconds."""


class Item(NamedTuple):
    """An Item is a stretch of source time, in the outputs from `first` up to `stop`."""

    first: int
    stop: int
    start: float = -math.inf
    end: float = math.inf


def _clips_within(spans: dict[int, Span], span: Span) -> list[int]:
    """Return the clips that were cut from a span, or if there are none, all that lie in it."""
    start, end = span
    inside = [at for at, (a, b) in spans.items() if start <= a and b <= end + LISTED_PRECISION]
    back_to_back = []
    for at in inside:
        if abs(spans[at][0] - start) < LISTED_PRECISION:
            back_to_back.append(at)
            start = spans[at][1]
    return back_to_back or inside


class _Finder:
    """A _Finder finds the outputs that a name and a span mean. A name may be an output's too."""

    def __init__(
        self,
        outputs: Outputs,
        header: Header,
        file: str,
        mentions: list[Mention],
        prefix: str | None,
    ) -> None:
        self._outputs, self._layout = outputs, Layout.parse(header.layout)
        roots, listed = (header.source_root, outputs.out.root), {each.readings for each in mentions}
        folder = "" if file == IN_MEMORY else folder_within(file, *roots)
        self._sources = Matcher[int | None](listed, roots[0], folder=folder, prefix=prefix)
        for at in range(outputs.failures):
            self._sources.offer(outputs.failed[at], None)
        for at in reversed(range(len(outputs))):  # So that a source's first output counts.
            self._sources.offer(outputs.names(at)[0], at)
        unknown = {readings for readings in listed if not self._sources.match(readings)}
        self._files = Matcher[int | None](unknown, roots[1], folder=folder, prefix=prefix)
        for at in range(len(outputs) if unknown else 0):
            self._files.offer(outputs.names(at)[1], at)

    def outputs_of(self, mention: Mention, row: Row) -> range:
        as_source = self._sources.match(mention.readings)
        if not (match := as_source or self._files.match(mention.readings)):
            raise UsageError(f"the corpus does not know {mention.name}")
        if len(match.sources) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_ambiguity(match)}")
        ((name, first),) = match.sources.items()
        if first is None:
            raise UsageError(f"{name} failed to compress")
        row.choose_reading(match.reading)
        stop = first + 1
        while as_source and stop < len(self._outputs) and self._outputs.names(stop)[0] == name:
            stop += 1
        return range(first, stop)

    def items(self, own: range, span: Span | None) -> list[Item]:
        outputs, is_chunked = self._outputs, self._layout.kind == "chunks"
        if span is None:
            return [Item(own.start, own.stop)] if is_chunked else [Item(at, at + 1) for at in own]
        start, end = span
        if self._layout.kind == "whole":
            found = [Item(own.start, own.stop, *span)] * (start < outputs.duration(own.start))
        else:
            spans = {at: (outputs.spans[2 * at], outputs.spans[2 * at + 1]) for at in own}
            if is_chunked:
                near = [at for at, (a, b) in spans.items() if a < end and start < b]
                found = [Item(near[0], near[-1] + 1, *span)] if near else []
            elif self._layout.has_clips:
                found = [Item(at, at + 1) for at in _clips_within(spans, span)]
            else:
                same = [Item(at, at + 1) for at in own if spans[at] == span]
                around = (at for at, (a, b) in spans.items() if a <= start and end <= b)
                ahead = outputs.listed_ahead(own.start)
                found = same or [Item(at, at + 1, start - ahead, end - ahead) for at in around][:1]
        if not found:
            raise UsageError(
                f"no output of {outputs.names(own.start)[0]} has {start:g} to {end:g} s"
            )
        return found


class ListedItems:
    """ListedItems holds the items of a list, and the other fields of their rows, in flat arrays."""

    def __init__(self, outputs: Outputs, header: Header, listed: Listed, columns: Columns) -> None:
        self._ranges, self._spans = array("i"), array("d")
        self._faults: list[str] = []
        self.left_out = 0
        file = list_file(listed) or ""
        with errors_prefixed(file):
            table = read_table(listed, columns[:4])
            if not table.rows:
                raise UsageError("it names no video")
            self._bounds = span_fields(table, with_obvious_times(table, columns))
            video = VideoField(table, columns.column, is_segmented=self._bounds is not None)
            mentions = dict(self._mentions(video, table.rows))
            every = [mention for own in mentions.values() for mention in own]
            finder = _Finder(outputs, header, file, every, columns.strip_prefix)
            origins = [
                each for row, own in mentions.items() for each in self._add(finder, row, own)
            ]
            if not origins:
                raise UsageError(f"none of its rows has an output. {''.join(self._faults)}")
            if not self._bounds and Layout.parse(header.layout).is_listed:
                self._check_rows_are_apart(origins, outputs)
        if not self._bounds and not video.template:
            warn_of_unused_times(table, file)
        if self.left_out:
            message = "%s: left out %s, such as %s"
            logger.warning(message, file, counted(self.left_out, "row"), self._faults[0])
        fields = item_fields(table, origins, self._bounds, (video.column, columns.segments_column))
        self._fields = {
            name: flat_column(values, is_from_text=table.is_text) for name, values in fields.items()
        }

    def _check_rows_are_apart(self, origins: Sequence[Origin], outputs: Outputs) -> None:
        """Refuse rows that could each mean any segment of one video, which would mix labels."""
        first_rows: dict[str, Row] = {}
        for index, (before, origin) in enumerate(pairwise(origins), start=1):
            if before.row is not origin.row:  # Only a row of several items can be mixed up.
                continue
            source = outputs.names(self[index].first)[0]
            if first_rows.setdefault(source, origin.row) != origin.row:
                raise UsageError(
                    f"several rows name {source}, which the corpus holds in several segments; "
                    "tell them apart with start_column and end_column"
                )

    def _leave_out(self, row: Row, error: UsageError) -> None:
        if not row.may_be_header:
            self.left_out += 1
            self._faults = self._faults or [printable(f"{row.where}: {error}")]

    def _mentions(
        self, video: VideoField, rows: Sequence[Row]
    ) -> Iterator[tuple[Row, list[Mention]]]:
        for row in rows:
            try:
                yield row, video.mentions(row)
            except UsageError as error:
                self._leave_out(row, error)

    def _add(self, finder: _Finder, row: Row, mentions: list[Mention]) -> list[Origin]:
        """Add the items of a row, and return where each comes from."""
        bounds, origins = self._bounds, list[Origin]()
        try:
            if not mentions:
                raise UsageError("it names no video")
            for mention in mentions:
                own = finder.outputs_of(mention, row)
                segments = bounds.times(row) if bounds else [()]
                for number, times in enumerate(segments):
                    try:
                        span = bounds.span(times) if bounds else None
                        items = finder.items(own, span)
                    except UsageError as error:  # The row's other segments still count.
                        self._leave_out(row, error)
                        continue
                    for item in items:
                        self._ranges.extend(item[:2])
                        self._spans.extend(item[2:])
                        origins.append(Origin(row, span, number, len(segments)))
        except UsageError as error:
            self._leave_out(row, error)
        return origins

    def __len__(self) -> int:
        return len(self._ranges) // 2

    def __getitem__(self, index: int) -> Item:
        first, stop = self._ranges[2 * index : 2 * index + 2]
        return Item(first, stop, *self._spans[2 * index : 2 * index + 2])

    def fields(self, index: int) -> dict[str, Any]:
        return {name: column[index] for name, column in self._fields.items()}
