"""The reading of a set from `zip -s`, whose directory must be rebuilt for zipfile.

Such a set's directory gives each member's offset within one of the parts.
"""

import io
import struct
import zipfile
from collections.abc import Iterator
from typing import BinaryIO

from vidprep.sources.split_archives import Joined
from vidprep.storage.store import Store

_END, _END64 = struct.Struct("<4s4H2LH"), struct.Struct("<4sQ2H2L4Q")
_LOCATOR, _ENTRY = struct.Struct("<4sLQL"), struct.Struct("<4s6H3L5H2L")
_END_MARK, _END64_MARK, _LOCATOR_MARK = b"PK\5\6", b"PK\6\6", b"PK\6\7"
_LARGE, _LARGE_COUNT = 0xFFFFFFFF, 0xFFFF
"""The placeholders for a value that is stored in a Zip64 field."""
_ZIP64_FIELD = 1


def open_zip(folder: Store, name: str, file: BinaryIO) -> BinaryIO:
    """Return `file`, which is the open `name`; or if that ends a spanned set, the whole set."""
    size = file.seek(0, io.SEEK_END)
    file.seek(max(0, size - _LARGE_COUNT - _END.size - _LOCATOR.size))
    tail = file.read()
    if not _LOCATOR.size <= (at := tail.rfind(_END_MARK)) <= len(tail) - _END.size:
        return file
    _, last_part, part, _, _, length, offset, _ = _END.unpack_from(tail, at)
    mark, end_part, end_offset, count = _LOCATOR.unpack_from(tail, at - _LOCATOR.size)
    if (last_part := count - 1 if mark == _LOCATOR_MARK else last_part) < 1:
        return file
    parts = Joined(folder, [*(f"{name[:-2]}{n:02}" for n in range(1, last_part + 1)), name])
    try:
        with parts.open() as whole:
            if mark == _LOCATOR_MARK:
                whole.seek(parts.starts[end_part] + end_offset)
                *_, part, _, _, length, offset = _END64.unpack(whole.read(_END64.size))
            whole.seek(parts.starts[part] + offset)
            entries = list(_with_true_offsets(whole.read(min(length, parts.starts[-1])), parts))
    except (struct.error, IndexError):
        raise zipfile.BadZipFile("the directory of its parts is damaged") from None
    directory, start, count = b"".join(entries), parts.starts[-1], len(entries)
    return parts.open(
        directory
        + _END64.pack(_END64_MARK, 44, 45, 45, 0, 0, count, count, len(directory), start)
        + _LOCATOR.pack(_LOCATOR_MARK, 0, start + len(directory), 1)
        + _END.pack(_END_MARK, 0, 0, _LARGE_COUNT, _LARGE_COUNT, _LARGE, _LARGE, 0)
    )


def _with_true_offsets(directory: bytes, parts: Joined) -> Iterator[bytes]:
    """Yield each entry of a directory, with its offset counted from the start of the first part."""
    file = io.BytesIO(directory)
    while fixed := file.read(_ENTRY.size):
        *head, packed, size, name_bytes, extra_bytes, comment_bytes, part, inner, outer, offset = (
            _ENTRY.unpack(fixed)
        )
        name, extra, comment = map(file.read, (name_bytes, extra_bytes, comment_bytes))
        others, large = b"", io.BytesIO()
        while len(extra) >= 4:
            kind, length = struct.unpack_from("<2H", extra)
            if kind == _ZIP64_FIELD:
                large = io.BytesIO(extra[4 : 4 + length])
            else:
                others += extra[: 4 + length]
            extra = extra[4 + length :]
        size, packed, offset = (
            struct.unpack("<Q", large.read(8))[0] if value == _LARGE else value
            for value in (size, packed, offset)
        )
        extra = struct.pack("<2H3Q", _ZIP64_FIELD, 24, size, packed, parts.starts[part] + offset)
        lengths = name_bytes, len(extra + others), comment_bytes
        fixed = _ENTRY.pack(*head, _LARGE, _LARGE, *lengths, 0, inner, outer, _LARGE)
        yield fixed + name + extra + others + comment
