"""The Table of Rows into which every format of list is read, and paths to nested fields."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

from vidprep.errors import UsageError

# Headers that name the video, from the surest to the vaguest.
VIDEO_COLUMNS = (
    ("video", "videos", "video_path", "videopath", "video_file", "video_filename"),
    ("path", "file", "filename", "file_name", "filepath", "file_path"),
    ("video_id", "videoid", "video_name", "video_uid", "vid", "vid_name"),
    ("youtube_id", "ytid", "clip_id", "clip_name"),
    ("id", "name", "key"),
)
KNOWN_COLUMNS = frozenset(name for tier in VIDEO_COLUMNS for name in tier)
LABEL_COLUMNS = frozenset({
    "label", "labels", "class", "category", "caption", "text", "sentence", "split", "start", "end",
})  # fmt: skip
"""Usual headers of other columns. With one of the KNOWN_COLUMNS, they prove a header line."""
SCAN_COLUMNS = frozenset({"duplicate_of", "duplicate_kind", "keyframe_seconds"})
"""Headers that mark a table from `scan`. One is enough, as a user may have dropped the others."""
_PLAIN_POSITIONS = {"start": "1", "end": "2"}


def column_key(name: str) -> str:
    """Return a header without its letter case and spacing, so that spellings of it match."""
    return re.sub(r"[\s_-]+", "_", name.strip().strip("\u200b\ufeff").lower())


class Row:
    """One row of a list, whose values are read and set by the table's own column names."""

    where: str
    dropped = False
    fault: str | None = None
    """The reason why the row cannot be read, or None."""
    may_be_header = False
    """Whether the row may be a title or a header, and so counts only if it names a source."""
    is_title_like_row = False
    """Whether it stands above the header, and has as many cells as a row."""
    has_extra_cells = False
    part = ""
    """In a JSON object that holds several lists of rows, the key of this row's."""
    caption = ""
    """The text of a plain line from `##` on, which follows its fields."""
    copies: Sequence["Row"] = ()
    """The copies of this row that were added after it."""

    def add_copy(self) -> Self:
        """Add a row after this one with the same values, and return it."""
        earlier, self.copies = self.copies, ()
        twin = copy.deepcopy(self)
        self.copies = [*earlier, twin]
        return twin

    def written(self) -> list[Self]:
        """Return what is written in this row's place: nothing, or itself and its copies."""
        return [] if self.dropped else [self, *cast(Sequence[Self], self.copies)]

    def get(self, column: str) -> Any:
        raise NotImplementedError

    def set(self, column: str, value: Any) -> None:
        raise NotImplementedError

    def words(self) -> list[str]:
        """Return the words that follow the name in a plain line."""
        return []

    def readings(self, column: str) -> list[str] | None:
        """Return the ways to read a name, longest first, if the line does not mark its end."""
        return None

    def choose_reading(self, reading: str) -> None:
        """Take one of the readings as the right one."""


@dataclass
class Table:
    """A list's columns and rows, which can be changed or dropped and then written again."""

    columns: list[str]
    rows: Sequence[Row]
    render: Callable[[], bytes]
    """A function that returns the file's bytes, with the rows as they now are."""
    is_plain: bool = False
    """Whether the file has lines of `path`, `path label` or `path frames label`."""
    is_text: bool = False
    """Whether all values are strings, because the format has no types."""
    leading_rows: Sequence[Row] = ()
    """Lines that were taken for titles or a header, and are rows after all if they name a video."""
    unread: Callable[[], Iterable[tuple[str, str]]] = tuple
    """A function that yields (where, text) for text that may name a video outside any row."""

    @property
    def is_from_scan(self) -> bool:
        keys = set(map(column_key, self.columns))
        return "source" in keys and not keys.isdisjoint(SCAN_COLUMNS)

    def column(self, name: str) -> str:
        """Return the column that has this header, or this position from 0."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if column_key(column) == column_key(name)]
        if len(matches) == 1:
            return matches[0]
        position = _PLAIN_POSITIONS.get(name, name) if self.is_plain else name
        if not matches and position in map(str, range(len(self.columns))):
            return self.columns[int(position)]
        how = "more than one column" if matches else "no column"
        raise UsageError(f"it has {how} {name!r}; its columns are: {', '.join(self.columns)}")


def split_lines(text: str) -> list[str]:
    """Split text at any line ending, and keep each ending with its line."""
    return re.findall(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", text)


def join_lines(lines: Iterable[str]) -> str:
    """Join lines. A file's last one may lack its ending, and gets one if copies of it follow."""
    *others, last = [line for line in lines if line] or [""]
    ending = "\r\n" if others and others[0].endswith("\r\n") else "\n"
    return "".join(line if line[-1] in "\r\n" else line + ending for line in others) + last


def _places(value: Any, step: str) -> list[Any]:
    """Return the keys or the indices that one step of a path picks."""
    if isinstance(value, dict):
        return list(value) if step == "*" else [step] * (step in value)
    if isinstance(value, list):
        return [at for at in range(len(value)) if step in ("*", str(at))]
    return []


def _spelled_out(value: Any, steps: Sequence[str]) -> Sequence[str]:
    """A name reaches into each item of a list."""
    is_name = steps[0] != "*" and not steps[0].isdecimal()
    return ["*", *steps] if isinstance(value, list) and is_name else steps


def _found(value: Any, steps: Sequence[str]) -> Iterator[Any]:
    if not steps:
        yield value
        return
    step, *rest = _spelled_out(value, steps)
    for place in _places(value, step):
        yield from _found(value[place], rest)


def _changed(value: Any, steps: Sequence[str], change: Callable[[Any], Any]) -> Any:
    if not steps:
        return change(value)
    step, *rest = _spelled_out(value, steps)
    if places := _places(value, step):
        value = value.copy()
        for place in places:
            value[place] = _changed(value[place], rest, change)
    return value


class Field:
    """A column, or a dotted path into one whose steps are names, positions from 0, or `*`."""

    def __init__(self, table: Table, name: str) -> None:
        self._steps: list[str] = []
        try:
            self.name = self.column = table.column(name)
        except UsageError:
            head, *self._steps = re.sub(r"\[(\d+|\*)\]", r".\1", name).split(".")
            if not self._steps:
                raise
            self.name, self.column = name, table.column(head)
            if not any(self.values(row) for row in table.rows):
                raise UsageError(f"no row has the field {name!r}") from None

    def values(self, row: Row) -> list[Any]:
        return list(_found(row.get(self.column), self._steps))

    def change(self, row: Row, change: Callable[[Any], Any]) -> None:
        old = row.get(self.column)
        new = _changed(old, self._steps, change)
        if new != old and new == new:  # NaN differs from itself.
            row.set(self.column, new)
