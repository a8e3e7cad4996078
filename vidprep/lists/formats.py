"""The opening of a list, the decoding of its text, and the choice of the reader for its format."""

import codecs
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import webencodings

from vidprep.errors import UsageError, cause
from vidprep.lists import structured
from vidprep.lists.listing import Columns, Listed, list_name
from vidprep.lists.matching import folder_within
from vidprep.lists.table import StoredVideos, Table
from vidprep.lists.text_layout import read_text
from vidprep.settings import option
from vidprep.sources.archives import parquet_members
from vidprep.sources.parquet import ParquetVideos
from vidprep.storage.locations import Location, lies_in, open_store
from vidprep.storage.web import is_web
from vidprep.text import name_of_path

_JSON_START = re.compile(r'\s*(\{\s*"|\[[\s\[]*["{])')
_ZIP_GZIP_OR_XLS = (b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")
_NO_CHOICES = Columns()


@contextmanager
def errors_prefixed(what: Location) -> Iterator[None]:
    """Prefix a usage error with the name of the file or the field that it is about."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{list_name(what)}: {error}") from None
    except RecursionError:
        raise UsageError(f"{list_name(what)}: it is nested hundreds of levels deep") from None


@contextmanager
def _opened(file: Location) -> Iterator[BinaryIO]:
    folder, name = open_store(file).parent_and_name()
    try:
        with folder.open(name) as stream:
            yield stream
    except OSError as error:
        raise UsageError(f"cannot read it: {cause(error)}") from None


def read_bytes(file: Location) -> bytes:
    with _opened(file) as stream:
        return stream.read()


def read_table(file: Listed, choices: Columns = _NO_CHOICES, root: str | None = None) -> Table:
    """Read a list's rows. The videos in a Parquet file are named from the source `root`."""
    if not isinstance(file, str | os.PathLike):
        return structured.read_objects(file, choices.column)
    with _opened(file) as stream:
        if (start := stream.read(4)) == b"PAR1":
            table = structured.read_parquet(stream, name := _name_as_source(file, root))
            table.stored_videos = _stored_videos(file, name) if table.video_columns else None
            return table
        extension = os.path.splitext(list_name(file))[1].lower()
        return parse_table(start + stream.read(), extension, choices)


def _stored_videos(file: Location, name: str) -> StoredVideos:
    def checksums() -> Iterator[tuple[str, int | None]]:
        with _opened(file) as stream:
            for member in parquet_members(ParquetVideos(stream)):
                yield f"{name}/{member.name}", member.crc

    folder, base = open_store(file).parent_and_name()
    return StoredVideos(None if is_web(folder.root) else folder.stat(base), checksums)


def _name_as_source(file: Location, root: str | None) -> str:
    """Return a file's path from the source root. Outside the root, return its whole path."""
    place = open_store(list_name(file))
    if not root or not lies_in(place, open_store(root)):
        return name_of_path(place.root)
    return posixpath.join(folder_within(place.root, root), place.parent_and_name()[1])


def parse_table(data: bytes, extension: str, choices: Columns = _NO_CHOICES) -> Table:
    """Do what `read_table` does, given a text file's bytes and its extension."""
    text, encode = decode_text(data, choices.encoding)
    del data
    is_lines = extension in (".jsonl", ".ndjson")
    if is_lines or extension == ".json" or _JSON_START.match(text):
        return structured.read_json(text, encode, choices.column, is_declared_lines=is_lines)
    return read_text(text, encode, choices, is_csv=extension in (".csv", ".tsv"))


def decode_text(data: bytes, name: str | None = None) -> tuple[str, Callable[[str], bytes]]:
    """Return a file's text, and a function that encodes new text in the same way.

    A byte order mark decides the encoding. Without a mark, the encoding is `name` or UTF-8.
    """
    if data.startswith(_ZIP_GZIP_OR_XLS):
        raise UsageError("it is not text; unpack it, or save a spreadsheet as CSV in UTF-8")
    given = webencodings.Encoding(name or "utf-8", codecs.lookup(name or "utf-8"))
    try:
        text, encoding = webencodings.decode(data, given, errors="strict")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise UsageError(
            f"line {line} is not valid {getattr(error, 'encoding', name)}. Save it as UTF-8, or "
            f"name its encoding, as in {option('encoding', 'cp1252')}"
        ) from None
    if "\0" in text:
        raise UsageError(f"it is not text; if it is UTF-16, add {option('encoding', 'utf-16-le')}")
    mark = "" if encoding is given else "\ufeff"

    def encode(new: str) -> bytes:
        try:
            return (mark + new).encode(encoding.name)
        except UnicodeEncodeError as error:
            letter = error.object[error.start]
            raise UsageError(f"{letter!a} cannot be written in {encoding.name}") from None

    return text, encode
