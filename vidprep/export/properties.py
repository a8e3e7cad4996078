"""This module updates the fields of a row that state its video's rate, width and height."""

from collections.abc import Collection
from functools import partial
from typing import Any

from vidprep.export.fields import Fields
from vidprep.lists.nested import Field
from vidprep.lists.table import Row, Table, column_key
from vidprep.manifest.records import Record
from vidprep.units import parse_seconds

_HEADERS = {
    "fps": ("fps", "frame_rate", "framerate", "video_fps"),
    "width": ("width", "video_width", "frame_width"),
    "height": ("height", "video_height", "frame_height"),
}
# Numbers under these headers are no frame numbers.
_NOT_FRAMES = (
    "duration",
    "label",
    "id",
    "key",
    *(name for own in _HEADERS.values() for name in own),
)


def _like(old: Any, number: float) -> Any:
    """Spell a number as the value that it replaces was spelled."""
    plain = (
        int(number) if number == int(number) and "." not in str(old) else round(float(number), 6)
    )
    return str(plain) if isinstance(old, str) else plain


def _holds_whole_numbers(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_whole_numbers, value.values() if isinstance(value, dict) else value))
    return str(value).isdecimal()


class PropertyColumns:
    """PropertyColumns are those that the user named, or that have an obvious header.

    One that was not named changes only where it states what is true of the source.
    """

    def __init__(self, table: Table, fields: Fields, handled: Collection[str | None]) -> None:
        self._named = {what for what in _HEADERS if getattr(fields, what)}
        self.fields: dict[str, Field] = {}
        for what, headers in _HEADERS.items():
            obvious = [column for column in table.columns if column_key(column) in headers]
            if name := getattr(fields, what) or next(iter(obvious), None):
                self.fields[what] = Field(table, name)
        if "fps" in self.fields and not (fields.fps or fields.frames or fields.count):
            others = [
                c for c in table.columns if c not in handled and column_key(c) not in _NOT_FRAMES
            ]
            # Frame numbers that stay as they are go on needing the old rate.
            if any(_holds_whole_numbers(row.get(c)) for row in table.rows[:200] for c in others):
                del self.fields["fps"]

    def update(self, row: Row, record: Record) -> bool:
        """Update a row, and tell whether that changed it."""
        assert record.before and record.after
        old = {what: field.values(row) for what, field in self.fields.items()}
        said = {what: parse_seconds(own[0]) or 0 for what, own in old.items() if own}
        sizes = [said[what] for what in ("width", "height") if what in said]
        is_its_size = set(sizes) <= {record.before.width, record.before.height}
        is_its_rate = abs(said.get("fps", 0) / record.before.fps - 1) < 0.02
        for what, field in self.fields.items():
            if said.get(what) and (
                what in self._named or (is_its_rate if what == "fps" else is_its_size)
            ):
                number = getattr(record.after, what)
                if what != "fps" or what in self._named or record.source_frames:
                    field.change(row, partial(_like, number=number))
        return old != {what: field.values(row) for what, field in self.fields.items()}
