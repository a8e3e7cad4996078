"""This module rewrites the rows of an annotation file in place."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from vidprep.errors import UsageError
from vidprep.export.fields import Fields
from vidprep.export.frames import FrameColumns
from vidprep.export.lookup import RecordLookup, UnknownVideo
from vidprep.export.paths import listed_output_name
from vidprep.export.properties import PropertyColumns
from vidprep.lists.fields import Mention, VideoField, span_fields
from vidprep.lists.hints import NEARLY_ALL
from vidprep.lists.matching import Match, folder_within
from vidprep.lists.table import Row, Table
from vidprep.manifest.header import Header
from vidprep.manifest.manifest import Manifest
from vidprep.manifest.records import Record
from vidprep.sources.file_types import is_video
from vidprep.storage.locations import Location
from vidprep.storage.store import Store
from vidprep.text import printable
from vidprep.units import counted

logger = logging.getLogger("vidprep")


@dataclass
class RemapResult:
    """A RemapResult counts the rows that were written, changed and dropped."""

    file: str
    rows: int = 0
    renamed: int = 0
    dropped: int = 0
    """This many rows were dropped because their video failed or was pruned."""
    collapsed: int = 0
    updated: int = 0
    """This many rows state a new rate, width or height."""
    bad_rows: list[str] = field(default_factory=list)
    """These rows could not be translated, each for the reason given, and were dropped too."""
    parallel_files: list[str] = field(default_factory=list)
    added: int = 0
    """This many rows were added, so that each clip has its own."""


class RowRewriter:
    """A RowRewriter translates each row of one table, or drops it."""

    def __init__(
        self,
        out: Store,
        header: Header,
        manifest: Manifest,
        file: Location,
        table: Table,
        fields: Fields,
        result: RemapResult,
    ) -> None:
        self._roots, self._table, self._result = (header.source_root, str(out)), table, result
        self._bounds = span_fields(table, fields.columns)
        self._video = VideoField(table, fields.video, is_segmented=self._bounds is not None)
        self._frames = FrameColumns(header, manifest, table, fields)
        handled = [self._video.column, *(field.column for field in self._frames.fields)]
        handled += self._bounds.columns if self._bounds else []
        self._properties = PropertyColumns(table, fields, handled)
        self._unknown = 0
        self._mentions: list[tuple[Row, list[Mention]]] = []
        for row in table.rows:
            with self._dropping_if_bad(row):
                self._mentions.append((row, self._video.mentions(row)))
        self._all = [mention for _, own in self._mentions for mention in own]
        if not self._all and not result.bad_rows:
            raise UsageError("it names no video")
        folder = folder_within(file, out.root, header.source_root)
        self._lookup = RecordLookup(out, header, manifest, self._all, folder, fields.strip_prefix)
        self._renumbers_frames = False
        self.first_failure: str | None = None
        """This says why the first row of a failed video was dropped."""

    @contextmanager
    def _dropping_if_bad(self, row: Row) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            if not row.may_be_header:
                row.dropped = True
                self._result.bad_rows.append(printable(f"{row.where}: {error}"))
                self._unknown += isinstance(error, UnknownVideo)

    def run(self) -> None:
        for row, mentions in self._mentions:
            with self._dropping_if_bad(row):
                self._rewrite(row, mentions)
        rows = (row for row in self._table.rows if not row.may_be_header)
        self._result.rows = sum(len(row.written()) for row in rows)

    def hint(self) -> str | None:
        """Return the flag that would make the names fit, if nearly none of them does."""
        if self._unknown >= NEARLY_ALL * len(self._table.rows):
            return self._lookup.hint(self._all, self._video.column)
        return None

    def _rewrite(self, row: Row, mentions: list[Mention]) -> None:
        if not (mentions := [each for each in mentions if not self._lookup.is_no_video(each)]):
            return
        if self._bounds and self._bounds.problem(row):
            self._result.dropped += 1
            row.dropped = True
            return
        span = self._bounds.span(self._bounds.times(row)[0]) if self._bounds else None
        found = [self._lookup.find(mention, span) for mention in mentions]
        for _, (record, *_) in found:
            if record.error:
                self.first_failure = (
                    self.first_failure or f"{record.source}: {record.error.message}"
                )
                self._result.dropped += 1
                row.dropped = True
                return
        (match, clips), outputs = found[0], sum(len(records) for _, records in found)
        row.choose_reading(match.reading)
        if len(found) > 1 and outputs > len(found):
            raise UsageError("it names several videos, and one of them became several clips")
        fields = self._frames.fields if len(found) > 1 else self._frames.numbers
        if outputs > 1 and any(v not in (None, "") for field in fields for v in field.values(row)):
            what = "names several videos" if len(found) > 1 else "became several clips"
            raise UsageError(f"it {what}, so its frame numbers are ambiguous")
        row.may_be_header, copies = False, [row.add_copy() for _ in clips[1:]]
        self._translate(row, mentions, [(own, records[0]) for own, records in found])
        for copy, clip in zip(copies, clips[1:], strict=True):
            self._translate(copy, mentions, [(match, clip)])
        self._result.added += len(copies)

    def _translate(
        self, row: Row, mentions: list[Mention], found: list[tuple[Match[str], Record]]
    ) -> None:
        collapsed = self._frames.renumber(row, found[0][1])
        self._rename(row, mentions, found)
        self._renumbers_frames |= any(record.source_frames for _, record in found)
        self._result.collapsed += collapsed
        self._result.updated += len(found) == 1 and self._properties.update(row, found[0][1])

    def _rename(
        self, row: Row, mentions: list[Mention], found: list[tuple[Match[str], Record]]
    ) -> None:
        names = [listed_output_name(match, record, *self._roots) for match, record in found]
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
        if isinstance(old := row.get(column), list):
            new = {mention.name: name for mention, name in zip(mentions, names, strict=True)}
            row.set(column, [new.get(str(item).strip(), item) for item in old])
        else:
            row.set(column, names[0])

    def warn(self) -> None:
        """Warn of frames that contradict their times, and of fields that were left as they are."""
        table, frames = self._table, self._frames
        if frames.contradictions:
            logger.warning(
                "in %s the times contradict the frames: %s; see --frame-rate and --time-columns",
                counted(len(frames.contradictions), "row"),
                frames.contradictions[0],
            )
        if self._renumbers_frames and (kept := self._properties.kept_rate):
            logger.warning(
                "%s stays the source's, as other fields may count frames by it; see --fps-column",
                kept,
            )
        fields = (*frames.fields, *self._properties.fields.values())
        handled = {self._video.column, *(field.column for field in fields)}
        others = [name for name in table.columns if name not in handled]
        numbers = [name for name in others if "frame" in name.lower()]
        if table.is_plain and not frames.fields:
            numbers = others[:-1]
        if self._renumbers_frames and (numbers or not frames.fields):
            logger.warning(
                "the frames are renumbered, but %s; see --frame-columns and --count-column",
                f"nothing was translated in: {', '.join(numbers)}"
                if numbers
                else "no field was named that holds frame numbers. If one does, it is now wrong",
            )
        for name in others:
            values = (str(row.get(name)) for row in table.rows if not row.dropped)
            if any(is_video(v) and not v.endswith(".mp4") and "://" not in v for v in values):
                logger.warning("%s names videos too; remap the result with --column %s", name, name)
