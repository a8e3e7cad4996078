"""Parsing of the H.264 and HEVC headers that decide whether frames can be skipped safely."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

_START_CODE = b"\0\0\1"
_HEVC_SPS = b"\x42\x01"
_X264_BUILD = re.compile(rb"x264 - core (\d+)")
_H264_HIGH_PROFILES = (100, 110, 122, 244, 44, 83, 86, 118, 128, 138, 139, 134, 135)
_H264_I_SLICES = (2, 4, 7, 9)
_SLICE_HEADER_BYTES = 64

Entry = Literal["closed", "open", "gradual"]
"""A keyframe's real type: IDR (closed), other intra (open) or intra refresh start (gradual)."""


class WrappingCount(NamedTuple):
    """A slice header counter that wraps around at `modulus`."""

    value: int
    modulus: int


class PictureNumbers(NamedTuple):
    """The picture order count and frame_num of a slice header. A stream may lack either."""

    order: WrappingCount | None
    """Picture order count (POC), which rises in display order."""
    frame: WrappingCount | None = None
    """H.264's frame_num, which rises by one after each reference picture."""


class Bits:
    """A bit reader over the start of a header. At the end it raises IndexError."""

    def __init__(self, payload: bytes, *, is_nal_unit: bool = True) -> None:
        data = payload[:512].replace(b"\0\0\3", b"\0\0") if is_nal_unit else payload
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def read(self, count: int) -> int:
        if count > self._left:
            raise IndexError
        self._left -= count
        return self._value >> self._left & ((1 << count) - 1)

    def golomb(self) -> int:
        zeros = 0
        while not self.read(1):
            zeros += 1
        return (1 << zeros) - 1 + self.read(zeros)

    def wrapping_count(self, bits: int) -> WrappingCount:
        return WrappingCount(self.read(bits), 1 << bits)


def _skip_scaling_list(bits: Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        delta = (code + 1) // 2 if code % 2 else -code // 2
        if not (scale := (scale + delta) % 256):
            return


def _h264_numbers(unit: bytes, sps: bytes) -> PictureNumbers:
    bits = Bits(sps[1:])
    profile, _, _ = bits.read(8), bits.read(16), bits.golomb()
    has_planes = False
    if profile in _H264_HIGH_PROFILES:
        chroma = bits.golomb()
        has_planes = chroma == 3 and bool(bits.read(1))
        bits.golomb(), bits.golomb(), bits.read(1)  # Bit depths, and the lossless flag.
        if bits.read(1):  # The SPS has scaling matrices.
            for number in range(12 if chroma == 3 else 8):
                if bits.read(1):
                    _skip_scaling_list(bits, 16 if number < 6 else 64)
    frame_bits, order_bits, may_have_fields = bits.golomb() + 4, 0, False
    if bits.golomb() == 0:  # Otherwise the order follows from frame_num.
        order_bits = bits.golomb() + 4
        bits.golomb(), bits.read(1), bits.golomb(), bits.golomb()  # References, and the size.
        may_have_fields = not bits.read(1)
    bits = Bits(unit[1:33])
    bits.golomb(), bits.golomb(), bits.golomb(), bits.read(2 * has_planes)  # Place, type, PPS.
    frame = bits.wrapping_count(frame_bits)
    if may_have_fields and bits.read(1):
        bits.read(1)
    if unit[0] & 0x1F == 5:
        bits.golomb()
    return PictureNumbers(bits.wrapping_count(order_bits) if order_bits else None, frame)


def _hevc_numbers(unit: bytes, sps: bytes, pps: bytes) -> PictureNumbers:
    bits = Bits(sps[2:])
    layers = bits.read(8) >> 1 & 7
    bits.read(96)  # The profile, the tier and the level; then those of each further layer.
    flags = [(bits.read(1), bits.read(1)) for _ in range(8 if layers else 0)][:layers]
    bits.read(sum(88 * has_profile + 8 * has_level for has_profile, has_level in flags))
    bits.golomb()
    has_planes = bits.golomb() == 3 and bool(bits.read(1))
    bits.golomb(), bits.golomb()  # The size; then its cropping, and the bit depths.
    for _ in range(4 * bits.read(1) + 2):
        bits.golomb()
    order_bits = bits.golomb() + 4
    bits = Bits(pps[2:])
    bits.golomb(), bits.golomb(), bits.read(1)
    has_output_flag, extra_bits = bits.read(1), bits.read(3)
    kind, bits = unit[0] >> 1, Bits(unit[2:34])
    if kind in (19, 20):
        return PictureNumbers(WrappingCount(0, 1 << order_bits))
    bits.read(1 + (kind >= 16)), bits.golomb(), bits.read(extra_bits), bits.golomb()
    bits.read(has_output_flag + 2 * has_planes)
    return PictureNumbers(bits.wrapping_count(order_bits))


class NalStream:
    """A parser of one H.264 or HEVC stream's packets. Pass each keyframe to `read_keyframe`."""

    def __init__(self, codec: str, extradata: bytes | None) -> None:
        self._is_hevc, header = codec == "hevc", extradata or b""
        self._length_bytes = 0
        if header[:1] == b"\1" and len(header) > (22 if self._is_hevc else 6):
            self._length_bytes = (header[21 if self._is_hevc else 4] & 3) + 1
        self._sps_type, self._pps_type = (33, 34) if self._is_hevc else (7, 8)
        units = self._header_units(header) if self._length_bytes else self._units(header)
        self._latest = {self._type(unit): unit for unit in units if unit}
        self.in_band: set[bytes] = set()
        """Distinct in-band parameter sets, concatenated per keyframe; `b""` if one had none."""
        self.x264_builds = {int(build) for build in _X264_BUILD.findall(header)}

    @property
    def keyframes_stand_alone(self) -> bool:
        """Whether every keyframe carries parameter sets, or all rely on the container's."""
        return b"" not in self.in_band or len(self.in_band) == 1

    def _type(self, unit: bytes) -> int:
        return unit[0] >> 1 & 0x3F if self._is_hevc else unit[0] & 0x1F

    def _is_slice(self, unit: bytes) -> bool:
        return self._type(unit) < 32 if self._is_hevc else self._type(unit) in (1, 5)

    def _header_units(self, header: bytes) -> Iterator[bytes]:
        """Yield the parameter sets in an MP4's hvcC or avcC box."""
        position, arrays = (23, header[22]) if self._is_hevc else (5, 2)
        for _ in range(arrays):
            start, position = position, position + (3 if self._is_hevc else 1)
            for _ in range(int.from_bytes(header[start:position][-1:]) & 0x1F):
                start = position + 2
                position = start + int.from_bytes(header[position:start])
                yield header[start:position]

    def slices(self, packet: memoryview) -> Iterator[bytes]:
        """Yield a packet's slice NAL units, whose bytes are the same in any container."""
        units = self._units(packet, len(packet))
        return (unit.rstrip(b"\0") for unit in units if self._is_slice(unit))

    def _units(self, packet: bytes | memoryview, length: int = 1024) -> Iterator[bytes]:
        """Yield the first `length` bytes of each NAL unit."""
        if not self._length_bytes:
            units = (unit[:length].rstrip(b"\0") for unit in bytes(packet).split(_START_CODE))
            yield from filter(None, units)
            return
        position = 0
        while (start := position + self._length_bytes) < len(packet):
            position = start + int.from_bytes(packet[position:start])
            if position > start:
                yield bytes(packet[start : min(position, start + length)])

    def read_keyframe(self, packet: memoryview) -> Entry:
        """Note a keyframe's parameter sets. Return closed (IDR), open (other intra) or gradual."""
        sets, entry = b"", None
        for unit in self._units(packet):
            kind = self._type(unit)
            if self._is_slice(unit):
                if (entry := self._entry(unit)) != "open":
                    break
            elif kind in ((32, 33, 34) if self._is_hevc else (7, 8)):
                sets, self._latest[kind] = sets + unit, unit
            elif build := _X264_BUILD.search(unit):
                self.x264_builds.add(int(build[1]))
        self.in_band.add(sets)
        return entry or "gradual"

    def _entry(self, unit: bytes) -> Entry:
        kind = self._type(unit)
        if self._is_hevc:
            if kind == 21:  # CRA; 16 to 20 are BLA and IDR.
                return "open"
            return "closed" if 16 <= kind <= 20 else "gradual"
        if kind == 5:
            return "closed"
        with suppress(IndexError):
            bits = Bits(unit[1:17])
            bits.golomb()
            if bits.golomb() in _H264_I_SLICES:
                return "open"
        return "gradual"

    def headers_of(self, packet: memoryview) -> bytes | None:
        """Return a packet cut after its first slice header; None unless length-prefixed H.264."""
        position, size = 0, self._length_bytes
        while size and not self._is_hevc and (start := position + size) < len(packet):
            length = int.from_bytes(packet[position:start])
            if length and self._is_slice(bytes(packet[start : start + 1])):
                kept = bytes(packet[start : start + min(length, _SLICE_HEADER_BYTES)])
                return bytes(packet[:position]) + len(kept).to_bytes(size) + kept
            position = start + length
        return None

    def picture_numbers(self, packet: memoryview) -> PictureNumbers | None:
        """Return the POC and frame_num of a packet's first slice, or None if unreadable."""
        with suppress(IndexError, KeyError, StopIteration):
            unit = next(filter(self._is_slice, self._units(packet)))
            sps = self._latest[self._sps_type]
            if self._is_hevc:
                return _hevc_numbers(unit, sps, self._latest[self._pps_type])
            return _h264_numbers(unit, sps)
        return None


def hevc_has_one_layer(headers: bytes) -> bool:
    """Tell whether `headers` hold an HEVC SPS, and each SPS declares one temporal layer.

    With several, a "non-reference" picture may serve a higher layer.
    """
    sequence_sets = headers.split(_HEVC_SPS)[1:]
    return bool(sequence_sets) and all(rest[:1] and not rest[0] & 0x0E for rest in sequence_sets)
