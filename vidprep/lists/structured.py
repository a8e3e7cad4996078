"""The reading and writing of lists in JSON, JSON Lines and Parquet."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from vidprep import extras
from vidprep.errors import UsageError
from vidprep.lists.table import KNOWN_COLUMNS, Row, Table, column_key, split_lines
from vidprep.sources.file_types import is_video


def _same_column(name: str) -> str:
    """Return one key for `video` and `videos`, since mixed sets use both."""
    return "video" if (key := column_key(name)) == "videos" else key


def _video_parts(value: Any) -> Iterator[dict[str, Any]]:
    """Yield the parts of chat messages that name a video, as Qwen's format nests them."""
    is_video_part = isinstance(value, dict) and value.get("type") == "video"
    if is_video_part and isinstance(value.get("video"), str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _video_parts(inner)


class _Item(Row):
    """A row that is a JSON object or a bare name. In a keyed object, its key is column `key`."""

    def __init__(self, value: Any, where: str, key: str | None = None) -> None:
        self.value, self.where, self.key = value, where, key
        self.changed: set[str] = set()
        is_chat = isinstance(value, dict) and not self._own_spelling("video")
        self._parts = (
            [*_video_parts([value.get("messages"), value.get("conversations")])] if is_chat else []
        )

    @property
    def columns(self) -> list[str]:
        own = list(self.value) if isinstance(self.value, dict) else []
        own += ["video"] if self._parts else []
        return own if self.key is None and own else [*own, "key" if self.key else "path"]

    def _own_spelling(self, column: str) -> str | None:
        if not isinstance(self.value, dict):
            return None
        if column in self.value:
            return column
        return next((own for own in self.value if _same_column(own) == _same_column(column)), None)

    def get(self, column: str) -> Any:
        if self._parts and _same_column(column) == "video":
            return [part["video"] for part in self._parts]
        if own := self._own_spelling(column):
            return self.value[own]
        if self.key is not None:
            return self.key if column == "key" else None
        return None if isinstance(self.value, dict) else self.value

    def set(self, column: str, value: Any) -> None:
        if value == self.get(column):
            return
        self.changed.add(column)
        if self._parts and _same_column(column) == "video":
            for part, name in zip(self._parts, value, strict=True):
                part["video"] = name
        elif own := self._own_spelling(column):
            self.value[own] = value
        elif self.key is not None and column == "key":
            self.key = value
        elif isinstance(self.value, dict):
            self.value[column] = value
        else:
            self.value = value


def _columns(rows: list[_Item]) -> list[str]:
    names = dict.fromkeys(column for row in rows if not row.fault for column in row.columns)
    return list({_same_column(name): name for name in reversed(names)}.values())[::-1]


def _dump(value: Any, original: str) -> str:
    # An ASCII file stays ASCII, so that a loader reads it as before in any locale.
    return json.dumps(value, ensure_ascii=original.isascii()) + "\n"


def _holds_rows(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return bool(items) and all(isinstance(item, dict) for item in items)


def _groups(document: Any) -> list[Any]:
    """Return the lists or keyed objects that hold the rows: the document itself, or its parts."""
    if isinstance(document, list):
        return [document]
    if not isinstance(document, dict):
        raise UsageError("its JSON is neither a list nor an object")
    lists = [part for part in document.values() if isinstance(part, list) and _holds_rows(part)]
    if lists := [part for part in lists if KNOWN_COLUMNS & set(map(column_key, part[0]))]:
        return lists
    for name in ("database", "videos", "annotations", "data"):
        if isinstance(document.get(name), list | dict):
            return [document[name]]
    return [document]


def _possible_names(value: Any, key: str = "video") -> Iterator[str]:
    """Yield what may name a video in a JSON value: its keys, items of lists, and name fields."""
    if isinstance(value, dict):
        for own, inner in value.items():
            yield own
            if not isinstance(inner, int):
                yield from _possible_names(inner, own)
    elif isinstance(value, list):
        for inner in value:
            yield from _possible_names(inner)
    elif isinstance(value, str | int) and (
        column_key(key) in KNOWN_COLUMNS or is_video(str(value))
    ):
        yield str(value)


def _shadowed(text: str) -> list[tuple[str, str]]:
    """Return (where, text) for what a JSON reader drops, because a later key is the same."""
    found: list[tuple[str, str]] = []

    def note(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        kept = dict(pairs)
        for key, value in pairs:
            if kept[key] != value:
                names = _possible_names({key: value})
                found.extend((f"the first of two keys {key!r}", name) for name in names)
        return kept

    json.loads(text, object_pairs_hook=note)
    return found


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise
    except ValueError:  # Python limits the digits of an int.
        raise UsageError("it holds a number of thousands of digits") from None


def _is_json(text: str) -> bool:
    with suppress(json.JSONDecodeError):
        _parse(text)
        return True
    return False


def read_json_or_lines(
    text: str, encode: Callable[[str], bytes], *, is_declared_lines: bool
) -> Table:
    """Read one JSON document, or JSON Lines. `is_declared_lines` means that the name says so."""
    first, _, rest = text.strip().replace("\r", "\n").partition("\n")
    if is_declared_lines and first.startswith("{") and not rest:
        return _read_json_lines(text, encode)
    try:
        return _read_json(text, encode)
    except json.JSONDecodeError as error:
        if not is_declared_lines and not _is_json(first):
            raise UsageError(f"it is not valid JSON: {error}") from None
    return _read_json_lines(text, encode)


def _read_json(text: str, encode: Callable[[str], bytes]) -> Table:
    document = _parse(text)
    groups = [
        (group, [_Item(value, f"entry {key!r}", key) for key, value in group.items()])
        if isinstance(group, dict)
        else (group, [_Item(value, f"item {at}") for at, value in enumerate(group, start=1)])
        for group in _groups(document)
    ]

    def render() -> bytes:
        for group, items in groups:
            kept = [row for item in items for row in item.written()]
            group.clear()
            if isinstance(group, dict):
                group.update((item.key, item.value) for item in kept)
                if len(group) < len(kept):
                    raise UsageError("two of its entries would get the same key")
            else:
                group.extend(item.value for item in kept)
        return encode(_dump(document, text))

    parts = {} if groups[0][0] is document else document
    for name, part in parts.items():
        for item in (item for group, items in groups if group is part for item in items):
            item.part = name

    def unread() -> Iterator[tuple[str, str]]:
        yield from _shadowed(text)
        for name, part in parts.items():
            if isinstance(part, dict | list) and all(part is not group for group, _ in groups):
                yield from ((f"its part {name!r}", each) for each in _possible_names(part))

    rows = [item for _, items in groups for item in items]
    return Table(_columns(rows), rows, render, unread=unread)


def _read_json_lines(text: str, encode: Callable[[str], bytes]) -> Table:
    lines = split_lines(text)
    items: dict[int, _Item] = {}
    for at, line in enumerate(lines):
        try:
            if line.strip():
                items[at] = _Item(_parse(line), f"line {at + 1}")
        except json.JSONDecodeError as error:
            items[at] = _Item({}, f"line {at + 1}")
            items[at].fault = f"it is not JSON: {error.msg}"

    def render() -> bytes:
        for at, item in items.items():
            if item.dropped or item.changed or item.copies:
                lines[at] = "".join(_dump(row.value, lines[at]) for row in item.written())
        return encode("".join(lines))

    return Table(_columns(list(items.values())), list(items.values()), render)


def _as_row(value: Any) -> Any:
    """Return a name or a dict. A tuple holds a path and then its label, as a plain line does."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, tuple | list):
        names = ("path", "label") if len(value) == 2 else ("path", *map(str, range(1, len(value))))
        value = dict(zip(names, value, strict=False))
    if isinstance(value, Mapping):
        return {str(k): os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in value.items()}
    return value


def read_objects(values: Any) -> Table:
    """Read a list that is in memory. It cannot be written back."""
    if hasattr(values, "columns") and hasattr(values, "to_dict"):
        values = values.to_dicts() if hasattr(values, "to_dicts") else values.to_dict("records")
    elif hasattr(values, "to_pylist"):
        values = values.to_pylist()
    if isinstance(values, bytes | Mapping) or not isinstance(values, Iterable):
        raise UsageError(f"it must be a path, names or rows, not {values!r:.60}")
    rows = [_Item(_as_row(value), f"item {at}") for at, value in enumerate(values, start=1)]
    return Table(_columns(rows), rows, lambda: b"")


def read_parquet(data: bytes) -> Table:
    parquet = extras.load("pyarrow.parquet", extra="parquet", purpose="a Parquet file")
    import pyarrow

    try:
        table = parquet.read_table(pyarrow.BufferReader(data), use_threads=False)
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(f"it is not readable Parquet: {error}") from None
    rows = [_Item(value, f"row {at}") for at, value in enumerate(table.to_pylist(), start=1)]

    def render() -> bytes:
        kept = [(at, copy) for at, row in enumerate(rows) for copy in row.written()]
        result = table.take(pyarrow.array([at for at, _ in kept], "int64"))
        for name in {column for _, row in kept for column in row.changed}:
            field = table.schema.field(name)
            values = pyarrow.array([row.value[name] for _, row in kept], field.type)
            result = result.set_column(table.column_names.index(name), field, values)
        sink = pyarrow.BufferOutputStream()
        parquet.write_table(result, sink)
        return bytes(sink.getvalue())

    return Table(table.column_names, rows, render)
