"""Every format of list is read into a Table of Rows."""

import copy
import re
from collections.abc import Callable, Iterable, Sequence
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
"""Beside one of the KNOWN_COLUMNS, any of these proves that a line is the header."""
SCAN_COLUMNS = frozenset({"duplicate_of", "duplicate_kind", "keyframe_seconds"})
"""Any of these marks a table from `scan`, which a user may have saved without some columns."""
_PLAIN_POSITIONS = {"start": "1", "end": "2"}


def column_key(name: str) -> str:
    """Return a header without its letter case and spacing, so that spellings of it match."""
    return re.sub(r"[\s_-]+", "_", name.strip().strip("\u200b\ufeff").lower())


class Row:
    """A Row gives its values by the table's own spelling of each column."""

    where: str
    dropped = False
    fault: str | None = None
    """This says why the row cannot be read, if it cannot."""
    may_be_header = False
    """Such a row counts only if it names a video that exists."""
    is_title_like_row = False
    """Whether it stands above the header, and has as many cells as a row."""
    has_extra_cells = False
    part = ""
    """In a JSON object that holds several lists of rows, the key of this row's."""
    caption = ""
    """This is what follows a plain line's fields, from `##` on."""
    copies: Sequence["Row"] = ()
    """These rows were added after it."""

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
    """A Table holds a list's rows, which can be changed or dropped and then written again."""

    columns: list[str]
    rows: Sequence[Row]
    render: Callable[[], bytes]
    """This function returns the file's bytes, with the rows as they now are."""
    is_plain: bool = False
    """The file has lines of `path`, `path label` or `path frames label`."""
    is_text: bool = False
    """Its values are all strings, since the format has no types."""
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
