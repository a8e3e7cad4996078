"""The quickest way to an output's frames: packets straight from the file, to a kept decoder."""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import BinaryIO, cast

import av
from av.video.reformatter import VideoReformatter

from vidprep.media.container import check_size, is_cut_jpeg
from vidprep.media.decode import NumberedFrames
from vidprep.readers.mp4_index import Mp4Index, Stream, UnexpectedFile

_KEPT_DECODERS = 16
_KEPT_PIXELS = 1 << 19
"""The largest frame whose decoder is kept. Beside decoding a larger one, opening costs little."""
_LARGEST_PACKET = 1 << 28
_NAL_LENGTH_BYTES, _UNREFERENCED_SLICE = 4, b"\x01"


def _is_skippable(file: BinaryIO, offset: int) -> bool:
    """Tell whether an H.264 packet says itself that no other frame refers to it."""
    file.seek(offset + _NAL_LENGTH_BYTES)
    return file.read(1) == _UNREFERENCED_SLICE


def needed_packets(file: BinaryIO, index: Mp4Index, wanted: Sequence[int]) -> Iterator[int]:
    """Yield the position of each packet that the frames with these ascending numbers need."""
    if not index.keyframes:
        yield from wanted
        return
    keyframes, numbers = index.keyframes, index.numbers
    for gop, group in groupby(wanted, lambda number: bisect_right(keyframes, number + 1)):
        left, latest, start = {*group}, -1, keyframes[gop - 1] - 1
        stop = keyframes[gop] - 1 if gop < len(keyframes) else len(numbers)
        if not 0 <= start < stop <= len(numbers) or numbers[start] != start:  # An open GOP.
            raise UnexpectedFile
        for at in range(start, stop):
            number = numbers[at]
            if number in left or number > latest or not _is_skippable(file, index.offsets[at]):
                yield at
            left.discard(number)
            if not left:
                break
            latest = max(latest, number)


class Decoder:
    """A decoder and an RGB converter for one kind of stream. Neither has a thread or a file."""

    def __init__(self, stream: Stream) -> None:
        check_size(stream.width, stream.height)
        self.to_rgb, self._size = VideoReformatter(), (stream.width, stream.height)
        self._context = cast(av.VideoCodecContext, av.CodecContext.create(stream.codec, "r"))
        self._context.thread_count, self._context.options = 1, {"err_detect": "explode"}
        self._context.extradata = stream.extradata or None
        self._held = 0
        """The count of frames that the decoder holds back, to put B-frames in order."""

    def _decode(self, file: BinaryIO, index: Mp4Index, at: int) -> list[av.VideoFrame]:
        if not 0 < (size := index.sizes[at]) < _LARGEST_PACKET:
            raise UnexpectedFile
        # Unlike a packet that is made from bytes, this has the padding that FFmpeg needs.
        packet = av.Packet(size)
        file.seek(index.offsets[at])
        is_whole = file.readinto(packet) == size  # type: ignore[attr-defined]
        if not is_whole or is_cut_jpeg(index.stream.codec, packet):
            raise UnexpectedFile
        packet.pts = index.numbers[at]
        self._held += 1
        return self._context.decode(packet)

    def _decoded(
        self, file: BinaryIO, index: Mp4Index, wanted: Sequence[int]
    ) -> Iterator[av.VideoFrame]:
        if self._held:  # The last read was interrupted.
            self._context.flush_buffers()
            self._held = 0
        for at in needed_packets(file, index, wanted):
            for frame in self._decode(file, index, at):
                self._held -= 1
                yield frame
        if self._held:
            last = self._context.decode(None)
            self._context.flush_buffers()
            if len(last) != self._held:
                raise UnexpectedFile
            self._held = 0
            yield from last

    def frames(self, file: BinaryIO, index: Mp4Index, wanted: Sequence[int]) -> NumberedFrames:
        """Yield the frames with these ascending numbers."""
        found, previous = 0, -1
        for frame in self._decoded(file, index, wanted):
            number = cast(int, frame.pts)
            # Only a true keyframe makes the decoder forget what it read before.
            is_false_start = not frame.key_frame and index.is_keyframe(number)
            if frame.is_corrupt or is_false_start or number <= previous:
                raise UnexpectedFile
            previous = number
            if found < len(wanted) and number == wanted[found]:
                if (frame.width, frame.height) != self._size:
                    raise UnexpectedFile
                found += 1
                yield number, frame
        if found != len(wanted):
            raise UnexpectedFile


class _Decoders(threading.local):
    """Each thread's recent decoders, since opening one costs as much as decoding a frame or two."""

    def __init__(self) -> None:
        self._kept = lru_cache(maxsize=_KEPT_DECODERS)(Decoder)

    def for_stream(self, stream: Stream) -> Decoder:
        is_small = stream.width * stream.height <= _KEPT_PIXELS
        return self._kept(stream) if is_small else Decoder(stream)

    def forget(self) -> None:
        """Drop the kept decoders, as one may be in a bad state after an error."""
        self._kept.cache_clear()


decoders = _Decoders()
