"""The reading and writing of lists in JSON, JSON Lines and Parquet, and of lists in memory."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import msgspec

from vidprep.errors import UsageError
from vidprep.lists.items import Item, Repeating, columns_of, json_object, repeated_keys
from vidprep.lists.json_parts import first_name, possible_names, row_parts
from vidprep.lists.table import Assumption, Table, split_lines
from vidprep.settings import option
from vidprep.sources.parquet import ParquetVideos


def _dump(value: Any, is_ascii: bool) -> str:
    # An ASCII file stays ASCII, so that a loader reads it as before in any locale.
    return json.dumps(value, ensure_ascii=is_ascii) + "\n"


_decode_json = json.JSONDecoder(object_pairs_hook=json_object).decode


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


def _items(group: Any, part: str) -> list[Item]:
    if isinstance(group, list):
        items = [Item(value, "item", at) for at, value in enumerate(group, start=1)]
    else:
        items = [Item(value, "entry", 0, str(key)) for key, value in group.items()]
    repeated = repeated_keys(group)
    for item in items if part or repeated else ():
        item.part = part
        if item.key in repeated:
            item.fault = "its key stands twice, with different values"
    return items


def _read_document(document: Any, dump: Callable[[], bytes], columns: Sequence[str]) -> Table:
    """Read the rows of a JSON document. A column such as `train.video` chooses one part."""
    if type(document) not in (list, dict, Repeating):
        raise UsageError("its JSON is neither a list nor an object")
    names = row_parts(document, columns) if isinstance(document, dict) else []
    if names and repeated_keys(document):
        raise UsageError(f"it has the key {min(repeated_keys(document))!r} twice")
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
    table = Table("JSON", columns_of(rows), rows, render, parts=chosen or names, unread=unread)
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
                rows.append(Item(_parse_line(line), "line", number))
        except json.JSONDecodeError as error:
            rows.append(Item({}, "line", number))
            rows[-1].fault = f"it is not JSON: {error.msg}"

    def render() -> bytes:
        for item in rows:
            if item.dropped or item.is_changed or item.copies:
                at = item.number - 1
                lines[at] = "".join(_dump(row.value, lines[at].isascii()) for row in item.written())
        return encode("".join(lines))

    return Table("JSON Lines", columns_of(rows), rows, render)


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
    rows = [Item(_as_row(value), "item", at) for at, value in enumerate(values, start=1)]
    return Table("rows in memory", columns_of(rows), rows, bytes)


def read_parquet(file: IO[bytes], name: str) -> Table:
    """Read a Parquet file of this `name`. A column of videos gives their names, not their bytes."""
    try:
        videos = ParquetVideos(file)
        table, fields = videos.table(name), [*map(videos.field, videos.columns)]
    except OSError as error:
        raise UsageError(f"it is not readable Parquet: {error}") from None
    import pyarrow.parquet

    rows = [Item(value, "row", at) for at, value in enumerate(table.to_pylist(), start=1)]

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
