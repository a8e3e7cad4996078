"""An engine decodes and filters a source's frames. There are two: libav and ffmpeg."""

from collections.abc import Sequence
from typing import Protocol

from vidprep.media.decode import NumberedFrames
from vidprep.media.picture import Picture
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline


class Engine(Protocol):
    """Both engines implement this protocol."""

    def pictures(
        self,
        probe: Probe,
        timeline: Timeline,
        wanted: Sequence[int],
        picture: Picture,
        threads: int,
    ) -> NumberedFrames:
        """Yield the wanted frames, filtered and ready to encode.

        This raises TimelineMismatch, at the latest after the last one, if they may be the wrong
        frames.
        """
