"""Checks of whether a video file is complete, or an unfinished download."""

import io
import struct
from typing import BinaryIO

from vidprep import heartbeat
from vidprep.media import sniff
from vidprep.media.container import Input, open_bytes, open_video, packets_of

_EBML_HEADER, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_ZEROS = bytes(512)


def reaches_declared_end(video: Input) -> bool:
    """Tell whether a file states its own length, as MP4, Matroska and AVI do, and has that length.

    In other containers, a cut between two frames leaves no trace.
    """
    with open_bytes(video) as file:
        head = file.read(12)
        size = file.seek(0, io.SEEK_END)
        if head.startswith(_EBML_HEADER):
            return _matroska_is_complete(file, size)
        if head.startswith(b"RIFF") and head.endswith(b"AVI "):
            return _avi_ends_with_its_index(file, size) and _has_every_indexed_packet(video)
        return sniff.is_mp4(head) and _mp4_is_complete(file, size)


def _mp4_is_complete(file: BinaryIO, size: int) -> bool:
    names = {name for name, box in sniff.mp4_boxes(file, range(size)) if box.stop <= size}
    # A fragmented file states no fragment count, but its mfra index follows the last fragment.
    return {b"moov", b"mdat"} <= names and (b"moof" not in names or b"mfra" in names)


def _avi_ends_with_its_index(file: BinaryIO, size: int) -> bool:
    position, names = 12, []
    while position + 8 <= size:
        file.seek(position)
        name, length = struct.unpack("<4sI", file.read(8))
        if not name.isalnum():
            return False
        names.append(name)
        position += 8 + length + length % 2
    # Beyond a gigabyte, an unstated number of further RIFF parts follows the first index.
    return position == size and b"idx1" in names and b"RIFF" not in names


def _has_every_indexed_packet(video: Input) -> bool:
    """Tell whether every indexed packet can be read. The AVI demuxer skips lost ones silently."""
    with open_video(video) as (container, stream):
        indexed = len(stream.index_entries)
        return indexed == sum(1 for _ in packets_of(container, stream))


def _matroska_is_complete(file: BinaryIO, size: int) -> bool:
    file.seek(len(_EBML_HEADER))
    file.seek(_element_size(file) or 0, io.SEEK_CUR)
    length = _element_size(file) if file.read(len(_SEGMENT)) == _SEGMENT else None
    return length is not None and file.tell() + length <= size


def _element_size(file: BinaryIO) -> int | None:
    """Read a Matroska element's size in bytes, or None for "unknown", as in a streamed file."""
    first = file.read(1)
    more_bytes = 8 - int.from_bytes(first).bit_length()
    unknown = 2 ** (7 * more_bytes + 7) - 1
    size = int.from_bytes(first + file.read(more_bytes)) & unknown
    return None if size == unknown else size


def has_zeroed_frames(video: Input) -> bool:
    """Tell whether any video packet is all zeros, which some decoders accept without an error."""
    with open_video(video) as (container, stream):
        return any(not bytes(packet).strip(b"\0") for packet in packets_of(container, stream))


def has_zeroed_block(path: str) -> bool:
    """Tell whether any 1 MiB block of a file has 512 zero bytes in a row: lost data or padding."""
    with open(path, "rb") as file:
        while data := file.read(1 << 20):
            heartbeat.beat()
            if _ZEROS in data:
                return True
    return False
