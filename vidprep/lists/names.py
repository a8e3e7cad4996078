"""The field of a list that names each row's video, and the choice of it if it is not named."""

import posixpath
import re
import string
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from vidprep.errors import UsageError
from vidprep.lists.matching import Readings, normalise_path
from vidprep.lists.plain import PlainLine
from vidprep.lists.table import (
    FIELD_WORDS,
    KNOWN_COLUMNS,
    LABEL_WORDS,
    VIDEO_COLUMNS,
    Row,
    Table,
    are_exceptions,
    column_key,
    has_word,
)
from vidprep.settings import option
from vidprep.sources.file_types import is_image, is_video
from vidprep.text import name_bytes, unescape
from vidprep.urls import shown_url

_KINETICS = "{youtube_id}_{time_start:06d}_{time_end:06d}"
_MAX_NAME_BYTES = 4096
_NUMBERS = re.compile(r"[-+\d.,: ]*")
_VAGUE_TIER = len(VIDEO_COLUMNS) - 1


def template_fields(column: str) -> list[str]:
    """Return the columns in a template such as `{id}_{start:06d}`, or else the column itself."""
    if "{" not in column:
        return [column]
    try:
        return [field for _, field, _, _ in string.Formatter().parse(column) if field is not None]
    except ValueError as error:
        raise UsageError(f"the template {column!r} is malformed: {error}") from None


def cell_text(value: Any) -> str:
    """Return a cell as text that could name a file, or raise UsageError if it cannot."""
    if type(value) is str and len(value) < _MAX_NAME_BYTES and value.isascii():
        return value.strip()
    if isinstance(value, float):  # pandas turns a column of ids with a gap into floats.
        return "" if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, dict | list):
        raise UsageError(f"{str(value)[:60]} is not the name of a video")
    text = "" if value is None else str(value).strip()
    try:
        size = len(name_bytes(text))
    except UnicodeEncodeError:
        raise UsageError(f"the name {text[:60]!a} has an unpaired surrogate") from None
    if size > _MAX_NAME_BYTES:
        raise UsageError(f"the name {text[:40]!r}... is longer than {_MAX_NAME_BYTES:,} bytes")
    return text


def frame_files(value: Any) -> list[str]:
    """Return the images in a video field, where a list of frames may stand for a video."""
    if isinstance(value, list):
        return [name for item in value for name in frame_files(item)]
    return [value] if isinstance(value, str) and is_image(value) else []


def holds_a_path(value: Any) -> bool:
    """Tell whether a cell has a video's file name, or a list with one. A URL does not count."""
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, str) and is_video(item) and "://" not in item for item in items)


class Mention(msgspec.Struct, frozen=True, gc=False):
    """One video that a row of a list names."""

    name: str
    readings: Readings
    images: tuple[str, ...] = ()
    """The frames that the row lists, if `name` is the folder that holds them."""


def _mention(name: str, readings: Readings) -> Mention:
    """Return a name's Mention. A URL is named without its secrets, as in the manifest."""
    if "://" not in name or (shown := shown_url(name)) == name:
        return Mention(name, readings)
    # The query of `watch?v=...` says which video is meant, and that of `a.mp4?...` only signs it.
    query = "" if is_video(shown) else name.partition("?")[2]
    mark = f"~{zlib.crc32(name_bytes(query)):08x}" if query else ""
    return Mention(shown + mark, (*readings, shown + mark))


class VideoField:
    """The column, or the template over columns, that names each row's video."""

    def __init__(
        self, table: Table, column: str, *, is_segmented: bool, is_named: bool = False
    ) -> None:
        self._is_from_scan = table.is_from_scan and "escaped" in table.columns
        self.column = None if "{" in column else table.column(column)
        self.template = None if self.column else column
        self._name_may_span_words = self.column == "path" and not is_segmented
        is_kinetics = all(key in table.by_key for key in template_fields(_KINETICS))
        if is_kinetics and not (is_segmented or is_named) and column_key(column) == "youtube_id":
            self.template = _KINETICS  # Kinetics names a clip by its id, with or without its times.
        fields = template_fields(self.template) if self.template else []
        self._columns = {field: table.column(field) for field in fields}

    def __str__(self) -> str:
        name = self.column or self.template or ""
        return f"column {name}" if name.isdecimal() else name

    def _filled(self, row: Row, template: str) -> str:
        pieces = []
        for literal, field, style, _ in string.Formatter().parse(template):
            pieces.append(literal)
            if field is not None:
                value: Any = cell_text(row.get(self._columns[field]))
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
        # A segment's times are read by position, so there a name has only one reading.
        if isinstance(row, PlainLine) and self._name_may_span_words:
            readings = row.names()
            name = cell_text(readings[0] if len(readings) == 1 else row.get("path"))
            return [] if is_image(name) else [_mention(name, readings)]
        value = row.get(self.column) if self.column else None
        if type(value) is str and not (self.template or self._is_from_scan):
            name = cell_text(value)
            return [_mention(name, (name,))] if name and not is_image(name) else []
        if isinstance(value, list):
            images = frame_files(value)
            folders = {posixpath.dirname(normalise_path(image)) for image in images}
            if len(images) == len(value) and len(folders) == 1 and (folder := folders.pop()):
                return [Mention(folder, (folder,), tuple(images))]
            names = [cell_text(item) for item in value if not frame_files(item)]
        else:
            names = [] if frame_files(value) else [cell_text(value)]
        if self._is_from_scan and str(row.get("escaped")).lower() == "true":
            names = list(map(unescape, names))
        if self.template:
            if not any(cell_text(row.get(column)) for column in self._columns.values()):
                return []
            try:
                filled = self._filled(row, self.template)
                return [_mention(filled, (filled, *filter(None, names)))]
            except UsageError:
                if not self.column:  # Otherwise the row still has its plain id.
                    raise
        return [_mention(name, (name,)) for name in names if name]

    def first_names(self, rows: Sequence[Row]) -> list[Readings]:
        """Return the first name in each row, or an empty tuple where a row has none."""
        names: list[Readings] = []
        for row in rows:
            names.append(())
            with suppress(UsageError, IndexError):
                names[-1] = self.mentions(row)[0].readings
        return names


def _tier(column: str) -> int:
    """Rank a header by how surely it names the video, from 0 for the surest."""
    tiers = (at for at, tier in enumerate(VIDEO_COLUMNS) if column_key(column) in tier)
    return next(tiers, len(VIDEO_COLUMNS))


def video_columns(table: Table, taken: Sequence[str]) -> list[str]:
    """Return the column that seems to name the videos, and then any that may do so instead.

    `taken` are columns that are known to hold something else.
    """
    if table.is_from_scan:
        return ["source"]
    if len(table.video_columns) > 1:
        flags = " or ".join(option("column", name) for name in table.video_columns)
        raise UsageError(f"more than one column holds videos. Give one: {flags}")
    if table.video_columns or table.is_plain or len(table.columns) == 1:
        return [(*table.video_columns, *table.columns)[0]]
    rows, with_paths, with_numbers, variety = table.sample(), set(), set(), {}
    for column in (c for c in table.columns if c not in taken and c not in table.repeated):
        values = [value for row in rows if (value := row.get(column)) not in (None, "")]
        texts = [str(value) for value in values if not frame_files(value)]
        paths, variety[column] = sum(map(holds_a_path, values)), len(set(texts))
        if paths and are_exceptions(len(texts) - paths, paths):
            with_paths.add(column)
        if all(map(_NUMBERS.fullmatch, texts)):
            with_numbers.add(column)
    # A column of flags or classes has too few different values to rival one like `video_id`.
    named = max((count for c, count in variety.items() if _tier(c) < _VAGUE_TIER), default=0)

    def is_likely(column: str) -> bool:
        is_index = table.header and column == "0" and column in with_numbers  # As from pandas.
        is_other = has_word(column, FIELD_WORDS) or 10 * variety[column] < named or is_index
        return not is_other or column_key(column) in KNOWN_COLUMNS

    likely = [*filter(is_likely, variety)] or [*variety] or table.columns
    first, *others = sorted(likely, key=lambda column: (column not in with_paths, _tier(column)))
    others += sorted(c for c in with_paths - {*likely} if not has_word(c, LABEL_WORDS))
    if first in with_paths and column_key(first) in KNOWN_COLUMNS:
        others = [column for column in others if column in with_paths and is_likely(column)]
    elif _tier(first) < _VAGUE_TIER or first in with_paths:
        others = [c for c in others if c not in with_numbers or _tier(c) <= _VAGUE_TIER]
    return [first, *others]
