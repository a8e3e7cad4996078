"""The opening of a list, and the choice of the reader for its format."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import webencodings

from vidprep.errors import UsageError, cause
from vidprep.lists import structured
from vidprep.lists.delimited import read_delimited
from vidprep.lists.fields import template_fields
from vidprep.lists.listing import Listed
from vidprep.lists.plain import read_plain
from vidprep.lists.table import Table
from vidprep.storage.locations import Location, open_store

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


def read_table(file: Listed, wanted: Collection[str | None] = ()) -> Table:
    """Read a list. `wanted` are the columns that the user named, which help to find a header."""
    if not isinstance(file, str | os.PathLike):
        return structured.read_objects(file)
    return parse_table(read_bytes(file), os.path.splitext(file)[1].lower(), wanted)


def parse_table(data: bytes, extension: str, wanted: Collection[str | None] = ()) -> Table:
    if data.startswith(b"PAR1"):
        return structured.read_parquet(data)
    text, encode = decode_text(data)
    is_lines = extension in (".jsonl", ".ndjson")
    if is_lines or extension == ".json" or re.match(r'\s*(\{\s*"|\[\s*["{])', text):
        return structured.read_json_or_lines(text, encode, is_declared_lines=is_lines)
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
