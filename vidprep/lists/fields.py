"""These classes find the video and the segment that each row of a list names."""

import string
from contextlib import suppress
from typing import Any, NamedTuple

from vidprep.errors import UsageError
from vidprep.lists.table import VIDEO_COLUMNS, Row, Table, column_key
from vidprep.media.description import Span
from vidprep.sources.file_types import is_video
from vidprep.units import parse_seconds

_KINETICS = "{youtube_id}_{time_start:06d}_{time_end:06d}"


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
    return "" if value is None else str(value).strip()


class Mention(NamedTuple):
    """A Mention is one video that a row names."""

    name: str
    readings: tuple[str, ...]
    """These are the spellings to look for, best first."""


class VideoField:
    """A VideoField is the column, or the template over columns, that names each row's video."""

    def __init__(self, table: Table, column: str | None, *, is_segmented: bool = False) -> None:
        self._table = table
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
                except ValueError:
                    message = f"{field} is {value!r}, which does not fit {{{field}:{style}}}"
                    raise UsageError(message) from None
        return "".join(pieces)

    def mentions(self, row: Row) -> list[Mention]:
        """Return the videos that a row names. An image in a mixed set names none."""
        value = row.get(self.column) if self.column else None
        names = [_text(item) for item in (value if isinstance(value, list) else [value])]
        if self.template:
            if not any(_text(row.get(column)) for column in self._columns.values()):
                return []
            with suppress(*([UsageError] if self.column else [])):
                filled = self._filled(row, self.template)
                return [Mention(filled, (filled, *filter(None, names)))]
        readings = row.readings(self.column or "")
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


class SpanFields:
    """SpanFields are the two columns that bound each row's segment."""

    def __init__(self, table: Table, start: str, end: str) -> None:
        self.columns = table.column(start), table.column(end)

    def span(self, row: Row) -> Span:
        times = []
        for column in self.columns:
            seconds = parse_seconds(row.get(column))
            if seconds is None:
                raise UsageError(f"{column} is {row.get(column)!r}, not seconds or HH:MM:SS.mmm")
            times.append(round(seconds, 3))  # As precise as the output's name.
        if times[1] <= times[0]:
            raise UsageError(f"its segment ends at {times[1]:g} s, not after its start")
        return times[0], times[1]


def span_fields(table: Table, start: str | None, end: str | None) -> SpanFields | None:
    if (start is None) != (end is None):
        raise UsageError("--start-column and --end-column go together")
    return SpanFields(table, start, end) if start and end else None
