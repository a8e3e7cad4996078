"""Lists a long MP4's packets from its index, without reading most of them.

Every keyframe and the whole first and last GOP are still read, and must agree with the index. So
must each packet that is decoded later.
"""

from __future__ import annotations

import io
import struct
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise, repeat
from typing import Any, BinaryIO

import av

from vidprep.media.bitstream import NalStream
from vidprep.media.container import Input, fraction, open_bytes, open_video, packets_of
from vidprep.media.packets import Packets
from vidprep.media.sniff import mp4_boxes

FEWEST_PACKETS = 3000
"""Below this many, reading every packet is about as quick."""
_SHORTEST_GOP = 20


def _inside(file: BinaryIO, box: range, *path: bytes) -> Iterator[range]:
    """Yield the byte range of the content of each box that lies at this path of types in `box`."""
    if not path:
        yield box
        return
    for kind, inner in mp4_boxes(file, box):
        if inner.stop < inner.start:  # The box is shorter than its header.
            return
        if kind == path[0]:
            yield from _inside(file, range(inner.start, min(inner.stop, box.stop)), *path[1:])


def _composition_offsets(file: BinaryIO, track: int) -> Iterator[int]:
    """Yield PTS minus DTS, up to a constant, for each packet of the track at this index."""
    tracks = _inside(file, range(file.seek(0, io.SEEK_END)), b"moov", b"trak")
    track_box = next(islice(tracks, track, None), range(0))
    box = next(_inside(file, track_box, b"mdia", b"minf", b"stbl", b"ctts"), None)
    if box is None:
        return repeat(0)
    file.seek(box.start + 8)
    runs = struct.iter_unpack(">Ii", file.read(max(0, len(box) - 8) // 8 * 8))
    return chain.from_iterable(repeat(offset, count) for count, offset in runs)


def may_have_usable_index(stream: av.VideoStream) -> bool:
    is_mp4 = stream.container.format.name.startswith("mov")
    is_whole = FEWEST_PACKETS <= stream.frames == len(stream.index_entries)
    return is_mp4 and is_whole and stream.codec_context.codec.canonical_name == "h264"


def scan_index(video: Input) -> tuple[Packets, av.Packet[Any]] | None:
    """Return the packets as `packets.scan` lists them, but with only the index's keyframes.

    Return None unless the file is plain H.264 with closed GOPs.
    """
    with open_video(video) as (container, stream), open_bytes(video) as file:
        size, dts, keyframes = file.seek(0, io.SEEK_END), array("q"), array("q")
        if any(_inside(file, range(size), b"moov", b"mvex")):  # Fragments may lie beyond the index.
            return None
        for entry in stream.index_entries:
            if entry.is_discard or not 0 < entry.size <= size - entry.pos:
                return None
            if entry.is_keyframe:
                keyframes.append(len(dts))
            dts.append(entry.timestamp)
        offsets = array("q", islice(_composition_offsets(file, stream.index), len(dts)))
        first = next(packets_of(container, stream), None)
        is_sparse = keyframes and not keyframes[0] and len(keyframes) * _SHORTEST_GOP <= len(dts)
        if not is_sparse or len(offsets) < len(dts) or first is None or first.pts is None:
            return None
        shift = first.pts - dts[0] - offsets[0]
        pts = array(
            "q", (stamp + offset + shift for stamp, offset in zip(dts, offsets, strict=True))
        )
        nal = NalStream("h264", extradata := stream.codec_context.extradata)
        for key, end in pairwise([*keyframes, len(dts)]):
            is_last = end == len(dts)
            expected = range(key, end if is_last or key == 0 else key + 1)
            found: list[tuple[Any, Any, int]] = []
            with suppress(av.FFmpegError):
                container.seek(pts[key], stream=stream)
                for packet in islice(packets_of(container, stream), len(expected) + is_last):
                    if found:
                        agrees = not packet.is_keyframe
                    else:
                        agrees = nal.read_keyframe(memoryview(packet)) == "closed"
                    if not agrees or packet.is_corrupt or packet.has_sidedata("new_extradata"):
                        return None
                    found.append((packet.pts, packet.dts, packet.duration or 0))
            if [each[:2] for each in found] != [(pts[at], dts[at]) for at in expected]:
                return None
        time_base = fraction(stream.time_base)
    if not time_base or max(found)[0] != max(pts):
        return None
    packets = Packets(
        time_base,
        pts,
        dts,
        keyframes,
        hidden=frozenset(),
        last_duration=max(found)[2],
        corrupt=False,
        ended_early=False,
        headers=(extradata or b"") + b"".join(nal.in_band),
        keyframes_stand_alone=nal.keyframes_stand_alone,
        x264_builds=frozenset(nal.x264_builds),
    )
    return packets, first
