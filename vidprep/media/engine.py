"""What the two engines have in common."""

from collections.abc import Sequence
from typing import Protocol

from vidprep.media.decode import Frames
from vidprep.media.picture import Picture
from vidprep.media.probe import Probe
from vidprep.media.timeline import Survey, Timeline


class Engine(Protocol):
    def survey(self, probe: Probe) -> Survey:
        """Decode the whole source, to learn which frames there really are."""

    def pictures(
        self,
        probe: Probe,
        timeline: Timeline,
        wanted: Sequence[int],
        picture: Picture,
        threads: int,
    ) -> Frames:
        """The wanted frames, filtered and ready to encode.

        Raises BrokenPromise, at the latest after the last one, if they may be the wrong frames.
        """
