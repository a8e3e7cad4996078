"""A parser for the index of the MP4 files that vidprep writes, which is quicker than a demuxer.

It knows only that one shape of file, and raises UnexpectedFile for anything else.
"""

import struct
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import BinaryIO, NamedTuple

import numpy as np

from vidprep.media.description import SIGNATURE

_HEAD_BYTES = 8192
_LARGEST_INDEX = 1 << 28
_UPRIGHT = struct.pack(">9i", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_TABLES = {b"stsd", b"stts", b"ctts", b"stss", b"stsc", b"stsz", b"stco", b"co64"}
_ENTRY_BOXES = {b"avcC", b"esds", b"pasp", b"btrt", b"colr", b"fiel"}
_ENTRY_BYTES = 78
_JPEG_TYPE, _TYPE_AT = 0x6C, 17

_box_header = struct.Struct(">I4s").unpack_from
Boxes = dict[bytes, memoryview]


class UnexpectedFile(Exception):
    """The error for a file that is not exactly as vidprep writes it, and so needs a demuxer."""


class Stream(NamedTuple):
    """All that a decoder must be told of a video track. Files that share it can share a decoder."""

    codec: str
    width: int
    height: int
    extradata: bytes


class Mp4Index(NamedTuple):
    """Where each packet of a video track lies in its file, in decoding order."""

    stream: Stream
    offsets: Sequence[int]
    sizes: Sequence[int]
    keyframes: Sequence[int] | None
    """The keyframes' positions, counted from 1 as in the file, or None if all frames are."""
    numbers: Sequence[int]
    """The frame number of each packet. Only B-frames make it differ from the packet's position."""

    def is_keyframe(self, at: int) -> bool:
        keys = self.keyframes
        return not keys or keys[bisect_right(keys, at + 1) - 1] == at + 1


def _expect(condition: object) -> None:
    if not condition:
        raise UnexpectedFile


def _boxes(data: memoryview) -> Boxes:
    """Return the content of each box in a sequence, by its type. Of a type, the first counts."""
    boxes: Boxes = {}
    at, end = 0, len(data)
    while at < end:
        size, kind = _box_header(data, at)
        if not 8 <= size <= end - at:
            raise UnexpectedFile
        boxes.setdefault(kind, data[at + 8 : at + size])
        at += size
    return boxes


def _table(box: memoryview, columns: int = 1, code: str = "I") -> tuple[int, ...]:
    """Return the numbers in a box that holds a version, a count of rows, and the rows."""
    (rows,) = struct.unpack_from(">I", box, 4)
    return struct.unpack_from(f">{rows * columns}{code}", box, 8)


def _movie(file: BinaryIO) -> Boxes:
    """Read the `moov` box, which follows the file's type."""
    head = file.read(_HEAD_BYTES)
    start, first = _box_header(head)
    size, second = _box_header(head, start)
    _expect((first, second) == (b"ftyp", b"moov") and size < _LARGEST_INDEX)
    if start + size > len(head):
        head += file.read(start + size - len(head))
    return _boxes(memoryview(head)[start + 8 : start + size])


def _stream(descriptions: memoryview) -> Stream:
    ((kind, entry),) = _boxes(descriptions[8:]).items()
    width, height = struct.unpack_from(">HH", entry, 24)
    boxes = _boxes(entry[_ENTRY_BYTES:])
    _expect(descriptions[7] == 1 and boxes.keys() <= _ENTRY_BOXES)
    if kind == b"avc1":
        return Stream("h264", width, height, bytes(boxes[b"avcC"]))
    _expect(kind == b"mp4v" and boxes[b"esds"][_TYPE_AT] == _JPEG_TYPE)
    return Stream("mjpeg", width, height, b"")


def _shows_every_frame(movie: Boxes, track: Boxes, media: Boxes, tables: Boxes) -> bool:
    """Tell whether a track's edit list hides no frame, as it would after a cut by stream copy."""
    edits = _boxes(track[b"edts"])[b"elst"]
    version, count, shown, start = struct.unpack_from(">IIIi", edits)
    movie_version, movie_scale = struct.unpack_from(">I8xI", movie[b"mvhd"])
    media_version, scale, length = struct.unpack_from(">I8xII", media[b"mdhd"])
    (last,) = struct.unpack(">I", tables[b"stts"][-4:])
    (delay,) = struct.unpack_from(">i", tables[b"ctts"], 12) if b"ctts" in tables else (0,)
    is_plain = (version, movie_version, media_version, count, start) == (0, 0, 0, 1, delay)
    return bool(is_plain and shown * scale > (length - last) * movie_scale)


def _frame_numbers(tables: Boxes, count: int) -> Sequence[int]:
    """Return each packet's frame number. A track with B-frames must have a constant rate."""
    if b"ctts" not in tables:
        return range(count)
    _, step = _table(tables[b"stts"], 2)
    (rows,) = struct.unpack_from(">I", tables[b"ctts"], 4)
    runs, delays = np.frombuffer(tables[b"ctts"], ">i4", 2 * rows, 8).reshape(-1, 2).T
    _expect(step and runs.sum() == count and not (delays % step).any())
    numbers = np.arange(count) + np.repeat((delays - delays[0]) // step, runs)
    _expect(np.array_equal(np.sort(numbers), np.arange(count)))
    return memoryview(numbers)


def _offsets(tables: Boxes, sizes: Sequence[int]) -> list[int]:
    """Return where each frame begins. Frames lie back to back within the track's chunks."""
    chunks = _table(tables[b"stco"]) if b"stco" in tables else _table(tables[b"co64"], 1, "Q")
    runs = _table(tables[b"stsc"], 3)  # Each has a first chunk from 1, and its frames in a chunk.
    offsets: list[int] = []
    for first, stop, count in zip(
        runs[::3], (*runs[3::3], len(chunks) + 1), runs[1::3], strict=True
    ):
        for start in chunks[first - 1 : stop - 1]:
            _expect(0 < count <= len(sizes) - len(offsets))
            offsets += accumulate(sizes[len(offsets) : len(offsets) + count - 1], initial=start)
    _expect(len(offsets) == len(sizes))
    return offsets


def _parse(file: BinaryIO) -> Mp4Index:
    movie = _movie(file)
    track = _boxes(movie[b"trak"])
    media = _boxes(track[b"mdia"])
    tables = _boxes(_boxes(media[b"minf"])[b"stbl"])
    _expect(media[b"hdlr"][24:] == f"{SIGNATURE}\0".encode() and b"mvex" not in movie)
    _expect(track[b"tkhd"][40:76] == _UPRIGHT and tables.keys() <= _TABLES)
    _expect(_shows_every_frame(movie, track, media, tables))
    common_size, count = struct.unpack_from(">II", tables[b"stsz"], 4)
    _expect(0 < count < _LARGEST_INDEX // 4)
    sizes = (common_size,) * count if common_size else _table(tables[b"stsz"][4:])
    keyframes = _table(tables[b"stss"]) if b"stss" in tables else None
    _expect(keyframes is None or keyframes[0] == 1)
    stream, offsets = _stream(tables[b"stsd"]), _offsets(tables, sizes)
    return Mp4Index(stream, offsets, sizes, keyframes, _frame_numbers(tables, count))


def read_index(file: BinaryIO) -> Mp4Index:
    """Read the index at the start of an output."""
    try:
        return _parse(file)
    except (LookupError, ValueError, struct.error):  # A box is missing, or too short.
        raise UnexpectedFile from None
