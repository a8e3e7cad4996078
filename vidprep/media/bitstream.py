"""These functions read the few facts of H.264 and HEVC that decide whether skipping is safe."""

from collections.abc import Iterator

_START_CODE = b"\0\0\1"
_HEVC_SPS = b"\x42\x01"
_PARAMETER_SETS = {
    "h264": lambda header: header & 0x1F in (7, 8),
    "hevc": lambda header: header >> 1 in (32, 33, 34),
}


def _units(data: bytes, *, length_prefixed: bool) -> Iterator[bytes]:
    if not length_prefixed:
        yield from (unit.rstrip(b"\0") for unit in data.split(_START_CODE))
        return
    position = 0
    while position + 4 < len(data):
        start = position + 4
        position = start + int.from_bytes(data[position:start])
        yield data[start:position]


def parameter_sets(codec: str, extradata: bytes | None, packet_start: bytes) -> bytes:
    """Return the parameter sets that a keyframe carries along."""
    if codec not in _PARAMETER_SETS:
        return b""
    units = _units(packet_start, length_prefixed=bool(extradata and extradata[0] == 1))
    return b"".join(unit for unit in units if unit and _PARAMETER_SETS[codec](unit[0]))


def hevc_has_one_layer(headers: bytes) -> bool:
    """Tell whether HEVC has one temporal layer.

    With several, a "non-reference" picture may serve a higher layer.
    """
    sequence_sets = headers.split(_HEVC_SPS)[1:]
    return bool(sequence_sets) and all(rest[:1] and not rest[0] & 0x0E for rest in sequence_sets)
