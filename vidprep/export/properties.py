"""The updating of the fields of a row that state its video's rate, width and height."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import chain, starmap
from typing import Any

from vidprep.export.frames import NamedFields
from vidprep.lists.paths import Field
from vidprep.lists.table import Row, Table, column_key, has_word
from vidprep.manifest.records import Done
from vidprep.text import parse_seconds

_HEADERS = {
    "fps": ("fps", "frame_rate", "framerate", "video_fps"),
    "width": ("width", "video_width", "frame_width"),
    "height": ("height", "video_height", "frame_height"),
}
# Beside one of these, a bare width and height are those of a box.
_BOX_HEADERS = frozenset({"x", "y", "x1", "xmin", "x_min", "cx", "left", "top"})
_COORDINATE_WORDS = frozenset({
    "rect", "roi", "point", "points", "x", "y", "x1", "y1", "xmin", "ymin", "cx", "left", "top",
})  # fmt: skip
_COORDINATE_STEMS = re.compile("box|joint|keypoint|landmark|polygon|segmentation", re.IGNORECASE)
# Numbers under these headers are not frame numbers.
_NOT_FRAMES = ("duration", "label", "id", "key", *chain(*_HEADERS.values()))


def spelled_like(old: Any, number: float) -> Any:
    """Spell a number as the value that it replaces was spelled."""
    is_whole = number == int(number) and "." not in str(old)
    plain = int(number) if is_whole else round(float(number), 6)
    return str(plain) if isinstance(old, str) else plain


def _holds_whole_numbers(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_whole_numbers, value.values() if isinstance(value, dict) else value))
    return str(value).removesuffix(".0").isdecimal()


def _field_with_coordinates(name: str, value: Any) -> str | None:
    """Return the name of a filled field such as `bbox`, which may be this one or nested in it."""
    if value in (None, "", [], {}):
        return None
    if has_word(name, _COORDINATE_WORDS) or _COORDINATE_STEMS.search(name):
        return name
    if isinstance(value, list):
        return next(filter(None, map(partial(_field_with_coordinates, ""), value)), None)
    inner = value.items() if isinstance(value, dict) else ()
    return next(filter(None, starmap(_field_with_coordinates, inner)), None)


def _stated(value: Any) -> float:
    """Return a number, or a rate such as 30/1, or 0 for anything else."""
    with suppress(ValueError, ZeroDivisionError):
        return parse_seconds(value) or float(Fraction(*map(int, str(value)[:30].split("/", 1))))
    return 0


class PropertyColumns:
    """The fields that state a video's rate and size: named by the user, or with an obvious header.

    A field that the user did not name changes only in rows where it matches the source.
    """

    def __init__(self, table: Table, fields: NamedFields, handled: Collection[str | None]) -> None:
        self._named = {what for what in _HEADERS if fields.properties[what]}
        self._rates = fields.counting.rates
        self.fields: dict[str, Field] = {}
        self.kept_rate: str | None = None
        """A rate field that is left unchanged, since other fields may count frames by it."""
        self.unmapped: str | None = None
        """A field with coordinates that was not named, so that its row kept its stated size."""
        self._may_hold_coordinates = [] if fields.x else table.columns
        has_boxes = not fields.x and not _BOX_HEADERS.isdisjoint(table.by_key)
        for what, headers in _HEADERS.items():
            keys = set(headers) - ({"width", "height"} if has_boxes else set())
            obvious = [c for c in table.columns if column_key(c) in keys and c not in handled]
            if name := fields.properties[what] or next(iter(obvious), None):
                self.fields[what] = Field(table, name)
        if "fps" in self.fields and not (fields.properties["fps"] or fields.frames):
            others = [
                c for c in table.columns if c not in handled and column_key(c) not in _NOT_FRAMES
            ]
            # Frame numbers that are not translated still need the old rate.
            if any(_holds_whole_numbers(row.get(c)) for row in table.rows for c in others):
                self.kept_rate = self.fields.pop("fps").name

    def update(self, row: Row, record: Done) -> bool:
        """Update a row, and tell whether that changed it."""
        old = {what: field.values(row) for what, field in self.fields.items()}
        said = {what: _stated(values[0]) for what, values in old.items() if values}
        sizes = Counter(said[what] for what in ("width", "height") if what in said)
        is_its_size = sizes <= Counter[float]((record.before.width, record.before.height))
        if sizes and is_its_size and not self._named >= {"width", "height"}:
            cells = ((name, row.get(name)) for name in self._may_hold_coordinates)
            if unmapped := next(filter(None, starmap(_field_with_coordinates, cells)), None):
                self.unmapped, is_its_size = unmapped, False
        rates = record.before.fps, *self._rates
        is_its_rate = any(abs(said.get("fps", 0) / rate - 1) < 0.02 for rate in rates)
        has_new_rate = is_its_rate and bool(record.source_frames or self._rates)
        for what, field in self.fields.items():
            is_due = what in self._named or (has_new_rate if what == "fps" else is_its_size)
            if said.get(what) and is_due:
                field.change(row, partial(spelled_like, number=getattr(record.after, what)))
        return old != {what: field.values(row) for what, field in self.fields.items()}
