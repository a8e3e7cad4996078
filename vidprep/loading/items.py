"""The items of a dataset over a list: the outputs that each row means, and its labels."""

import re
from array import array
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from vidprep.corpus.corpus import Corpus
from vidprep.corpus.layout import Stretch
from vidprep.corpus.lookup import SourceLookup, UnknownVideo
from vidprep.errors import UsageError, logger
from vidprep.lists.fields import (
    Mention,
    SpanFields,
    VideoField,
    parsed_cell,
    span_fields,
    time_columns,
)
from vidprep.lists.listing import Listing, list_name
from vidprep.lists.matching import Matcher, describe_ambiguity
from vidprep.lists.reading import errors_prefixed, read_table
from vidprep.lists.table import Row, Table
from vidprep.loading.columns import flat_column
from vidprep.loading.outputs import Outputs
from vidprep.media.description import Span
from vidprep.text import counted, printable

_OWN_KEYS = ("frames", "source", "times", "replaced")
_FRAMES_AND_LABEL = re.compile(r"\d+ -?\d+")


class Origin(NamedTuple):
    """The row that a dataset item comes from, and which of the row's `segments` it is."""

    row: Row
    span: Span | None
    number: int
    segments: int


def _plain_fields(table: Table, rows: list[Row], bounds: SpanFields | None) -> dict[str, list[Any]]:
    """Return the label, which is all that follows a line's name and times, and the caption."""
    times = [table.columns.index(column) for column in bounds.columns] if bounds else []
    words = [[word for at, word in enumerate(row.words(), 1) if at not in times] for row in rows]
    if not bounds and all(_FRAMES_AND_LABEL.fullmatch(" ".join(own)) for own in words):
        words = [own[1:] for own in words]
    fields = {
        "label": [" ".join(own) for own in words],
        "caption": [row.caption.removeprefix("##").strip() for row in rows],
    }
    return {name: values for name, values in fields.items() if any(values)}


def _for_each_segment(values: list[Any], origins: Sequence[Origin]) -> list[Any]:
    """Give each segment its own entry, if every row lists as many as it has segments."""
    entries, row, own = [], None, None
    for value, origin in zip(values, origins, strict=True):
        if origin.row is not row:  # A row's segments follow each other, and share its cell.
            row, own = origin.row, parsed_cell(value)
        if not isinstance(own, list | tuple) or len(own) != origin.segments:
            return values
        entries.append(own[origin.number])
    return entries


def item_fields(
    table: Table, origins: Sequence[Origin], bounds: SpanFields | None, used: Collection[str | None]
) -> dict[str, list[Any]]:
    """Return each field's value for every item, but for the columns that are `used` otherwise."""
    rows = [origin.row for origin in origins]
    if table.is_plain:
        fields = _plain_fields(table, rows, bounds)
    else:
        names = [name for name in table.columns if name not in (*_OWN_KEYS, *used)]
        fields = {name: [row.get(name) for row in rows] for name in names}
        if table.columns == ["0", "1"] and len(names) == 1:  # It is `path,label` with no header.
            fields = {"label": fields[names[0]]}
    if bounds and not bounds.columns:
        fields = {name: _for_each_segment(values, origins) for name, values in fields.items()}
    if bounds:
        fields = {name: values for name, values in fields.items() if name not in bounds.columns}
        for at, name in enumerate(("start", "end")):
            fields[name] = [float(origin.span[at]) for origin in origins if origin.span]
    return fields


class _Finder:
    """The outputs that a list's names mean. A name may be a source's, or else an output's."""

    def __init__(self, outputs: Outputs, lookup: SourceLookup) -> None:
        self.outputs, self._lookup = outputs, lookup

    @cached_property
    def _files(self) -> Matcher[int]:
        matcher = self._lookup.new_matcher(self.outputs.out.root)
        for at in range(len(self.outputs)):
            matcher.offer(self.outputs.names(at)[1], at)
        return matcher

    def outputs_of(self, mention: Mention, row: Row) -> range:
        try:
            source, match = self._lookup.find(mention)
            if not (own := self.outputs.of_source(source)):
                fate = "failed to compress" if match.sources[source] else "was pruned"
                raise UsageError(f"{source} {fate}")
            row.choose_reading(match.reading)
            return own
        except UnknownVideo:
            if not (file := self._files.match(mention.readings)):
                raise UsageError(f"the corpus does not know {mention.name}") from None
        if len(file.sources) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_ambiguity(file.sources)}")
        row.choose_reading(file.reading)
        (at,) = file.sources.values()
        return range(at, at + 1)


class ListedItems:
    """The items of a list, and the other fields of their rows, in flat arrays."""

    def __init__(self, corpus: Corpus, outputs: Outputs, listing: Listing) -> None:
        self._ranges, self._spans = array("i"), array("d")
        self._faults: list[str] = []
        self.left_out = 0
        if len(listing.lists) > 1:
            raise UsageError(
                "Clips takes one list; join the datasets of several with ConcatDataset"
            )
        file, columns = list_name(listing.lists[0]), listing.columns
        with errors_prefixed(file):
            table = read_table(listing.lists[0], columns.names)
            if not table.rows:
                raise UsageError("it names no video")
            self._bounds = span_fields(table, columns, unasked=True)
            video = VideoField(table, columns.column, is_segmented=self._bounds is not None)
            mentions = dict(self._mentions(video, table.rows))
            every = (mention for own in mentions.values() for mention in own)
            finder = _Finder(outputs, SourceLookup(corpus, file, every, columns.strip_prefix))
            origins = [
                each for row, own in mentions.items() for each in self._add(finder, row, own)
            ]
            if not origins:
                raise UsageError(f"none of its rows has an output. {''.join(self._faults)}")
            if not self._bounds and corpus.layout.is_listed:
                self._check_rows_are_apart(origins, outputs)
        if not self._bounds and not video.template and (unused := time_columns(table)):
            message = "%s: %s and %s bound the items only if start_column and end_column name them"
            logger.warning(message, file, *unused)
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
                        if not (items := finder.outputs.stretches(own, span)) and span:
                            name = finder.outputs.names(own.start)[0]
                            raise UsageError(
                                f"no output of {name} has {span[0]:g} to {span[1]:g} s"
                            )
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

    def __getitem__(self, index: int) -> Stretch:
        first, stop = self._ranges[2 * index : 2 * index + 2]
        return Stretch(first, stop, *self._spans[2 * index : 2 * index + 2])

    def fields(self, index: int) -> dict[str, Any]:
        return {name: column[index] for name, column in self._fields.items()}
