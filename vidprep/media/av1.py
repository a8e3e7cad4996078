"""The removal from AV1 packets of the frames that no wanted frame depends on.

A packet holds several frames, each in one or more OBUs (open bitstream units). A frame passes
something on to later ones only through the eight reference slots, and its header says which of
them it reads and which it fills.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

import av

from vidprep.media.bitstream import Bits

_SEQUENCE_HEADER, _FRAME_HEADER, _TILE_GROUP, _FRAME, _REPEATED_HEADER = 1, 3, 4, 6, 7
_KEY, _INTRA_ONLY, _SWITCH = 0, 2, 3
_ALL_SLOTS = 0xFF
_PER_FRAME = 2
"""The value of a sequence header's field that defers the choice to each frame header."""
_HEADER_BYTES = 32
_MOST_PACKETS, _MOST_BYTES = 512, 8 << 20
"""How far to read ahead to learn whether a frame is referenced."""


class _Unsupported(Exception):
    """Error for a stream with features whose dependencies are not followed here."""


class _Sequence(NamedTuple):
    """The settings of a sequence header on which the layout of a frame header depends."""

    screen_content: int
    integer_motion: int
    order_bits: int


class _Frame(NamedTuple):
    """A frame's place in its packet, and the slots that it reads and fills, as bit masks."""

    start: int
    end: int
    is_shown: bool
    reads: int
    fills: int


def _sequence(payload: bytes) -> _Sequence:
    bits = Bits(payload, is_nal_unit=False)
    bits.read(3)  # The profile. Still pictures and timing information are not expected.
    is_still_or_timed, has_delay = bits.read(3), bits.read(1)
    if is_still_or_timed or bits.read(5) or bits.read(12):  # Or it has several layers.
        raise _Unsupported
    bits.read(bits.read(5) > 7)  # The level, and its tier.
    bits.read(4 * bits.read(has_delay))
    bits.read(bits.read(4) + bits.read(4) + 2)  # The largest size.
    if bits.read(1):  # Frames have ids, which the decoder checks for every slot.
        raise _Unsupported
    bits.read(7)  # Coding tools.
    has_order = bits.read(1)
    bits.read(2 * has_order)
    screen_content = _PER_FRAME if bits.read(1) else bits.read(1)
    integer_motion = _PER_FRAME if not screen_content or bits.read(1) else bits.read(1)
    return _Sequence(screen_content, integer_motion, bits.read(3) + 1 if has_order else 0)


def _slots(payload: bytes, sequence: _Sequence) -> tuple[bool, int, int]:
    """Return whether a frame is shown, and the slots that it reads and fills, from its header."""
    bits = Bits(payload, is_nal_unit=False)
    if bits.read(1):  # show_existing_frame: the header only shows the frame in a slot.
        return True, 1 << bits.read(3), 0
    kind, is_shown = bits.read(2), bool(bits.read(1))
    if kind == _KEY and is_shown:
        return True, 0, _ALL_SLOTS
    if kind in (_KEY, _SWITCH):  # A hidden keyframe fills every slot once it is shown.
        raise _Unsupported
    bits.read(not is_shown)
    is_resilient, _ = bits.read(1), bits.read(1)
    screen_content = (
        bits.read(1) if sequence.screen_content == _PER_FRAME else sequence.screen_content
    )
    bits.read(bool(screen_content) and sequence.integer_motion == _PER_FRAME)
    bits.read(1 + sequence.order_bits)  # frame_size_override_flag and order_hint.
    if is_resilient or kind == _INTRA_ONLY:
        return is_shown, _ALL_SLOTS, bits.read(8)
    _, fills = bits.read(3), bits.read(8)
    if sequence.order_bits and bits.read(1):  # The decoder chooses among all slots.
        return is_shown, _ALL_SLOTS, fills
    return is_shown, sum({1 << bits.read(3) for _ in range(7)}), fills


def _units(data: memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Yield each OBU's type, and the offsets of its start, its payload and its end."""
    start = 0
    while start < len(data):
        if data[start] & 0x86 != 2:  # The OBU belongs to a layer, or does not state its size.
            raise _Unsupported
        payload, size, shift = start + 1, 0, 0
        while True:
            byte, payload = data[payload], payload + 1
            size, shift = size | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                break
        if payload + size > len(data):
            raise _Unsupported
        yield data[start] >> 3, start, payload, payload + size
        start = payload + size


class _Parser:
    """A reader of frame headers, which keeps the latest sequence header."""

    def __init__(self) -> None:
        self._sequence: _Sequence | None = None

    def frames(self, packet: av.Packet[Any]) -> list[_Frame] | None:
        """Return a packet's frames. On any doubt return None, and do so until the next keyframe."""
        data, frames = memoryview(packet), list[_Frame]()
        try:
            for kind, start, payload, end in _units(data):
                header = bytes(data[payload : min(end, payload + _HEADER_BYTES)])
                if kind == _SEQUENCE_HEADER:
                    self._sequence = _sequence(header)
                elif kind in (_FRAME, _FRAME_HEADER) and self._sequence:
                    frames.append(_Frame(start, end, *_slots(header, self._sequence)))
                elif kind in (_TILE_GROUP, _REPEATED_HEADER):
                    if frames[-1].end != start:
                        raise _Unsupported
                    frames[-1] = frames[-1]._replace(end=end)
            if sum(frame.is_shown for frame in frames) != 1:
                raise _Unsupported
        except (_Unsupported, IndexError):
            self._sequence = None
            return None
        return frames


def _without(packet: av.Packet[Any], frames: list[_Frame]) -> av.Packet[Any]:
    """Return a copy of a packet without `frames`, which must be in reverse order."""
    data = bytearray(memoryview(packet))
    for frame in frames:
        del data[frame.start : frame.end]
    rest = av.Packet(bytes(data))
    rest.pts, rest.dts = packet.pts, packet.dts
    return rest


Parsed = list[tuple["av.Packet[Any]", list[_Frame] | None]]


def _drop_unneeded(parsed: Parsed, wanted: Container[int], needed: int) -> Iterator[av.Packet[Any]]:
    """Drop the unneeded frames. `needed` is the mask of the slots that later packets read."""
    kept = []
    for packet, frames in reversed(parsed):
        if frames is None or packet.is_keyframe:
            needed = _ALL_SLOTS if frames is None or frames[0].reads else 0
            kept.append(packet)
            continue
        unneeded = []
        for frame in reversed(frames):
            if frame.fills & needed or (frame.is_shown and packet.pts in wanted):
                needed = needed & ~frame.fills | frame.reads
            else:
                unneeded.append(frame)
        if len(unneeded) < len(frames):
            kept.append(_without(packet, unneeded) if unneeded else packet)
    return reversed(kept)


def needed_packets(
    packets: Iterable[av.Packet[Any]], wanted: Container[int]
) -> Iterator[av.Packet[Any]]:
    """Yield `packets`, which start at a keyframe, without frames that no `wanted` PTS needs."""
    parser, size = _Parser(), 0
    parsed: Parsed = []
    for packet in packets:
        parsed.append((packet, parser.frames(packet)))
        size += packet.size
        if packet.is_keyframe or len(parsed) == _MOST_PACKETS or size > _MOST_BYTES:
            yield from _drop_unneeded(parsed, wanted, _ALL_SLOTS)
            parsed, size = [], 0
    yield from _drop_unneeded(parsed, wanted, 0)
