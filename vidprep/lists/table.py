"""The Table of Rows into which every format of list is read, and the well-known headers."""

import copy
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

from vidprep.errors import UsageError
from vidprep.storage.store import Stat

# Headers that name the video, from the surest to the vaguest.
VIDEO_COLUMNS = (
    ("video", "videos", "video_path", "videopath", "video_file", "video_filename"),
    ("path", "file", "filename", "file_name", "filepath", "file_path"),
    ("video_id", "videoid", "video_name", "video_uid", "vid", "vid_name"),
    ("youtube_id", "ytid", "clip", "clip_id", "clip_name"),
    ("id", "name", "key"),
)
KNOWN_COLUMNS = frozenset(name for tier in VIDEO_COLUMNS for name in tier)
LABEL_WORDS = frozenset({"label", "labels", "class", "category"})
"""Words that mark a header, such as `class_id`, as that of a label."""
FIELD_WORDS = LABEL_WORDS | {
    "caption", "text", "sentence", "split", "subset", "start", "end", "stop", "time", "timestamp",
    "frame", "frames", "fps", "width", "height", "duration",
}  # fmt: skip
"""Words that mark a header as that of something other than the video's name."""
SCAN_COLUMNS = frozenset({"duplicate_of", "duplicate_kind", "keyframe_seconds"})
"""Headers that mark a table from `scan`. One is enough, as a user may have dropped the others."""
CHAT_COLUMNS = ("messages", "conversations")
MAX_CELLS = 100_000
FROM_PYTHON = (
    "for any other shape, give the rows from Python: see docs/reference/lists.md#rows-from-python"
)
_SAMPLE_ROWS = 2000


def are_exceptions(odd: int, usual: int) -> bool:
    """Tell whether `odd` rows are few enough, beside `usual` ones, to be faults and not a rule."""
    return odd <= usual and odd <= max(1, usual // 10)


def commonest(widths: Iterable[int]) -> int:
    """Return the commonest of the rows' widths, the larger in a tie, or 0 if there is none."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Return a header without its letter case and spacing, so that spellings of it match."""
    return re.sub(r"[\s_-]+", "_", name.strip().strip("\u200b\ufeff").lower())


def has_word(header: str, words: Collection[str]) -> bool:
    """Tell whether a header such as `start_time` or `startTime` has one of these words."""
    key = column_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header))
    return any(word in words for word in key.split("_"))


class Row:
    """One row of a list, whose values are read and set by the table's own column names."""

    text = ""
    """The row's line, in a plain or a delimited list."""
    dropped = False
    fault: str | None = None
    """The reason why the row cannot be read, or None."""
    is_short = False
    """Whether it is a line of CSV with fewer cells than the table has columns."""
    has_captions = False
    """Whether it is a JSON entry whose value is a list, as in `"a.mp4": ["one", "two"]`."""
    part = ""
    """In a JSON object that holds several lists of rows, the key of this row's list."""
    caption = ""
    """The text of a plain line from `##` on, which follows its fields."""
    copies: Sequence["Row"] = ()
    """The rows that `remap` has added after this one, as for each further clip."""

    @property
    def where(self) -> str:
        """The row's place in its list, for messages, such as "line 3"."""
        raise NotImplementedError

    def twin(self) -> Self:
        """Return a new row with the same values, which can be set without changing this one."""
        twin = copy.copy(self)
        twin.copies = ()
        return twin

    def written(self) -> list[Any]:
        """Return the rows that are written in this one's place: itself and any copies."""
        copies = [row for each in self.copies for row in each.written()]
        return copies if self.dropped else [self, *copies]

    def get(self, column: str) -> Any:
        raise NotImplementedError

    def set(self, column: str, value: Any) -> None:
        raise NotImplementedError


class Assumption(NamedTuple):
    """A text that must name a video, or must not, if a list was read correctly."""

    text: str
    is_video: bool
    message: str
    """The error for a false assumption. `{video}` stands for the video that `text` names."""


class StoredVideos(NamedTuple):
    """The videos that a list holds itself, as a Parquet file may."""

    stat: Stat | None
    checksums: Callable[[], Iterable[tuple[str, int | None]]]
    """A function that reads every video, and yields its name and CRC."""


@dataclass
class Table:
    """A list's columns and rows, which can be changed or dropped and then written again."""

    format: str
    """The format's name for the user, such as "JSON Lines"."""
    columns: list[str]
    rows: Sequence[Row]
    render: Callable[[], bytes]
    """A function that returns the file's bytes, with the rows as they now are."""
    is_plain: bool = False
    """Whether the file has lines of `path`, `path label` or `path frames label`."""
    is_text: bool = False
    """Whether all values are strings, because the format has no types."""
    header: str | None = None
    """Where the header of a text file is, such as "line 1", or None if it has none."""
    parts: Sequence[str] = ()
    """The keys of a JSON object under which the rows lie, such as `train` and `test`."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Other names by which the user may ask for columns, each with the column that it means."""
    repeated: Collection[str] = ()
    """Headers that several columns share, so that none can be chosen by its header."""
    titles_like_rows: Sequence[Row] = ()
    """Lines above the header that name no video, but have as many cells as a row."""
    video_columns: Sequence[str] = ()
    """The columns that hold the videos themselves, as a Parquet file's may."""
    stored_videos: StoredVideos | None = None
    assumptions: list[Assumption] = field(default_factory=list)
    flag: str = ""
    """The flag that would ask for this reading, if there are `other_ways`."""
    other_ways: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    """What the `sample` of rows would name under other flags."""
    unread: Callable[[], Iterable[tuple[str, str]]] = tuple
    """A function that yields (where, text) for text that may name a video outside any row."""

    @cached_property
    def by_key(self) -> dict[str, list[str]]:
        """The columns, by the `column_key` of their headers."""
        columns: dict[str, list[str]] = {}
        for column in self.columns:
            columns.setdefault(column_key(column), []).append(column)
        return columns

    @property
    def is_from_scan(self) -> bool:
        return "source" in self.by_key and any(key in self.by_key for key in SCAN_COLUMNS)

    @property
    def has_headers(self) -> bool:
        """Whether any column goes by a name, and not just by its position."""
        return self.columns != [str(at) for at in range(len(self.columns))]

    def sample(self) -> Sequence[Row]:
        """Return up to a few thousand rows, from all over the table."""
        return self.rows[:: len(self.rows) // _SAMPLE_ROWS + 1]

    def column(self, name: str) -> str:
        """Return the column that has this header, or this position from 0."""
        alike = self.by_key.get(column_key(name), [])
        matches = [name] if name in alike else alike
        if len(matches) == 1 and matches[0] not in self.repeated:
            return matches[0]
        if not matches and name in self.aliases:
            return self.aliases[name]
        if not matches and name in map(str, range(len(self.columns))):
            return self.columns[int(name)]
        how = "more than one column" if matches else "no column"
        raise UsageError(f"it has {how} {name!r}; its columns are: {', '.join(self.columns)}")


def split_lines(text: str) -> list[str]:
    """Split text at any line ending, and keep each ending with its line."""
    return re.findall(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", text)


def join_lines(lines: Iterable[str]) -> str:
    """Join lines. A file's last line may lack an ending, and gets one if copies follow it."""
    *others, last = [line for line in lines if line] or [""]
    ending = "\r\n" if others and others[0].endswith("\r\n") else "\n"
    return "".join(line if line[-1] in "\r\n" else line + ending for line in others) + last
