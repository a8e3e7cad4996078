"""The quickest way to an output's frames: packets straight from the file, to a kept decoder."""

import threading
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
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


class Decoder:
    """A decoder and an RGB converter for one kind of stream. Neither has a thread or a file."""

    def __init__(self, stream: Stream) -> None:
        check_size(stream.width, stream.height)
        self.to_rgb, self._size = VideoReformatter(), (stream.width, stream.height)
        self._context = cast(av.VideoCodecContext, av.CodecContext.create(stream.codec, "r"))
        self._context.thread_count, self._context.options = 1, {"err_detect": "explode"}
        self._context.extradata = stream.extradata or None

    def _decode(self, file: BinaryIO, index: Mp4Index, number: int) -> av.VideoFrame:
        if not 0 < (size := index.sizes[number]) < _LARGEST_PACKET:
            raise UnexpectedFile
        packet = av.Packet(
            size
        )  # Unlike one made from bytes, it has the padding that FFmpeg needs.
        file.seek(index.offsets[number])
        is_whole = file.readinto(packet) == size  # type: ignore[attr-defined]
        is_whole = is_whole and not is_cut_jpeg(index.stream.codec, packet)
        frames = self._context.decode(packet) if is_whole else []
        if len(frames) != 1 or frames[0].is_corrupt:
            raise UnexpectedFile
        return frames[0]

    def frames(self, file: BinaryIO, index: Mp4Index, wanted: Sequence[int]) -> NumberedFrames:
        """Yield the frames with these ascending numbers, each decoded from its keyframe on."""
        keyframes, position = index.keyframes, 0
        for number in wanted:
            start = keyframes[bisect_right(keyframes, number + 1) - 1] - 1 if keyframes else number
            for at in range(max(start, position), number + 1):
                frame = self._decode(file, index, at)
                # Only a true keyframe makes the decoder forget the last file that it read.
                if at == start and not frame.key_frame:
                    raise UnexpectedFile
            if start > number or (frame.width, frame.height) != self._size:
                raise UnexpectedFile
            position = number + 1
            yield number, frame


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
