"""Checks of a file's first bytes and top-level container structure, without FFmpeg."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"styp")
_MP4_DATA_BOXES = (b"mdat", b"moof", b"moov")
_TS_PACKET = 188
_NOT_VIDEO = (
    (b"version https://git-lfs", "lfs-pointer", "a Git LFS pointer; run `git lfs pull`"),
    ((b"<!doctype html", b"<html", b"<head", b"<body"), "html", "an HTML page: a failed download?"),
    ((b"#extm3u", b"ffconcat", b"file '", b"[playlist]"), "playlist", "a playlist or a script"),
    ((b"<?xml", b"<error", b"<mpd"), "not-video", "an XML document: a failed download?"),
    ((b"\x89png", b"\xff\xd8\xff"), "not-video", "a still image"),
)  # fmt: skip


def is_mp4(head: bytes) -> bool:
    return head[4:8] in _MP4_FIRST_BOXES


def is_whole_jpeg(data: bytes) -> bool:
    """Tell whether a JPEG picture has its end marker. FFmpeg accepts a truncated JPEG."""
    at = 2  # Skip the header segments, since a thumbnail in them has its own end marker.
    while (at := data.find(b"\xff", at)) >= 0 and (marker := data[at + 1 : at + 2]) != b"\xda":
        at += 1 if marker == b"\xff" else 2 + int.from_bytes(data[at + 2 : at + 4])
    return at >= 0 and data.find(b"\xff\xd9", at) >= 0


def diagnose(head: bytes) -> tuple[str, str] | None:
    """Return a failure kind and message if a file's first bytes show that it is not a video."""
    if not head:
        return "empty", "the file is empty"
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for prefixes, kind, what in _NOT_VIDEO:
        if start.startswith(prefixes):
            return kind, f"not a video but {what}"
    return None


def is_cut_short(file: BinaryIO) -> bool:
    """Tell whether an MP4, AVI or MPEG-TS file ends mid-structure. Other formats give False."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(2 * _TS_PACKET + 1)
    if is_mp4(head):
        # Other boxes may be the trailers that phones append.
        boxes = mp4_boxes(file, range(size))
        return any(box.stop > size and name in _MP4_DATA_BOXES for name, box in boxes)
    if head[:4] == b"RIFF":
        declared = int.from_bytes(head[4:8], "little")
        return size < declared < 0xFFFFFFFF  # All ones: written to a pipe, so never filled in.
    if head[::_TS_PACKET] == b"GGG":
        return size % _TS_PACKET != 0
    return False


def mp4_boxes(file: BinaryIO, within: range) -> Iterator[tuple[bytes, range]]:
    """Yield the type and content range of each MP4 box `within`. Stop at an invalid length."""
    position = within.start
    while position + 16 <= within.stop:
        file.seek(position)
        length, name, long_length = struct.unpack(">I4sQ", file.read(16))
        header, length = (16, long_length) if length == 1 else (8, length)
        if length < 8:
            return
        yield name, range(position + header, position + length)
        position += length
