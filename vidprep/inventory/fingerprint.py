"""This module reads what the probe leaves out of a video's packets: their hash, and its sound."""

import hashlib
from typing import NamedTuple

from vidprep.media.bitstream import NalStream
from vidprep.media.container import open_video, packets_of

# Containers differ in the headers that they repeat before a picture, which begins with these bytes.
_PICTURE_STARTS = {"mpeg4": b"\0\0\1\xb6", "mpeg1video": b"\0\0\1\0", "mpeg2video": b"\0\0\1\0"}
_AV1_DELIMITER = b"\x12\0"


class PacketFacts(NamedTuple):
    fingerprint: str
    keyframe_bytes: float
    """This is the mean size of a keyframe."""
    audio: str | None


def _coded_picture(codec: str, data: bytes) -> bytes:
    if codec in _PICTURE_STARTS:
        return data[max(0, data.find(_PICTURE_STARTS[codec])) :].rstrip(b"\0")
    return data.removeprefix(_AV1_DELIMITER) if codec == "av1" else data


def read_packet_facts(path: str) -> PacketFacts:
    digest, keyframes, keyframe_bytes = hashlib.sha256(), 0, 0
    with open_video(path) as (container, stream):
        codec = stream.codec_context.codec.canonical_name
        nal = (
            NalStream(codec, stream.codec_context.extradata) if codec in ("h264", "hevc") else None
        )
        for packet in packets_of(container, stream):
            pieces = (
                nal.slices(memoryview(packet)) if nal else [_coded_picture(codec, bytes(packet))]
            )
            for piece in pieces:
                digest.update(piece)
            if packet.is_discard:  # An edit list shows another part of the same packets.
                digest.update(b"hidden")
            if packet.is_keyframe:
                keyframes, keyframe_bytes = keyframes + 1, keyframe_bytes + packet.size
        sounds = (each.codec_context for each in container.streams.audio)
        audio = next((each.codec.canonical_name if each else "unknown" for each in sounds), None)
    return PacketFacts(digest.hexdigest()[:32], keyframe_bytes / max(1, keyframes), audio)
