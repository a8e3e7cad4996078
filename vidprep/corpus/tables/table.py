"""What every format of list has in common."""

import codecs
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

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
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def column_key(name: str) -> str:
    """Headers match whatever their letter case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().strip("\u200b\ufeff").lower())


class Row:
    """Its values are reached by the table's own spelling of a column."""

    where: str
    dropped = False

    def get(self, column: str) -> Any:
        raise NotImplementedError

    def set(self, column: str, value: Any) -> None:
        raise NotImplementedError

    def readings(self, column: str) -> list[str] | None:
        """The ways to read the name, longest first, where a line does not say where it ends."""
        return None

    def settle(self, reading: str) -> None:
        """Take one of the readings as the right one."""


@dataclass
class Table:
    columns: list[str]
    rows: Sequence[Row]
    render: Callable[[], bytes]
    """The file again, with the rows as they now are."""
    is_plain: bool = False
    """Lines of `path`, `path label` or `path frames label`."""

    def column(self, name: str) -> str:
        """The column with this header, or at this position from 0."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if column_key(column) == column_key(name)]
        if len(matches) == 1:
            return matches[0]
        if not matches and name.isdecimal() and int(name) < len(self.columns):
            return self.columns[int(name)]
        how = "more than one column" if matches else "no column"
        raise UsageError(f"it has {how} {name!r}; its columns are: {', '.join(self.columns)}")


def decode_text(data: bytes) -> tuple[str, Callable[[str], bytes]]:
    """The text, and the way back to bytes. Bytes that are not UTF-8 survive the round trip."""
    mark, encoding = next((pair for pair in _MARKS if data.startswith(pair[0])), (b"", "utf-8"))
    if not mark and b"\0" in data[:64]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data[len(mark) :].decode(encoding, "surrogateescape")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text or data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
        raise UsageError("it is not text; unpack it, or save a spreadsheet as CSV")
    return text, lambda text: mark + text.encode(encoding, "surrogateescape")
