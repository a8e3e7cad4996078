"""The fields of a list that name each row's video, and that bound its segment."""

import ast
import os
import re
import string
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from vidprep.errors import UsageError
from vidprep.lists.listing import Columns
from vidprep.lists.table import VIDEO_COLUMNS, Field, Row, Table, column_key
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.sources.file_types import is_image, is_video
from vidprep.text import parse_seconds, unescape

_KINETICS = "{youtube_id}_{time_start:06d}_{time_end:06d}"
_MAX_NAME_BYTES = 4096
_TWO_TIMES = re.compile(r"[\d.:]+ [\d.:]+")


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
    """One video that a row of a list names."""

    name: str
    readings: tuple[str, ...]
    """The spellings of the name to look for among the sources, best first."""


class VideoField:
    """The column, or the template over columns, that names each row's video."""

    def __init__(self, table: Table, column: str | None, *, is_segmented: bool = False) -> None:
        self._is_segmented = is_segmented
        self._is_from_scan = table.is_from_scan and "escaped" in table.columns
        column = column or ("source" if table.is_from_scan else None)
        self.template = column if column and "{" in column else None
        self.column: str | None = None
        if not self.template:
            self.column = table.column(column) if column else _guess_video_column(table)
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
            try:
                filled = self._filled(row, self.template)
                return [Mention(filled, (filled, *filter(None, names)))]
            except UsageError:
                if not self.column:  # Otherwise the row still has its plain id.
                    raise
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
            f"which column names the video? Give {option('column')} with one of: "
            + ", ".join(candidates)
        )
    return candidates[0]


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
    """The two columns with each row's start and end, or the one that holds [start, end] pairs."""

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
        """Parse a start and an end, and round them to milliseconds as the outputs' names are."""
        start, end = seconds = [parse_seconds(time) for time in times]
        if start is None or end is None:
            at = seconds.index(None)
            raise UsageError(f"{self._names[at]} is {times[at]!r:.60}, not seconds or HH:MM:SS.mmm")
        start, end = round(start, 3), round(end, 3)
        if end <= start:
            raise UsageError(f"its segment ends at {end:g} s, not after its start")
        return start, end


def time_columns(table: Table) -> tuple[str, str] | None:
    """Return the first two columns whose names suggest a start and an end, if there are such."""

    def first_named(*words: str) -> str | None:
        return next((c for c in table.columns if {*column_key(c).split("_")} & {*words}), None)

    start, end = first_named("start", "begin"), first_named("end", "stop")
    return (start, end) if start and end else None


def _has_start_and_end(table: Table) -> bool:
    if not table.is_plain:
        return {"start", "end"} <= set(map(column_key, table.columns))
    # Two whole numbers alone are a count of frames and a label.
    lines = ((" ".join(row.words()), row.caption) for row in table.rows)
    return any(
        _TWO_TIMES.fullmatch(text) and (caption or "." in text or ":" in text)
        for text, caption in lines
    )


def span_fields(table: Table, columns: Columns, *, unasked: bool = False) -> SpanFields | None:
    """Return the fields that bound each row's segment, or None if its rows mean whole videos.

    Unless the user named others, `start` and `end` count in a table from `scan`, and with
    `unasked` in any list.
    """
    if columns.start_column or columns.segments_column:
        return SpanFields(table, columns)
    if (unasked or table.is_from_scan) and _has_start_and_end(table):
        return SpanFields(table, replace(columns, start_column="start", end_column="end"))
    return None
