"""The rewriting of an annotation file's rows: their paths here, and their frames in frames.py."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from vidprep.corpus.frame_times import source_frames
from vidprep.corpus.lookup import Recorded, SourceLookup, UnknownVideo
from vidprep.corpus.naming import base_name
from vidprep.errors import UsageError, logger
from vidprep.export.coordinates import CoordinateColumns
from vidprep.export.frames import FrameColumns, NamedFields
from vidprep.export.outputs import RowOutputs
from vidprep.export.properties import PropertyColumns, spelled_like
from vidprep.lists.matching import NEARLY_ALL, Match, normalise_path
from vidprep.lists.names import Mention
from vidprep.lists.plain import PlainLine
from vidprep.lists.reading import ListReading
from vidprep.lists.table import FROM_PYTHON, Row
from vidprep.manifest.records import Done, only_done
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.sources.file_types import without_extension
from vidprep.text import counted, printable


@dataclass
class RemapResult:
    """The result of `remap`: counts of the rows that were written, changed and dropped."""

    file: str
    rows: int = 0
    renamed: int = 0
    dropped: int = 0
    """The number of rows dropped because their video failed, was pruned or is `unpaired`."""
    collapsed: int = 0
    updated: int = 0
    """The number of rows that state a new rate, width or height."""
    bad_rows: list[str] = field(default_factory=list)
    """A message for each row that could not be translated, and so was dropped."""
    parallel_files: list[str] = field(default_factory=list)
    added: int = 0
    """The number of rows added, so that each clip or segment has its own."""
    unpaired: int = 0
    """The number of the `dropped` rows whose videos did not give the same clips or segments."""
    thinned: int = 0
    """The number of rows of coordinates left out, since their output frame has a nearer row."""


class RowRewriter:
    """Rewrites a table's rows in place to describe the outputs, and drops rows that have none."""

    def __init__(
        self, recorded: Recorded, reading: ListReading, fields: NamedFields, result: RemapResult
    ) -> None:
        corpus = recorded.corpus
        self._roots = corpus.header.source_root, str(corpus.out)
        self._reading, self._bounds, self._result = reading, reading.bounds, result
        self._table = table = reading.table
        self._is_cut = corpus.layout.has_segments
        self._unknown = 0
        self._mentions: list[tuple[Row, list[Mention]]] = []
        for row in table.rows:
            with self._dropping_if_bad(row):
                self._mentions.append((row, reading.mentions(row)))
        self._all_mentions = [mention for _, mentions in self._mentions for mention in mentions]
        if not self._all_mentions and not result.bad_rows:
            raise UsageError("it names no video")
        lookup = SourceLookup(recorded, reading, [each.readings for each in self._all_mentions])
        self._outputs = RowOutputs(recorded, lookup)
        self._frames = FrameColumns(self._outputs, table, fields)
        self._coordinates = CoordinateColumns(table, fields)
        self._fields = [*self._frames.fields, *self._coordinates.fields]
        self._handled = [field.column for field in reading.fields]
        self._handled += [field.column for field in self._fields]
        self._handled += self._bounds.columns if self._bounds else []
        self._properties = PropertyColumns(table, fields, self._handled)
        self._renumbers_frames = False
        self._at_frame: dict[tuple[str, int], list[tuple[float, Row]]] = {}
        """The rows of coordinates at each output's frames, each with its seconds from the frame."""
        self.first_failure: str | None = None
        """The source and the cause of the first row that was dropped because its video failed."""

    @contextmanager
    def _dropping_if_bad(self, row: Row) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            row.dropped, row.copies = True, ()
            self._result.bad_rows.append(printable(f"{row.where}: {error}"))
            self._unknown += isinstance(error, UnknownVideo)

    def run(self) -> None:
        for row, mentions in self._mentions:
            with self._dropping_if_bad(row):
                self._rewrite(row, mentions)
        for rows in self._at_frame.values():
            nearest = min((offset for offset, _ in rows), key=lambda offset: (abs(offset), offset))
            for row in (row for offset, row in rows if offset != nearest and not row.dropped):
                row.dropped = True
                self._result.thinned += 1
        written = [len(row.written()) for row in self._table.rows]
        self._result.rows = sum(written)
        self._result.added = sum(count - 1 for count in written if count)
        self._reading.report(len(written) - written.count(0), written.count(0))

    def hint(self) -> str | None:
        """Return the flag that would make the names fit, if nearly none of them does."""
        if self._unknown >= NEARLY_ALL * len(self._table.rows):
            hint = self._outputs.hint(self._all_mentions, self._reading.column)
            one_video = f"if every row is about one video, give {option('video', 'NAME')}"
            return "; ".join(filter(None, (hint, one_video, FROM_PYTHON)))
        return None

    def _drop(self, row: Row, failure: str | None = None) -> None:
        self.first_failure = self.first_failure or failure
        self._result.dropped += 1
        row.dropped = True

    def _rewrite(self, row: Row, mentions: list[Mention]) -> None:
        """Rewrite a row. If its segments were cut into files, it becomes a row for each."""
        bounds = self._bounds
        if not (mentions := [each for each in mentions if not self._outputs.is_copied(each)]):
            return
        if not bounds:
            self._rewrite_one(row, mentions, None)
        elif bounds.problem(row) or (not (segments := bounds.segments(row)) and self._is_cut):
            self._drop(row)
        elif len(segments) == 1 or not self._is_cut:
            spans = [bounds.span(segment) for segment in segments]
            self._rewrite_one(row, mentions, spans[0] if spans else None)
        else:
            row.dropped, row.copies = True, bounds.one_row_each(row, segments)
            for copy, segment in zip(row.copies, segments, strict=True):
                with self._dropping_if_bad(copy):
                    self._rewrite_one(copy, mentions, bounds.span(segment))

    def _rewrite_one(self, row: Row, mentions: list[Mention], span: Span | None) -> None:
        """Rewrite a row of at most one segment. If that became several clips, repeat the row."""
        matches = [self._outputs.find(mention, span) for mention in mentions]
        found = [(match, [*only_done(records)]) for match, records in matches]
        for _, (record, *_) in matches:
            if record.error:
                self._drop(row, f"{record.source}: {record.error.message}")
                return
        firsts = [records[0] for _, records in found]
        if not all(_are_alike(found[0][1], records) for _, records in found):
            self._result.unpaired += 1
            self._drop(row, f"{' and '.join(each.source for each in firsts)} differ in length")
            return
        if isinstance(row, PlainLine) and self._reading.column == "path":
            row.choose_name(found[0][0].reading)
        clips = [*zip(*(records for _, records in found), strict=True)]
        is_pair = len(self._reading.fields) > 1 and len(set(map(_geometry, firsts))) == 1
        has_several = len(found) > 1 and not is_pair
        fields = self._fields if has_several else self._frames.numbers if clips[1:] else []
        if any(value not in (None, "") for field in fields for value in field.values(row)):
            what = "names several videos" if has_several else "became several clips"
            raise UsageError(f"it {what}, so its frame numbers or coordinates are ambiguous")
        row.copies = [row.twin() for _ in clips[1:]]
        for copy, records in zip((row, *row.copies), clips, strict=True):
            self._translate(copy, records, has_several=has_several)
            listed = zip(mentions, (match for match, _ in found), records, strict=True)
            self._rename(copy, {m: (match, record) for m, match, record in listed})

    def _translate(self, row: Row, records: Sequence[Done], *, has_several: bool) -> None:
        record = records[0]
        place = self._frames.place(row, record) if self._coordinates.fields else None
        collapsed = self._frames.renumber(row, record)
        self._coordinates.update(row, record)
        unit = self._bounds and self._bounds.unit
        for bound in self._bounds.fields if self._bounds and record.span else ():
            # qwen-vl-utils would cut the output again by `video_start` and `video_end`.
            length = record.after.duration * (1000 if unit == "ms" else 1)
            times = {
                "video_start": 0,
                "video_end": record.after.frames if unit == "frames" else length,
            }
            if (time := times.get(bound.name.rpartition(".")[2])) is not None:
                bound.change(row, partial(spelled_like, number=time))
        self._renumbers_frames |= any(each.source_frames for each in records)
        self._result.collapsed += collapsed
        if not has_several and self._properties.update(row, record):
            self._result.updated += 1
        if place:
            self._at_frame.setdefault((record.output, place[0]), []).append((place[1], row))

    def _rename(self, row: Row, found: dict[Mention, tuple[Match[bool], Done]]) -> None:
        for video, mentions in [(each, each.mentions(row)) for each in self._reading.fields]:
            in_field = [m for m in found if m in mentions or len(self._reading.fields) == 1]
            names = {m: listed_output_name(*found[m], *self._roots) for m in in_field}
            changed = [m for m in in_field if names[m] != found[m][0].reading]
            if not changed:
                continue
            if video.template or (column := video.column) is None:
                # A loader builds the name itself, so only the extension may differ.
                name, old = names[in_field[0]], found[in_field[0]][0].reading
                if os.path.splitext(name)[0] != os.path.splitext(old)[0]:
                    raise UsageError(f"its video is now {name}, which its template cannot spell")
                continue
            self._result.renamed += len(changed)
            if isinstance(items := row.get(column), list) and not in_field[0].images:
                new = {mention.name: name for mention, name in names.items()}
                row.set(column, [new.get(str(item).strip(), item) for item in items])
            else:
                row.set(column, names[in_field[0]])

    def _has_whole_numbers(self, column: str) -> bool:
        values = [value for row in self._table.sample() if (value := str(row.get(column)))]
        return 2 * sum(value.removeprefix("-").isdecimal() for value in values) > len(values)

    def warn(self) -> None:
        """Warn of frames that contradict their times, and of fields that were left as they are."""
        table, frames = self._table, self._frames
        if frames.contradictions:
            rows, example = counted(len(frames.contradictions), "row"), frames.contradictions[0]
            advice = f"see {option('frame_rate')} and {option('time_columns')}"
            logger.warning("in %s the times contradict the frames: %s; %s", rows, example, advice)
        if self._renumbers_frames and (kept := self._properties.kept_rate):
            message = "%s stays the source's, as other fields may count frames by it; see %s"
            logger.warning(message, kept, option("fps_column"))
        if unmapped := self._properties.unmapped:
            message = "rows with %s keep the source's width and height, as it is not mapped; see %s"
            logger.warning(message, unmapped, f"{option('x_columns')} and {option('y_columns')}")
        handled = {*self._handled, *(field.column for field in self._properties.fields.values())}
        others = [name for name in table.columns if name not in handled]
        numbers = [name for name in others if "frame" in name.lower()]
        if not frames.fields and (table.is_plain or not table.has_headers):
            numbers = [name for name in others if self._has_whole_numbers(name)]
            numbers = numbers[:-1] if numbers == others else numbers  # The last is then a label.
        if self._renumbers_frames and (numbers or not frames.fields):
            why = "no field was named that holds frame numbers. If one does, it is now wrong"
            if numbers:
                why = f"nothing was translated in: {', '.join(numbers)}"
            advice = f"see {option('frame_columns')} and {option('count_column')}"
            logger.warning("the frames are renumbered, but %s; %s", why, advice)


def _are_alike(one: list[Done], other: list[Done]) -> bool:
    """Tell whether two videos gave the same spans, and neither ends before a segment does."""
    if [record.span for record in one] != [record.span for record in other]:
        return False
    clips = ((a.after, b.after) for a, b in zip(one, other, strict=True) if a.span)
    return all(abs(a.duration - b.duration) * min(a.fps, b.fps) < 0.99 for a, b in clips)


def _geometry(record: Done) -> tuple[object, ...]:
    """Return what two videos must share, for one frame number or position to hold for both."""
    return record.before.width, record.before.height, record.before.fps, *source_frames(record)


def _under_new_root(listed: str, depth: int, source_root: str, out_root: str) -> str:
    """Rewrite the part of a listed path that stood for the source root, so that it leads to OUT."""
    root = listed.rsplit("/", depth)[0]
    if os.path.dirname(source_root) != os.path.dirname(out_root):
        return out_root
    around, name = posixpath.split(root)
    is_source_name = name == os.path.basename(source_root)
    return posixpath.join(around, os.path.basename(out_root)) if is_source_name else out_root


def listed_output_name(match: Match[bool], record: Done, source_root: str, out_root: str) -> str:
    """Spell an output as its source was listed: as an id, a short path, or with backslashes."""
    listed = normalise_path(match.reading)
    source, output = record.source_name, record.output_name or ""
    is_lmdb_key = record.source_mtime is None
    is_file = not output.startswith(f"{base_name(record)}/")  # Or it lies in its video's folder.
    if (match.lacks_extension or is_lmdb_key) and is_file and not listed.endswith(".mp4"):
        output = without_extension(output)
    if match.base == "list":
        up = listed.count("../")
        name = "../" * up + output.split("/", source.count("/") - listed.count("/") + up)[-1]
    elif match.base == "root":
        name = f"{_under_new_root(listed, source.count('/') + 1, source_root, out_root)}/{output}"
    else:
        name = output.split("/", source.count("/") - listed.count("/"))[-1]
    if normalise_path(name) == listed:
        return match.reading
    if match.reading[:2] in ("./", ".\\") and not name.startswith("/"):
        name = f"./{name}"
    return name.replace("/", "\\") if "\\" in match.reading and "\\" not in source else name
