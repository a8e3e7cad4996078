"""The reading and writing of lists in JSON, JSON Lines and Parquet, and of lists in memory."""

import copy
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, Any, Self

import msgspec

from vidprep.errors import UsageError
from vidprep.lists.json_parts import first_name, possible_names, row_parts
from vidprep.lists.paths import texts_in
from vidprep.lists.table import (
    CHAT_COLUMNS,
    KNOWN_COLUMNS,
    MAX_CELLS,
    Assumption,
    Row,
    Table,
    are_exceptions,
    column_key,
    split_lines,
)
from vidprep.settings import option
from vidprep.sources.parquet import ParquetVideos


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


class _Repeating(dict[str, Any]):
    """A JSON object that repeats some keys, with different values."""

    repeated: set[str]


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(kept := dict(pairs)) == len(pairs):
        return kept
    marked = _Repeating(kept)
    marked.repeated = {key for key, value in pairs if kept[key] != value}
    return marked


def _repeated(value: Any) -> set[str]:
    return value.repeated if isinstance(value, _Repeating) else set()


class _Item(Row):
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
            if isinstance(value, _Repeating) and value.repeated:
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


def _columns(rows: list[_Item]) -> list[str]:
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


def _dump(value: Any, is_ascii: bool) -> str:
    # An ASCII file stays ASCII, so that a loader reads it as before in any locale.
    return json.dumps(value, ensure_ascii=is_ascii) + "\n"


_decode_json = json.JSONDecoder(object_pairs_hook=_json_object).decode


def _parse_line(line: str) -> Any:
    with suppress(msgspec.DecodeError, UnicodeError):  # msgspec is fast, but hides repeated keys.
        if isinstance(value := msgspec.json.decode(line), dict) and len(value) == line.count(":"):
            return value
    return _parse(line)


def _parse(text: str) -> Any:
    try:
        return _decode_json(text)
    except json.JSONDecodeError:
        raise
    except ValueError:  # Python limits the digits of an int.
        raise UsageError("it holds a number of thousands of digits") from None


def _is_json(text: str) -> bool:
    with suppress(json.JSONDecodeError):
        _parse(text)
        return True
    return False


def read_json(
    text: str, encode: Callable[[str], bytes], columns: Sequence[str], *, is_declared_lines: bool
) -> Table:
    """Read one JSON document, or JSON Lines. `is_declared_lines` is for a name like *.jsonl."""
    (first,) = re.findall(r"^\s*([^\r\n]*)", text)
    if is_declared_lines and first.startswith("{") and len(first.strip()) == len(text.strip()):
        return _read_json_lines(text, encode)
    try:
        document = _parse(text)
    except json.JSONDecodeError as error:
        if not is_declared_lines and not _is_json(first):
            raise UsageError(f"it is not valid JSON: {error}") from None
        return _read_json_lines(text, encode)
    is_ascii = text.isascii()  # Outside the lambda, which would keep all the text in memory.
    return _read_document(document, lambda: encode(_dump(document, is_ascii)), columns)


def _items(group: Any, part: str) -> list[_Item]:
    if isinstance(group, list):
        items = [_Item(value, "item", at) for at, value in enumerate(group, start=1)]
    else:
        items = [_Item(value, "entry", 0, str(key)) for key, value in group.items()]
    repeated = _repeated(group)
    for item in items if part or repeated else ():
        item.part = part
        if item.key in repeated:
            item.fault = "its key stands twice, with different values"
    return items


def _read_document(document: Any, dump: Callable[[], bytes], columns: Sequence[str]) -> Table:
    """Read the rows of a JSON document. A column such as `train.video` chooses one part."""
    if type(document) not in (list, dict, _Repeating):
        raise UsageError("its JSON is neither a list nor an object")
    names = row_parts(document, columns) if isinstance(document, dict) else []
    if names and _repeated(document):
        raise UsageError(f"it has the key {min(_repeated(document))!r} twice")
    chosen = [name for name in names if any(f"{c}.".startswith(f"{name}.") for c in columns)]
    groups = {name: document[name] for name in chosen or names} or {"": document}
    items = {name: _items(group, name) for name, group in groups.items()}

    def render() -> bytes:
        for name, group in groups.items():
            kept = [row for item in items[name] for row in item.written()]
            group.clear()
            if isinstance(group, list):
                group.extend(item.value for item in kept)
                continue
            group.update((item.key, item.value) for item in kept)
            if len(group) < len(kept):
                raise UsageError("two of its entries would get the same key")
        return dump()

    def unread() -> Iterator[tuple[str, str]]:
        for name, part in document.items() if names else ():
            if isinstance(part, dict | list) and name not in names:
                yield from ((f"its part {name!r}", each) for each in possible_names(part))

    rows = [item for part_items in items.values() for item in part_items]
    table = Table("JSON", _columns(rows), rows, render, parts=chosen or names, unread=unread)
    if names and not chosen:
        message = (
            f"its keys name videos such as {{video}}, but its rows seem to lie under {names[0]!r}"
        )
        table.assumptions = [
            Assumption(key, False, message) for key in document if key not in names
        ]
    elif isinstance(document, dict) and not columns and all(row.has_captions for row in rows):
        lists = {key: part for key, part in islice(document.items(), 9) if part}
        flags = option("column", [*lists])
        table.flag = option("column", "key")
        table.other_ways = {flags: [(first_name(part),) for part in lists.values()]}
    return table


def _read_json_lines(text: str, encode: Callable[[str], bytes]) -> Table:
    lines = split_lines(text)
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            if not line.isspace():
                rows.append(_Item(_parse_line(line), "line", number))
        except json.JSONDecodeError as error:
            rows.append(_Item({}, "line", number))
            rows[-1].fault = f"it is not JSON: {error.msg}"

    def render() -> bytes:
        for item in rows:
            if item.dropped or item.is_changed or item.copies:
                at = item.number - 1
                lines[at] = "".join(_dump(row.value, lines[at].isascii()) for row in item.written())
        return encode("".join(lines))

    return Table("JSON Lines", _columns(rows), rows, render)


def _builtin(value: Any) -> Any:
    """Return a cell with its paths as strings, and its numpy arrays and numbers as Python's own."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _builtin(inner) for key, inner in value.items()}
    return list(map(_builtin, value)) if isinstance(value, list) else value


def _as_row(value: Any) -> Any:
    """Return a row in memory as a name, a dict or a tuple of built-in values."""
    value = _builtin(value._asdict() if hasattr(value, "_asdict") else value)
    return tuple(map(_builtin, value)) if isinstance(value, tuple | list) else value


def read_objects(values: Any, columns: Sequence[str]) -> Table:
    """Read a list that is in memory. It cannot be written back."""
    if hasattr(values, "to_dicts"):
        values = values.to_dicts()
    elif hasattr(values, "columns") and hasattr(values, "to_dict"):
        values = values.astype(object).where(values.notna(), None).to_dict("records")
    elif hasattr(values, "to_pylist"):
        values = values.to_pylist()
    if isinstance(values, Mapping):
        return _read_document(_as_row(values), bytes, columns)
    if isinstance(values, bytes) or not isinstance(values, Iterable):
        raise UsageError(f"it must be a path, names or rows, not {values!r:.60}")
    rows = [_Item(_as_row(value), "item", at) for at, value in enumerate(values, start=1)]
    return Table("rows in memory", _columns(rows), rows, bytes)


def read_parquet(file: IO[bytes], name: str) -> Table:
    """Read a Parquet file of this `name`. A column of videos gives their names, not their bytes."""
    try:
        videos = ParquetVideos(file)
        table, fields = videos.table(name), [*map(videos.field, videos.columns)]
    except OSError as error:
        raise UsageError(f"it is not readable Parquet: {error}") from None
    import pyarrow.parquet

    rows = [_Item(value, "row", at) for at, value in enumerate(table.to_pylist(), start=1)]

    def render() -> bytes:
        kept = [(at, copy) for at, row in enumerate(rows) for copy in row.written()]
        result = table.take(pyarrow.array([at for at, _ in kept], "int64"))
        for at, field in enumerate(table.schema):
            values = [row.fields[field.name] for _, row in kept]
            if values != result.column(at).to_pylist():
                result = result.set_column(at, field, pyarrow.array(values, field.type))
        sink = pyarrow.BufferOutputStream()
        pyarrow.parquet.write_table(result, sink)
        return bytes(sink.getvalue())

    return Table("Parquet", table.column_names, rows, render, video_columns=fields)
