"""Packs numbered images into a video file, so that later stages can treat them as a video.

JPEG and PNG images go in as they are. An image that is left out, or damaged, becomes a packet that
does not decode, and so keeps its place in time as a damaged frame of any video does.
"""

import re
import statistics
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise
from typing import Any

import av

from vidprep import heartbeat
from vidprep.errors import VideoError, cause
from vidprep.media.container import check_size, file_url
from vidprep.media.sniff import is_whole_jpeg
from vidprep.settings import option

_STARTS = {"mjpeg": rb"\xff\xd8\xff", "png": rb"\x89PNG", "webp": rb"RIFF....WEBP"}
_CONVERSIONS = {
    "mjpeg": ("yuvj444p", {"qmin": "1", "qmax": "1"}),
    "png": ("rgb24", {"compression_level": "1"}),
}
_NO_PICTURE = b"\1"
_MOST_TICKS, _LONGEST_GAP = 2**31, 100_000  # Limits of a MOV file; the gap is in seconds.
_FINE_TIMESCALE, _HIGHEST_RATE = 90_000, 1000


def _codec_of(data: bytes) -> str | None:
    """Return the name of an image's decoder, or None if it is no image or is cut off."""
    codec = next((name for name in _STARTS if re.match(_STARTS[name], data, re.DOTALL)), None)
    return None if codec == "mjpeg" and not is_whole_jpeg(data) else codec


def _decoded(data: bytes) -> av.VideoFrame | None:
    if codec := _codec_of(data):
        decoder = av.VideoCodecContext.create(codec, "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.thread_count = 1
        with suppress(av.FFmpegError, IndexError):
            return decoder.decode(av.Packet(data))[0]
    return None


def _as_codec(data: bytes, codec: str) -> bytes:
    """Return an image as a packet of this codec, converted if it is in another format."""
    if _codec_of(data) == codec:
        return data
    if (frame := _decoded(data)) is None:
        return _NO_PICTURE
    encoder = av.VideoCodecContext.create(codec, "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.pix_fmt, encoder.options = _CONVERSIONS[codec]
    encoder.width, encoder.height, encoder.time_base = frame.width, frame.height, Fraction(1)
    encoder.thread_count = 1
    packets = *encoder.encode(frame.reformat(format=encoder.pix_fmt, threads=1)), *encoder.encode()
    return bytes(packets[0])


class ImagePacker:
    """A writer of one sequence, whose image at an index is `read(index)`, as a MOV file."""

    def __init__(
        self, numbers: Sequence[int | Fraction], rate: Fraction, read: Callable[[int], bytes]
    ):
        step = statistics.median_low(after - before for before, after in pairwise(numbers))
        is_counted = rate <= _HIGHEST_RATE and isinstance(step, int)
        self._timescale, self._read = rate.numerator if is_counted else _FINE_TIMESCALE, read
        tick = rate / self._timescale
        self._ticks = [round((n - numbers[0]) / tick) for n in (*numbers, numbers[-1] + step)]
        gaps = [after - before for before, after in pairwise(self._ticks)]
        is_long = self._ticks[-1] >= _MOST_TICKS or max(gaps) > _LONGEST_GAP * self._timescale
        if is_long or rate / step > _HIGHEST_RATE or not min(gaps):
            raise VideoError(
                "too-long" if is_long else "too-short",
                f"its {len(numbers):,} images would last {self._ticks[-1] / self._timescale:g} s; "
                f"{option('frame_folders')} says how many image numbers make one second",
            )
        for self.first in range(len(numbers)):
            if frame := _decoded(data := read(self.first)):
                break
        else:
            raise VideoError("undecodable", "none of its images decodes")
        check_size(frame.width, frame.height)
        self._size = {"width": frame.width, "height": frame.height}
        self._codec = "mjpeg" if _codec_of(data) == "mjpeg" else "png"
        self._opening = _as_codec(data, self._codec)

    def _packet(self, index: int, wanted: Container[int] | None) -> "av.Packet[Any]":
        if index in (0, self.first):  # The first good image stands in for a damaged first one.
            return av.Packet(self._opening)
        is_wanted = index > self.first and (wanted is None or index in wanted)
        return av.Packet(_as_codec(self._read(index), self._codec) if is_wanted else _NO_PICTURE)

    def write(self, path: str, wanted: Container[int] | None = None) -> None:
        """Write the file, with the first image and those at the `wanted` indices, or with all."""
        time_base = Fraction(1, self._timescale)
        try:
            with av.open(file_url(path), "w", "mov", {"fflags": "+bitexact"}) as container:
                stream = container.add_mux_stream(self._codec, time_base=time_base, **self._size)
                for index, (start, end) in enumerate(pairwise(self._ticks)):
                    packet = self._packet(index, wanted)
                    packet.stream, packet.time_base, packet.is_keyframe = stream, time_base, True
                    packet.pts, packet.dts, packet.duration = start, start, end - start
                    container.mux(packet)
                    heartbeat.beat()
        except OSError as error:
            raise VideoError("no-scratch-space", f"cannot write {path}: {cause(error)}") from None
