"""The default engine runs FFmpeg's libraries in this process, through PyAV."""

from collections.abc import Sequence
from dataclasses import dataclass

from vidprep.media import decode
from vidprep.media.graph import filtered
from vidprep.media.picture import Picture
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline


@dataclass(frozen=True)
class LibavEngine:
    def pictures(
        self,
        probe: Probe,
        timeline: Timeline,
        wanted: Sequence[int],
        picture: Picture,
        threads: int,
    ) -> decode.NumberedFrames:
        frames = self.decoded(probe, timeline, wanted, picture, threads)
        return filtered(frames, picture.filters, probe.format)

    def decoded(
        self,
        probe: Probe,
        timeline: Timeline,
        wanted: Sequence[int],
        picture: Picture,
        threads: int,
    ) -> decode.NumberedFrames:
        """Yield the wanted frames, still at the source's size."""
        if picture.deinterlace:
            frames = decode.every_frame(probe, timeline, threads=threads)
            return decode.only_wanted(filtered(frames, [picture.deinterlace]), timeline, wanted)
        return decode.wanted_frames(probe, timeline, wanted, threads=threads)
