"""The field of a list that names each row's video, and the proof of which one that is."""

import posixpath
import re
import string
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from vidprep.errors import UsageError
from vidprep.lists.evidence import Evidence, are_exceptions, fitting_readings
from vidprep.lists.matching import Readings, normalise_path
from vidprep.lists.table import (
    FIELD_WORDS,
    KNOWN_COLUMNS,
    VIDEO_COLUMNS,
    Row,
    Table,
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
    if isinstance(value, float):  # pandas turns a column of ids with a gap into floats.
        return "" if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, dict | list):
        raise UsageError(f"{str(value)[:60]} is not the name of a video")
    text = "" if value is None else str(value).strip()
    try:
        size = len(text) if text.isascii() else len(name_bytes(text))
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


def holds_a_path(value: Any) -> bool:
    """Tell whether a cell has a video's file name, or a list with one. A URL does not count."""
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, str) and is_video(item) and "://" not in item for item in items)


class Mention(NamedTuple):
    """One video that a row of a list names."""

    name: str
    readings: Readings
    """The spellings of the name to look for among the sources, best first."""
    images: tuple[str, ...] = ()
    """The images that the row lists, if it is those that name their folder."""


def _mention(name: str, readings: Sequence[str]) -> Mention:
    """Return a name's Mention. A URL goes by its shown form, under which it is recorded."""
    if (shown := shown_url(name)) == name:
        return Mention(name, tuple(readings))
    # The query of `watch?v=...` says which video is meant, and that of `a.mp4?...` only signs it.
    query = "" if is_video(shown) else name.partition("?")[2]
    mark = f"~{zlib.crc32(name_bytes(query)):08x}" if query else ""
    return Mention(shown + mark, (*readings, shown + mark))


class VideoField:
    """The column, or the template over columns, that names each row's video."""

    def __init__(
        self, table: Table, column: str, *, is_segmented: bool, is_named: bool = False
    ) -> None:
        self._is_segmented = is_segmented
        self._is_from_scan = table.is_from_scan and "escaped" in table.columns
        self.column = None if "{" in column else table.column(column)
        self.template = None if self.column else column
        is_kinetics = all(key in table.by_key for key in template_fields(_KINETICS))
        if is_kinetics and not (is_segmented or is_named) and column_key(column) == "youtube_id":
            self.template = _KINETICS  # Its clips go by either name.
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
        value = row.get(self.column) if self.column else None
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
        # A segment's times are read by their positions, so its name cannot take in any of them.
        readings = None if self._is_segmented else row.readings(self.column or "")
        return [_mention(name, readings or [name]) for name in names if name]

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


class _Candidates:
    """The columns that may name the video, the likeliest first, judged without any video."""

    def __init__(self, table: Table, taken: Sequence[str]) -> None:
        rows, self.with_paths, self.with_numbers = table.sample(), set[str](), set[str]()
        variety, counters = {}, set()
        for column in (c for c in table.columns if c not in taken and c not in table.repeated):
            values = [value for row in rows if (value := row.get(column)) not in (None, "")]
            texts = [str(value) for value in values if not frame_files(value)]
            paths, variety[column] = sum(map(holds_a_path, values)), len(set(texts))
            if paths and are_exceptions(len(texts) - paths, paths):
                self.with_paths.add(column)
            if all(map(_NUMBERS.fullmatch, texts)):
                self.with_numbers.add(column)
            if table.header and column == "0" and column in self.with_numbers:
                counters.add(column)  # The index that pandas writes under no header.
        usable = sorted(variety, key=lambda column: (column not in self.with_paths, _tier(column)))
        # Flags and class numbers cannot stand in for the many names under a sure header.
        named = max((variety[c] for c in usable if _tier(c) < _VAGUE_TIER), default=0)
        self.likely, self.unlikely = list[str](), list[str]()
        for column in usable:
            is_other = has_word(column, FIELD_WORDS) or 10 * variety[column] < named
            is_other = (is_other or column in counters) and column_key(column) not in KNOWN_COLUMNS
            (self.unlikely if is_other else self.likely).append(column)

    def obvious(self) -> str | None:
        """Return the column that needs no proof, if there is one.

        That is the only one of file names under a known header. Or it has no rivals but numbers
        under unknown headers, beside file names in the first column or a header such as `video_id`.
        """
        paths = [column for column in self.likely if column in self.with_paths]
        if len(paths) == 1 and column_key(paths[0]) in KNOWN_COLUMNS:
            return paths[0]
        if not self.likely or len(self.with_paths) > len(paths):
            return None
        first, *others = self.likely
        is_sure = paths == ["0"] or _tier(first) < _VAGUE_TIER
        are_numbers = all(c in self.with_numbers and _tier(c) > _VAGUE_TIER for c in others)
        return first if not others or (is_sure and are_numbers) else None

    def best_guess(self) -> str:
        """Return the column to report missing names from, when no column names any video."""
        columns = [c for c in (*self.likely, *self.unlikely) if c in self.with_paths]
        columns = columns or self.likely or self.unlikely
        best = [column for column in columns if _tier(column) == min(map(_tier, columns))]
        if len(best) != 1:
            raise UsageError(
                f"which column names the video? Give {option('column')} with one of: "
                + ", ".join(best)
            )
        return best[0]


def find_video_column(
    table: Table, taken: Sequence[str], evidence: Evidence | None, *, is_segmented: bool
) -> str:
    """Return the column whose values name videos, or raise if none does or several do.

    `taken` are columns that are known to hold something else.
    """
    if table.is_from_scan:
        return "source"
    if len(table.video_columns) > 1:
        flags = " or ".join(option("column", name) for name in table.video_columns)
        raise UsageError(f"more than one column holds videos. Give one: {flags}")
    if table.video_columns:
        return table.video_columns[0]
    if table.is_plain or len(table.columns) == 1:
        return table.columns[0]
    candidates = _Candidates(table, taken)
    if obvious := candidates.obvious():
        return obvious
    if not evidence:
        return candidates.best_guess()
    columns = candidates.likely + [c for c in candidates.unlikely if c in candidates.with_paths]
    fields = {column: VideoField(table, column, is_segmented=is_segmented) for column in columns}
    for rows in (table.sample(), table.rows):  # Only a few of the videos may be at hand.
        found = evidence.find({name: field.first_names(rows) for name, field in fields.items()})
        if any(map(any, found.values())):
            break
    else:
        return candidates.best_guess()
    fitting = fitting_readings({c: found[c] for c in candidates.likely}) or fitting_readings(found)
    if len(fitting) == 1 and _tier(best := fitting[0]) > _VAGUE_TIER:
        # A known header is evidence too, and small numbers fit a corpus of numeric ids by chance.
        is_numbers = best in candidates.with_numbers
        for known in (column for column in columns if _tier(column) <= _VAGUE_TIER):
            pairs = zip(found[known], found[best], strict=True)
            differs = any(own and own != other for own, other in pairs)
            if (differs and _tier(known) < _VAGUE_TIER) or (
                is_numbers and found[known] != found[best]
            ):
                fitting.append(known)
    if len(fitting) > 1:
        ways = (
            f"{option('column', c)} finds {next(filter(None, found[c]), 'none')}" for c in fitting
        )
        raise UsageError(
            f"more than one column may name the videos. Give one: {', and '.join(ways)}"
        )
    return fitting[0]
