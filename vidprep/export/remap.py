"""This is `remap`, which rewrites a list or an annotation file for the compressed corpus."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass

from vidprep.compression.layout import Layout
from vidprep.errors import UsageError
from vidprep.export.frames import FrameColumns
from vidprep.export.paths import listed_output_name
from vidprep.export.result_file import ResultFile
from vidprep.lists.fields import Mention, VideoField, span_fields
from vidprep.lists.matching import Match, Matcher, describe_ambiguity
from vidprep.lists.reading import errors_prefixed, read_table
from vidprep.lists.table import Row, Table
from vidprep.manifest.header import open_corpus
from vidprep.manifest.manifest import Manifest
from vidprep.manifest.records import Record
from vidprep.media.description import Span
from vidprep.sources.file_types import is_video
from vidprep.storage.locations import Location, open_store

logger = logging.getLogger("vidprep")


@dataclass(frozen=True)
class Fields:
    """Fields holds the columns that the user named."""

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


class _Remapper:
    """A _Remapper rewrites the rows of one table in place."""

    def __init__(self, out: Location, table: Table, fields: Fields, result: Remapped) -> None:
        self._out, self._header = open_corpus(out)
        self._layout = Layout.parse(self._header.layout)
        self._manifest, self._table, self._result = Manifest(out), table, result
        self._bounds = span_fields(table, fields.start, fields.end)
        self._video = VideoField(table, fields.video, is_segmented=self._bounds is not None)
        frames = [table.column(name) for name in fields.frames]
        count = table.column(fields.count) if fields.count else None
        self._frames = FrameColumns(self._manifest, frames, count, one_based=fields.one_based)
        self._mentions: list[tuple[Row, list[Mention]]] = []
        for row in table.rows:
            with errors_prefixed(row.where):
                self._mentions.append((row, self._video.mentions(row)))
        listed = {mention.readings for _, mentions in self._mentions for mention in mentions}
        if not listed:
            raise UsageError("it names no video")
        # A listed name that was once missing must not hide a file that answers to it now.
        self._matchers: list[Matcher[str]] = [
            Matcher(listed, self._header.source_root) for _ in range(2)
        ]
        for record in self._manifest:
            is_only_listed = bool(record.error and record.error.kind == "missing")
            self._matchers[is_only_listed].offer(record.source_name, record.source_name)
        self._cut = {record.source_name for record in self._manifest if record.span}
        self._renumbers_frames = False

    def run(self) -> None:
        for row, mentions in self._mentions:
            with errors_prefixed(row.where):
                if mentions:
                    self._rewrite(row, mentions)
            self._result.dropped += row.dropped
            self._result.rows += not row.dropped

    def _find(self, mention: Mention, span: Span | None) -> tuple[Match[str], Record]:
        match = next(filter(None, (each.match(mention.readings) for each in self._matchers)), None)
        if match is None:
            raise UsageError(f"the manifest does not know {mention.name}; compress it first")
        if len(match.sources) > 1:
            raise UsageError(f"{mention.name} is ambiguous: {describe_ambiguity(match)}")
        (source,) = match.sources
        if source in self._cut and self._layout.kind == "chunks":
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
        self._renumbers_frames |= any(record.source_frames for _, record in found)
        if len(found) > 1 and any(
            row.get(column) not in (None, "") for column in self._frames.names
        ):
            raise UsageError("it names several videos, so its frame numbers are ambiguous")
        self._result.collapsed += self._frames.renumber(row, found[0][1])

    def _rename(self, row: Row, found: list[tuple[Match[str], Record]]) -> None:
        row.choose_reading(found[0][0].reading)
        roots = self._header.source_root, str(self._out)
        names = [listed_output_name(match, record, *roots) for match, record in found]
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

    def warn_of_unnamed_columns(self) -> None:
        """Warn of columns that were not named, and look as if they should have been."""
        table, handled = self._table, {*self._frames.names, self._video.column}
        others = [name for name in table.columns if name not in handled]
        numbers = [name for name in others if "frame" in name.lower()]
        if table.is_plain and not self._frames.names:
            numbers = others[:-1]
        if numbers and self._renumbers_frames:
            logger.warning(
                "the frames are renumbered, but nothing was translated in: %s; "
                "see --frame-columns and --count-column",
                ", ".join(numbers),
            )
        for name in others:
            values = (str(row.get(name)) for row in table.rows if not row.dropped)
            if any(is_video(v) and not v.endswith(".mp4") and "://" not in v for v in values):
                logger.warning("%s names videos too; remap the result with --column %s", name, name)


def remap(out: Location, file: Location, new: Location, fields: Fields) -> Remapped:
    open_corpus(out)
    target = ResultFile(new)
    if target.is_same_as(open_store(file)):
        raise UsageError(f"{os.fspath(new)} is the input itself, which is never overwritten")
    suffixes = {os.path.splitext(name)[1].lower() for name in (file, new)}
    if len(suffixes) > 1 and suffixes & {".json", ".jsonl", ".parquet"}:
        logger.warning(
            "%s gets the format of %s, whatever its name", os.fspath(new), os.fspath(file)
        )
    result = Remapped(os.fspath(new))
    with errors_prefixed(file):
        table = read_table(
            file, (fields.video, *fields.frames, fields.count, fields.start, fields.end)
        )
        if not table.rows:
            raise UsageError("it names no video")
        remapper = _Remapper(out, table, fields, result)
        remapper.run()
    remapper.warn_of_unnamed_columns()
    target.write(table.render())
    return result
