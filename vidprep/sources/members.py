"""The finding of a listed source in an open zip or tar, with a check that it is the same."""

import re
import tarfile
import zipfile
import zlib
from typing import IO

from vidprep import heartbeat
from vidprep.errors import SourceChanged
from vidprep.sources.file_types import member_name
from vidprep.sources.source import Source
from vidprep.text import name_of_bytes

_ZIP_UTF8, _ZIP_DOS = 0x800, 0
_SEEK_STEP = 4 << 20


def _is_named(source: Source, stored: str) -> bool:
    return source.name == f"{source.archive}/{member_name(stored)}"


def zip_name(info: zipfile.ZipInfo) -> str:
    """Return a member's name as `unzip` has it. zipfile reads any unmarked name as cp437."""
    name = info.filename
    if not info.flag_bits & _ZIP_UTF8 and not info.orig_filename.isascii():
        stored = info.orig_filename.encode("cp437")
        # Info-ZIP's Unicode Path field: its length, its version, the stored name's CRC, the name.
        mark = re.escape(zlib.crc32(stored).to_bytes(4, "little"))
        if field := re.search(rb"up(..)\x01" + mark + b"(.*)", info.extra, re.DOTALL):
            name = name_of_bytes(field[2][: int.from_bytes(field[1], "little") - 5] or stored)
        elif info.create_system != _ZIP_DOS:
            name = name_of_bytes(stored)
    return name.replace("\\", "/")


def zip_entry(archive: zipfile.ZipFile, source: Source) -> zipfile.ZipInfo:
    """Return a member's entry. Raise SourceChanged if it no longer matches."""
    for info in archive.infolist()[source.position : source.position + 1]:
        is_same = (info.file_size, info.CRC) == (source.size, source.crc)
        if is_same and _is_named(source, zip_name(info)):
            return info
    raise SourceChanged


def tar_member(stream: IO[bytes], source: Source) -> IO[bytes]:
    """Return a stream at a member's data. Raise SourceChanged if its header no longer matches."""
    if stream.tell() == source.position != source.header_position:  # The listing has just read it.
        return stream
    if source.is_read_in_order:  # A seek decompresses, which must not look like a stall.
        start = stream.tell() if stream.tell() <= source.header_position else 0
        for step in range(start, source.header_position, _SEEK_STEP):
            stream.seek(step)
            heartbeat.beat()
    stream.seek(source.header_position)
    with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as tar:
        info = tar.next()
    if not info or not _is_named(source, info.name) or info.size != source.size:
        raise SourceChanged
    stream.seek(info.offset_data)
    return (info.issparse() and tarfile.ExFileObject(tar, info)) or stream
