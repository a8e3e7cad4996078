"""The default engine, which decodes and filters frames in this process through PyAV."""

from collections.abc import Sequence
from typing import NamedTuple

from vidprep.media import decode
from vidprep.media.graph import filtered
from vidprep.media.picture import Picture
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline


class Decoding(NamedTuple):
    """A source to decode, with its frame times, the filters to apply and a thread count."""

    probe: Probe
    timeline: Timeline
    picture: Picture
    threads: int = 1


class Engine:
    """The libav engine. FfmpegEngine overrides `pictures` to use the ffmpeg program."""

    def pictures(self, decoding: Decoding, wanted: Sequence[int]) -> decode.NumberedFrames:
        """Yield (number, frame) for the `wanted` source frames, filtered and ready to encode.

        Raise TimelineMismatch, at the latest after the last frame, if they may be the wrong ones.
        """
        frames = self.decoded(decoding, wanted)
        return decode.in_batches(filtered(frames, decoding.picture.filters, decoding.probe.format))

    def decoded(self, decoding: Decoding, wanted: Sequence[int]) -> decode.NumberedFrames:
        """Yield (number, frame) for the `wanted` frames, with no filter but any deinterlacing."""
        probe, timeline, picture, threads = decoding
        if picture.deinterlace:
            frames = decode.every_frame(probe, timeline, threads=threads)
            return decode.only_wanted(filtered(frames, [picture.deinterlace]), timeline, wanted)
        return decode.wanted_frames(probe, timeline, wanted, threads=threads)
