"""This module opens a list, and chooses the reader for its format."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import webencodings

from vidprep.errors import UsageError, cause
from vidprep.lists import structured
from vidprep.lists.delimited import read_delimited
from vidprep.lists.fields import template_fields
from vidprep.lists.plain import read_plain
from vidprep.lists.table import Table
from vidprep.storage.locations import Location, open_store
from vidprep.text import ListPath

Listed: TypeAlias = Location | Iterable[Any]
"""A list is a file, or in memory a DataFrame or any iterable of names or of rows.

A sequence of such files stands for their union.
"""
IN_MEMORY = "the list"

_EXTENSIONS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
_SEGMENT_WITH_CAPTION = re.compile(r"\s*[^\s,;|]+ [\d.:]+ [\d.:]+ ?##")
_ZIP_GZIP_OR_XLS = (b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")


@contextmanager
def errors_prefixed(what: Location) -> Iterator[None]:
    """Say which file a usage error is about, or which field."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{os.fspath(what)}: {error}") from None
    except RecursionError:
        raise UsageError(f"{os.fspath(what)}: it is nested hundreds of levels deep") from None


def read_bytes(file: Location) -> bytes:
    folder, name = open_store(file).parent_and_name()
    try:
        with folder.open(name) as stream:
            return stream.read()
    except OSError as error:
        raise UsageError(f"cannot read it: {cause(error)}") from None


def _is_path_of_list(value: Any) -> bool:
    is_path = isinstance(value, str | os.PathLike)
    return isinstance(value, ListPath) or (
        is_path and os.fspath(value).lower().endswith(_EXTENSIONS)
    )


def each_list(listed: Listed | None) -> list[Listed]:
    """Return the files of a union, or else the one list. No video is named like a list's file."""
    if isinstance(listed, list | tuple) and listed and all(map(_is_path_of_list, listed)):
        if len(listed) > 1 and not all(listed):
            raise UsageError("an empty path was given for a list; is a variable unset?")
        return list(listed)
    return [] if listed is None else [listed]


def list_file(listed: Listed | None) -> str | None:
    """Return the first list's path, a name for one in memory, or None if there is no list."""
    listed = next(iter(each_list(listed)), None)
    if isinstance(listed, str | os.PathLike):
        return str(os.fspath(listed)) or None
    if listed is None or isinstance(listed, bytes | int | float):
        if listed:
            raise UsageError(f"list must be a path, names or rows, not {listed!r:.60}")
        return None
    return IN_MEMORY


def read_table(file: Listed, wanted: Collection[str | None] = ()) -> Table:
    """Read a list. `wanted` are the columns that the user named, which help to find a header."""
    if not isinstance(file, str | os.PathLike):
        return structured.read_objects(file)
    return parse_table(read_bytes(file), os.path.splitext(file)[1].lower(), wanted)


def parse_table(data: bytes, extension: str, wanted: Collection[str | None] = ()) -> Table:
    if data.startswith(b"PAR1"):
        return structured.read_parquet(data)
    try:
        return _read_text(*decode_text(data), extension, wanted)
    except ValueError as error:
        if "integer string conversion" not in str(error):
            raise
        raise UsageError("it holds a number of thousands of digits") from None


def _read_text(
    text: str, encode: Callable[[str], bytes], extension: str, wanted: Collection[str | None]
) -> Table:
    if extension in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\{\s*"|\[\s*["{])', text):
        is_one_row = text.strip().count("\n") == 0 and text.lstrip().startswith("{")
        if not (is_one_row and extension in (".jsonl", ".ndjson")):
            try:
                return structured.read_json(text, encode)
            except json.JSONDecodeError as error:
                if error.msg != "Extra data" and extension not in (".jsonl", ".ndjson"):
                    raise UsageError(f"it is not valid JSON: {error}") from None
        return structured.read_json_lines(text, encode)
    columns = [field for column in wanted if column for field in template_fields(column)]
    is_declared = extension in (".csv", ".tsv")
    if not is_declared and _SEGMENT_WITH_CAPTION.match(text):  # Its commas are the caption's.
        return read_plain(text, encode)
    return read_delimited(text, encode, columns, is_declared=is_declared) or read_plain(
        text, encode
    )


def decode_text(data: bytes) -> tuple[str, Callable[[str], bytes]]:
    """Return a file's text, and a function that encodes new text in the same way.

    Bytes that are not UTF-8 survive the round trip, as they do in file names.
    """
    try:
        text, encoding = webencodings.decode(data, "utf-8", errors="surrogateescape")
    except UnicodeDecodeError as error:
        raise UsageError(f"it is not valid {error.encoding}: {error.reason}") from None
    if "\0" in text or data.startswith(_ZIP_GZIP_OR_XLS):
        raise UsageError("it is not text; unpack it, or save a spreadsheet as CSV in UTF-8")
    mark = "\ufeff" if data.startswith("\ufeff".encode(encoding.name)) else ""

    def encode(new: str) -> bytes:
        try:
            return (mark + new).encode(encoding.name, "surrogateescape")
        except UnicodeEncodeError as error:
            half = error.object[error.start]
            raise UsageError(
                f"it holds half a character, {half!a}, which cannot be written"
            ) from None

    return text, encode
