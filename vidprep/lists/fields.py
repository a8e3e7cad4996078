"""These classes find the video and the segment that each row of a list names."""

import ast
import os
import string
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from vidprep.errors import UsageError
from vidprep.lists.nested import Field
from vidprep.lists.table import VIDEO_COLUMNS, Row, Table, column_key
from vidprep.media.description import Span
from vidprep.sources.file_types import is_image, is_video
from vidprep.text import unescape
from vidprep.units import parse_seconds

_KINETICS = "{youtube_id}_{time_start:06d}_{time_end:06d}"
_MAX_NAME_BYTES = 4096


class Columns(NamedTuple):
    """Columns say how to read a list. Each is None unless the user gave its flag."""

    column: str | None = None
    start_column: str | None = None
    end_column: str | None = None
    segments_column: str | None = None
    strip_prefix: str | None = None

    def check(self, file: object) -> None:
        if any(self) and not file:
            first = next(name for name, value in self._asdict().items() if value)
            raise UsageError(f"--{first.replace('_', '-')} names a column of a list: add --list")
        if self.segments_column and (self.start_column or self.end_column):
            raise UsageError("--segments-column takes the place of --start-column and --end-column")


def template_fields(column: str) -> list[str]:
    if "{" not in column:
        return [column]
    try:
        return [field for _, field, _, _ in string.Formatter().parse(column) if field is not None]
    except ValueError as error:
        raise UsageError(f"the template {column!r} is malformed: {error}") from None


def _text(value: Any) -> str:
    if isinstance(value, float):  # pandas turns a column of ids with a gap into floats.
        return "" if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, dict | list):
        raise UsageError(f"{str(value)[:60]} is not the name of a video")
    text = "" if value is None else str(value).strip()
    try:
        size = len(os.fsencode(text))
    except UnicodeEncodeError:
        raise UsageError(f"the name {text[:60]!a} holds half a character") from None
    if size > _MAX_NAME_BYTES:
        raise UsageError(f"the name {text[:40]!r}... is longer than {_MAX_NAME_BYTES:,} bytes")
    return text


def frame_files(value: Any) -> list[str]:
    """Return the images in a video field, where a list of frames may stand for a video."""
    if isinstance(value, list):
        return [name for item in value for name in frame_files(item)]
    return [value] if isinstance(value, str) and is_image(value) else []


class Mention(NamedTuple):
    """A Mention is one video that a row names."""

    name: str
    readings: tuple[str, ...]
    """These are the spellings to look for, best first."""


class VideoField:
    """A VideoField is the column, or the template over columns, that names each row's video."""

    def __init__(self, table: Table, column: str | None, *, is_segmented: bool = False) -> None:
        self._is_segmented = is_segmented
        self._is_from_scan = table.is_from_scan and "escaped" in table.columns
        column = column or ("source" if table.is_from_scan else None)
        self.template = column if column and "{" in column else None
        self.column = (
            None
            if self.template
            else table.column(column)
            if column
            else _guess_video_column(table)
        )
        headers = set(map(column_key, table.columns))
        if not column and not is_segmented and headers >= set(template_fields(_KINETICS)):
            is_id = column_key(self.column or "") == "youtube_id"
            self.template = _KINETICS if is_id else None  # Its clips go by either name.
        self._columns = {
            field: table.column(field) for field in template_fields(self.template or "{0}")
        }

    def _filled(self, row: Row, template: str) -> str:
        pieces = []
        for literal, field, style, _ in string.Formatter().parse(template):
            pieces.append(literal)
            if field is not None:
                value: Any = _text(row.get(self._columns[field]))
                try:
                    if style and style[-1] in "df":
                        value = float(value.replace(",", "."))
                        value = int(value) if style[-1] == "d" and value.is_integer() else value
                    pieces.append(format(value, style or ""))
                except (ValueError, OverflowError):
                    message = f"{field} is {value!r}, which does not fit {{{field}:{style}}}"
                    raise UsageError(message) from None
        return "".join(pieces)

    def mentions(self, row: Row) -> list[Mention]:
        """Return the videos that a row names. An image in a mixed set names none."""
        if row.fault:
            raise UsageError(row.fault)
        value = row.get(self.column) if self.column else None
        items = value if isinstance(value, list) else [value]
        names = [_text(item) for item in items if not frame_files(item)]
        if self._is_from_scan and str(row.get("escaped")).lower() == "true":
            names = list(map(unescape, names))
        if self.template:
            if not any(_text(row.get(column)) for column in self._columns.values()):
                return []
            with suppress(*([UsageError] if self.column else [])):
                filled = self._filled(row, self.template)
                return [Mention(filled, (filled, *filter(None, names)))]
        # A segment's times are read by their positions, so its name cannot take in any of them.
        readings = None if self._is_segmented else row.readings(self.column or "")
        return [Mention(name, tuple(readings or [name])) for name in names if name]


def _holds_a_path(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, str) and is_video(item) for item in items)


def _guess_video_column(table: Table) -> str:
    if table.is_plain or len(table.columns) == 1:
        return table.columns[0]
    sample = table.rows[:200]
    with_paths = [
        column for column in table.columns if any(_holds_a_path(row.get(column)) for row in sample)
    ]
    # A URL column ends in .mp4 too, but names no file of the source.
    with_paths = [c for c in with_paths if not any("://" in str(row.get(c)) for row in sample)]
    candidates = with_paths or table.columns
    for tier in VIDEO_COLUMNS:
        if named := [column for column in candidates if column_key(column) in tier]:
            candidates = named
            break
    if len(candidates) != 1:
        raise UsageError(
            f"which column names the video? Give --column with one of: {', '.join(candidates)}"
        )
    return candidates[0]


def _span(times: Sequence[Any], names: Sequence[str]) -> Span:
    start, end = seconds = [parse_seconds(time) for time in times]
    if start is None or end is None:
        at = seconds.index(None)
        raise UsageError(f"{names[at]} is {times[at]!r:.60}, not seconds or HH:MM:SS.mmm")
    start, end = round(start, 3), round(end, 3)  # As precise as the output's name.
    if end <= start:
        raise UsageError(f"its segment ends at {end:g} s, not after its start")
    return start, end


def parsed_cell(value: Any) -> Any:
    """Return what a cell holds, where CSV spells a list as Python does."""
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(value.strip() or "[]")
    return value


def _pairs(value: Any) -> list[Sequence[Any]]:
    """Return a pair, or the pairs in a list."""
    if (value := parsed_cell(value)) is None:
        return []
    if isinstance(value, list | tuple):
        if all(isinstance(item, list | tuple) for item in value):
            return [pair for item in value for pair in _pairs(item)]
        if len(value) == 2:
            return [value]
    raise UsageError(f"{value!r:.60} is not a [start, end] pair, nor a list of them")


class SpanFields:
    """SpanFields are the two columns that bound each row's segment, or one that holds pairs."""

    def __init__(self, table: Table, columns: Columns) -> None:
        ends = columns.start_column, columns.end_column
        self._has_problems = table.is_from_scan and {"problem", "message"} <= set(table.columns)
        self._pairs = Field(table, name) if (name := columns.segments_column) else None
        self.columns = [table.column(name) for name in ends if name]
        self._names = [name for name in ends if name] or ["a start", "an end"]

    def problem(self, row: Row) -> tuple[str, str] | None:
        """Return the kind and the message, if `scan` found no shots since the video is broken."""
        if self._has_problems and _text(row.get("problem")) and not _text(row.get("end")):
            return _text(row.get("problem")), f"scan found: {row.get('message')}"
        return None

    def times(self, row: Row) -> list[Sequence[Any]]:
        """Return the start and the end of each of a row's segments, as they are written."""
        if self._pairs:
            return [pair for value in self._pairs.values(row) for pair in _pairs(value)]
        return [[row.get(column) for column in self.columns]]

    def span(self, times: Sequence[Any]) -> Span:
        return _span(times, self._names)


def span_fields(table: Table, columns: Columns) -> SpanFields | None:
    if (columns.start_column is None) != (columns.end_column is None):
        raise UsageError("--start-column and --end-column go together")
    has_shots = table.is_from_scan and {"start", "end"} <= set(map(column_key, table.columns))
    if has_shots and not (columns.start_column or columns.segments_column):
        columns = columns._replace(start_column="start", end_column="end")
    return SpanFields(table, columns) if columns.start_column or columns.segments_column else None
