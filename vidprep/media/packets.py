"""A listing of a video stream's packets, made in one pass without decoding."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from operator import le, lt
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from vidprep.media.bitstream import NalStream, PictureNumbers, WrappingCount
from vidprep.media.container import (
    fraction,
    is_cut_jpeg,
    is_damage,
    is_vidprep_stream,
    logged_errors,
    packets_of,
)

NO_STAMP = -(2**63)
"""Placeholder for a missing PTS or DTS, which sorts below every real one."""
_VP8_SHOWN = 0x10
_MPEG4_REPEAT_BYTES = 19


class OpenKeyframe(NamedTuple):
    """A non-IDR keyframe's packet index, with its POC and frame_num and the previous packet's."""

    position: int
    numbers: PictureNumbers | None
    previous: PictureNumbers | None


class GopEnds(NamedTuple):
    """Indices of an HEVC GOP's first and last packet, and the difference of their POCs."""

    first: int
    last: int
    distance: WrappingCount


@dataclass(frozen=True)
class Packets:
    """Timestamps and flags of a stream's packets, in decoding order, at 16 bytes a packet."""

    time_base: Fraction
    pts: Sequence[int]
    dts: Sequence[int]
    keyframes: Sequence[int]
    """Indices of the packets at which decoding can start, so not those of an intra refresh."""
    hidden: frozenset[int]
    """Indices of the packets that are decoded but never shown, as where an edit list cuts them."""
    last_duration: int
    corrupt: bool
    ended_early: bool
    headers: bytes
    keyframes_stand_alone: bool
    starts_mid_gop: bool = False
    open_keyframes: Sequence[OpenKeyframe] = ()
    gop_ends: Sequence[GopEnds] = ()
    x264_builds: frozenset[int] = frozenset()
    repeats: frozenset[int] = frozenset()
    """Indices of MPEG-4 packets that give no frame, and leave the previous one on screen."""
    stores_dts: bool = True
    """Whether the container stores DTS. For Matroska, FFmpeg guesses it from the reorder depth."""

    def shown(self, stamps: Sequence[int]) -> Sequence[int]:
        if not self.hidden:
            return stamps
        return array("q", (stamp for at, stamp in enumerate(stamps) if at not in self.hidden))

    def steps_back(self) -> bool:
        """Tell whether the DTS, stored or guessed, ever decreases."""
        known = array("q", filter(NO_STAMP.__ne__, self.dts))
        return not all(map(le, known, islice(known, 1, None)))

    def is_appended(self) -> bool:
        """Tell whether the stored DTS steps back, as where two files were concatenated."""
        return self.stores_dts and self.steps_back()

    def reliable_pts(self) -> Sequence[int] | None:
        """Return the shown packets' sorted PTS, or None if they are missing, repeat or restart."""
        shown = self.shown(self.pts)
        if NO_STAMP in shown or self.is_appended():
            return None
        ordered = array("q", sorted(shown))
        return ordered if is_increasing(ordered) else None


def is_increasing(values: Sequence[int]) -> bool:
    return all(map(lt, values, islice(values, 1, None)))


def _leading_pictures_without_stamps(pts: Sequence[int]) -> range:
    """Return the indices of an open GOP's packets before time 0, which have no PTS in Matroska."""
    count = pts.count(NO_STAMP)
    are_leading = count < len(pts) - 1 and list(pts[1 : count + 1]) == [NO_STAMP] * count
    return range(1, count + 1) if are_leading else range(0)


class _KeyframeReader:
    """A check of an H.264 or HEVC stream's keyframes, which notes picture numbers to find joins."""

    def __init__(self, codec: str, extradata: bytes | None) -> None:
        self.nal, self._is_hevc = NalStream(codec, extradata), codec == "hevc"
        self.open_keyframes: list[OpenKeyframe] = []
        self.gop_ends: list[GopEnds] = []
        self._gop: tuple[int, PictureNumbers | None] = 0, None

    def end_gop(self, index: int, last: av.Packet[Any] | None) -> None:
        first, opening = self._gop
        if opening and opening.order and last is not None:
            closing = self.nal.picture_numbers(memoryview(last))
            if closing and closing.order:
                distance = opening.order._replace(value=closing.order.value - opening.order.value)
                self.gop_ends.append(GopEnds(first, index, distance))

    def confirm(self, index: int, packet: av.Packet[Any], previous: av.Packet[Any] | None) -> bool:
        """Note a flagged keyframe's headers, and tell whether it is really an intra picture."""
        self.end_gop(index - 1, previous)
        entry, numbers = self.nal.read_keyframe(memoryview(packet)), None
        if self._is_hevc or entry == "open":
            numbers = self.nal.picture_numbers(memoryview(packet))
        if entry == "open" and previous is not None:
            before = self.nal.picture_numbers(memoryview(previous))
            self.open_keyframes.append(OpenKeyframe(index, numbers, before))
        self._gop = index, numbers if self._is_hevc else None
        return entry != "gradual"


def scan(
    container: InputContainer, stream: av.VideoStream
) -> tuple[Packets, av.Packet[Any] | None]:
    """Return the timestamps and flags of all of a stream's packets, and its first packet."""
    codec, extradata = stream.codec_context.codec.canonical_name, stream.codec_context.extradata
    pts, dts, keyframes = array("q"), array("q"), array("q")
    hidden: set[int] = set()
    repeats: set[int] = set()
    reader = _KeyframeReader(codec, extradata) if codec in ("h264", "hevc") else None
    first = previous = None
    has_flags, is_output = False, is_vidprep_stream(stream)
    errors: list[str] = []
    new_extradata = False
    last_corrupt = None
    last_pts, last_duration = NO_STAMP, 0
    with logged_errors() as log:
        for index, packet in enumerate(packets_of(container, stream, errors)):
            stamp, decode_stamp = packet.pts, packet.dts
            pts.append(NO_STAMP if stamp is None else stamp)
            dts.append(NO_STAMP if decode_stamp is None else decode_stamp)
            if packet.is_keyframe:
                has_flags = True
                new_extradata |= packet.has_sidedata("new_extradata")
                if reader is None or reader.confirm(index, packet, previous):
                    keyframes.append(index)
            elif codec == "mpeg4" and packet.size <= _MPEG4_REPEAT_BYTES:
                repeats.add(index)
            if first is None:
                first = packet
            previous = packet
            if packet.is_corrupt or (is_output and is_cut_jpeg(codec, packet)):
                last_corrupt = index
            if packet.is_discard or (codec == "vp8" and not memoryview(packet)[0] & _VP8_SHOWN):
                hidden.add(index)
            elif stamp is not None and stamp > last_pts:
                last_pts, last_duration = stamp, packet.duration or 0
    hidden.update(_leading_pictures_without_stamps(pts))
    if reader:
        reader.end_gop(len(pts) - 1, previous)
    in_band = reader.nal.in_band if reader else set()
    # The parser's complaints about a stream that starts mid-GOP are not the container's.
    complaints = [text for _, name, text in log if name == container.format.name]
    packets = Packets(
        time_base=fraction(stream.time_base) or Fraction(1, 90000),
        pts=pts,
        dts=dts,
        keyframes=keyframes,
        hidden=frozenset(hidden),
        last_duration=last_duration,
        corrupt=last_corrupt is not None or any(map(is_damage, complaints)),
        ended_early=bool(errors)
        or last_corrupt == len(pts) - 1
        or any("prematurely" in text for text in complaints),
        headers=(extradata or b"") + b"".join(in_band),
        keyframes_stand_alone=not new_extradata
        and (not reader or reader.nal.keyframes_stand_alone),
        starts_mid_gop=has_flags and list(keyframes[:1]) != [0],
        open_keyframes=tuple(reader.open_keyframes) if reader else (),
        gop_ends=tuple(reader.gop_ends) if reader else (),
        x264_builds=frozenset(reader.nal.x264_builds if reader else ()),
        repeats=frozenset(repeats),
        stores_dts=not container.format.name.startswith("matroska"),
    )
    return packets, first
