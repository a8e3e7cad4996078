"""Rewriting a list or an annotation file, so that it describes the compressed corpus."""

import logging
import os
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from vidprep.corpus.header import open_corpus
from vidprep.corpus.locations import Location, open_store
from vidprep.corpus.manifest import Manifest
from vidprep.corpus.matching import Match, Matcher, describe_rivals
from vidprep.corpus.side_file import SideFile
from vidprep.corpus.tables.reading import Mention, VideoField, about, read_table, span_fields
from vidprep.corpus.tables.table import Row, Table
from vidprep.errors import UsageError
from vidprep.export.paths import respelled
from vidprep.records import Record, Span

logger = logging.getLogger("vidprep")


@dataclass(frozen=True)
class Fields:
    """The columns that the user named."""

    video: str | None = None
    frames: Sequence[str] = ()
    one_based: bool = False
    count: str | None = None
    start: str | None = None
    end: str | None = None


@dataclass
class Remapped:
    file: str
    rows: int = 0
    renamed: int = 0
    dropped: int = 0
    collapsed: int = 0


def _translated(value: Any, translate: Callable[[int], int]) -> Any:
    """A number, or each of a list, keeping its type. An empty cell stays empty."""
    if isinstance(value, list):
        return [_translated(item, translate) for item in value]
    if value is None or value == "" or value != value:
        return value
    number = re.fullmatch(r"(-?\d+)(\.0{1,2})?", str(value).strip())
    if not number:
        raise UsageError(f"{value!r} is not a whole number of frames")
    result = translate(int(number[1]))
    if result == int(number[1]):
        return value
    return f"{result}{number[2] or ''}" if isinstance(value, str) else type(value)(result)


def _output_count(record: Record, count: int) -> int:
    """How many output frames the first `count` source frames have become."""
    assert record.before and record.after
    if record.span or count >= record.before.frames:
        return record.after.frames
    if count < 0:
        raise UsageError(f"{count} is not a number of frames")
    return bisect_left(record.source_frames or range(record.after.frames), count)


class _Remapper:
    def __init__(self, out: Location, table: Table, fields: Fields, result: Remapped) -> None:
        self._out, self._header = open_corpus(out)
        self._manifest, self._result, self._first = Manifest(out), result, int(fields.one_based)
        self._bounds = span_fields(table, fields.start, fields.end)
        self._video = VideoField(table, fields.video, is_segmented=self._bounds is not None)
        self._frames = list(dict.fromkeys(map(table.column, fields.frames)))
        self._count = table.column(fields.count) if fields.count else None
        if self._count in self._frames:
            raise UsageError(f"{self._count} cannot be both a frame number and a count")
        self._mentions: list[tuple[Row, list[Mention]]] = []
        for row in table.rows:
            with about(row.where):
                self._mentions.append((row, self._video.mentions(row)))
        listed = {mention.readings for _, mentions in self._mentions for mention in mentions}
        if not listed:
            raise UsageError("it names no video")
        self._matcher: Matcher[str] = Matcher(listed, self._header.source_root)
        self._cut = {record.source_name for record in self._manifest if record.span}
        for name in {record.source_name for record in self._manifest}:
            self._matcher.offer(name, name)
        self.renumbers_frames = False

    def run(self) -> None:
        for row, mentions in self._mentions:
            with about(row.where):
                if mentions:
                    self._rewrite(row, mentions)
            self._result.dropped += row.dropped
            self._result.rows += not row.dropped

    def _find(self, mention: Mention, span: Span | None) -> tuple[Match[str], Record]:
        match = self._matcher.match(mention.readings)
        if match is None:
            raise UsageError(f"the manifest does not know {mention.name}; compress it first")
        if len(match.sources) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_rivals(match)}")
        (source,) = match.sources
        if source in self._cut and self._header.layout.startswith("chunks"):
            raise UsageError(f"{source} was split into chunks, so no one file stands for this row")
        if source in self._cut and span is None:
            raise UsageError(
                f"{source} was cut into segments; give --start-column and --end-column"
            )
        record = self._manifest.get(source, span if source in self._cut else None)
        if record is None:
            raise UsageError(f"the manifest has no segment {span} of {source}; compress it first")
        return match, record

    def _rewrite(self, row: Row, mentions: list[Mention]) -> None:
        found = [
            self._find(mention, self._bounds.span(row) if self._bounds else None)
            for mention in mentions
        ]
        if any(record.error for _, record in found):
            row.dropped = True
            return
        self._rename(row, found)
        self.renumbers_frames |= any(record.source_frames for _, record in found)
        columns = [*self._frames, *filter(None, [self._count])]
        if len(found) > 1 and any(row.get(column) not in (None, "") for column in columns):
            raise UsageError("it names several videos, so its frame numbers are ambiguous")
        self._renumber(row, found[0][1])

    def _rename(self, row: Row, found: list[tuple[Match[str], Record]]) -> None:
        row.settle(found[0][0].reading)
        roots = self._header.source_root, str(self._out)
        names = [respelled(match, record, *roots) for match, record in found]
        changed = sum(name != match.reading for name, (match, _) in zip(names, found, strict=True))
        if not changed:
            return
        column = self._video.column
        if self._video.template or column is None:
            # A loader builds the name itself, so only the extension may differ.
            stem = os.path.splitext(found[0][0].reading)[0]
            if os.path.splitext(names[0])[0] != stem:
                raise UsageError(f"its video is now {names[0]}, which its template cannot spell")
            return
        self._result.renamed += changed
        row.set(column, names if isinstance(row.get(column), list) else names[0])

    def _output_frame(self, record: Record, number: int) -> int:
        assert record.before
        frame, count = number - self._first, record.before.frames
        if not 0 <= frame <= count:  # One past the last is how many files end a range.
            raise UsageError(
                f"{record.source} has the frames {self._first} to {count - 1 + self._first}, "
                f"not {number}"
            )
        if record.source_frames is None:
            return number
        frame = min(frame, count - 1)
        return (
            self._manifest.output_frame(record.source_name, frame, span=record.span) + self._first
        )

    def _renumber(self, row: Row, record: Record) -> None:
        def change(column: str, translate: Callable[[Record, int], int]) -> tuple[Any, Any]:
            with about(column):
                new = _translated(old := row.get(column), partial(translate, record))
            if new != old and new == new:
                row.set(column, new)
            return old, new

        if self._count:
            change(self._count, _output_count)
        changes = [change(column, self._output_frame) for column in self._frames]
        # A range is two columns in turn, or one that holds a pair.
        ranges: list[tuple[Any, Any]] = [
            ((a[0], b[0]), (a[1], b[1])) for a, b in zip(changes[::2], changes[1::2], strict=False)
        ]
        ranges += [(old, new) for old, new in changes if isinstance(old, list) and len(old) == 2]
        self._result.collapsed += sum(old[0] != old[1] and new[0] == new[1] for old, new in ranges)


def remap(out: Location, file: Location, new: Location, fields: Fields) -> Remapped:
    open_corpus(out)
    target = SideFile(new)
    if target.is_same_as(open_store(file)):
        raise UsageError(f"{os.fspath(new)} is the input itself, which is never overwritten")
    result = Remapped(os.fspath(new))
    with about(file):
        table = read_table(
            file, (fields.video, *fields.frames, fields.count, fields.start, fields.end)
        )
        if not table.rows:
            raise UsageError("it names no video")
        remapper = _Remapper(out, table, fields, result)
        remapper.run()
    named = {table.column(name) for name in (*fields.frames, fields.count) if name}
    suspects = [name for name in table.columns if "frame" in name.lower() and name not in named]
    if suspects and remapper.renumbers_frames:
        logger.warning(
            "frame numbers have changed, and %s stayed as it was; "
            "see --frame-columns and --count-column",
            ", ".join(suspects),
        )
    target.write(table.render())
    return result
