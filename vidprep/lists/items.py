"""The rows of lists in JSON, in Parquet and in memory, whose cells may hold lists and objects."""

import copy
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

from vidprep.errors import UsageError
from vidprep.lists.paths import texts_in
from vidprep.lists.table import (
    CHAT_COLUMNS,
    KNOWN_COLUMNS,
    MAX_CELLS,
    Row,
    are_exceptions,
    column_key,
)


def _same_column(name: str) -> str:
    """Return one key for `video` and `videos`, since mixed sets use both."""
    return "video" if (key := column_key(name)) == "videos" else key


def _video_parts(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each object in chat messages that names a video, with the key of that name."""
    kind = value.get("type") if isinstance(value, dict) else None
    if kind in ("video", "video_url") and isinstance(value.get(kind), str):
        yield value, kind
    elif kind == "video_url" and "url" in (value.get(kind) or ()):
        yield value[kind], "url"
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _video_parts(inner)


class Repeating(dict[str, Any]):
    """A JSON object that repeats some keys, with different values."""

    repeated: set[str]


def json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(kept := dict(pairs)) == len(pairs):
        return kept
    marked = Repeating(kept)
    marked.repeated = {key for key, value in pairs if kept[key] != value}
    return marked


def repeated_keys(value: Any) -> set[str]:
    return value.repeated if isinstance(value, Repeating) else set()


class Item(Row):
    """A row that is a JSON object, an array of cells, or a bare name.

    In an object that is keyed by video, the key is the column `key`, and a value that is not an
    object is the column `label`.
    """

    is_changed = False
    shape: type = dict
    width = 0
    """The number of cells, if the row is an array."""

    def __init__(self, value: Any, unit: str, number: int, key: str | None = None) -> None:
        self._unit, self.number, self.key = unit, number, key
        if isinstance(value, dict):
            self.fields = value
            if isinstance(value, Repeating) and value.repeated:
                self.fault = f"it has the key {min(value.repeated)!r} twice"
            return
        self.shape = type(value)
        if key is not None:
            self.fields, self.has_captions = {"label": value}, isinstance(value, list)
        elif isinstance(value, list):
            if len(value) > MAX_CELLS:
                raise UsageError(f"{self.where} has over {MAX_CELLS:,} cells, which is the limit")
            self.fields = {str(at): cell for at, cell in enumerate(value)}
            self.width = len(value)
        elif isinstance(value, tuple):  # A row from Python: a path, and then its label.
            names = ["path", *(["label"] if len(value) == 2 else map(str, range(1, len(value))))]
            self.fields, self.width = dict(zip(names, value, strict=False)), len(value)
        else:
            self.fields = {"path": value}

    @property
    def where(self) -> str:
        return f"{self._unit} {self.number}" if self.key is None else f"entry {self.key!r}"

    @property
    def value(self) -> Any:
        """The row in the shape in which it was read."""
        if self.shape is dict:
            return self.fields
        cells = list(self.fields.values())
        return cells if self.shape is list and self.key is None else cells[0]

    def twin(self) -> Self:
        twin = super().twin()
        twin.fields = copy.deepcopy(self.fields) if self._chat_videos() else dict(self.fields)
        return twin

    def _chat_videos(self) -> list[tuple[dict[str, Any], str]]:
        return [*_video_parts([*map(self.fields.get, CHAT_COLUMNS)])]

    def _spelling_in_row(self, column: str) -> str | None:
        if column in self.fields:
            return column
        if self.shape is not dict and self.key is None and column_key(column) in KNOWN_COLUMNS:
            return next(iter(self.fields), None)  # A bare name, among rows that are objects.
        same = _same_column(column)
        return next((name for name in self.fields if _same_column(name) == same), None)

    def get(self, column: str) -> Any:
        if (name := column if column in self.fields else self._spelling_in_row(column)) is not None:
            return self.fields[name]
        if _same_column(column) == "video" and (parts := self._chat_videos()):
            return [part[key] for part, key in parts]
        return self.key if column == "key" else None

    def set(self, column: str, value: Any) -> None:
        if value == self.get(column):
            return
        self.is_changed, name = True, self._spelling_in_row(column)
        parts = self._chat_videos() if _same_column(column) == "video" else []
        renamed = dict(zip(texts_in(self.get(column)), texts_in(value), strict=False))
        for part, key in parts:  # A chat may repeat the names in the row's `video` field.
            part[key] = renamed.get(part[key].strip(), part[key])
        if name is not None:
            self.fields[name] = value
        elif self.key is not None and column == "key":
            self.key = value
        elif not parts:
            self.fields[column] = value


def columns_of(rows: list[Item]) -> list[str]:
    """Return the rows' columns, after marking as bad any rare array that is longer than most."""
    widths = Counter(row.width for row in rows if row.width)
    usual = max(widths, key=lambda width: (widths[width], -width), default=0)
    longer = [row for row in rows if row.width > usual]
    for row in longer if are_exceptions(len(longer), widths[usual]) else ():
        row.fault = f"it has more than the {usual} cells of the other rows"
    names: dict[str, Any] = {}
    for row in [row for row in rows if row.shape is dict or row.key is not None] or rows:
        if not row.fault:
            names.update(row.fields)
    if names.keys() & CHAT_COLUMNS and any(row.get("video") for row in rows):
        names["video"] = None
    if any(row.key is not None for row in rows):
        names["key"] = None
    return list({_same_column(name): name for name in reversed(names)}.values())[::-1]
