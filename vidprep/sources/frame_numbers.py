"""The conversion of a list's frame numbers to seconds, by the rate of the video that they count."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vidprep.errors import VideoError
from vidprep.media.description import Span
from vidprep.settings import option
from vidprep.sources.frame_folders import ImageSequence
from vidprep.sources.source import Source

# A video's own rate counts as a listed one if it is within this share of it, as 59.94 is of 60.
_SAME_RATE = 0.002


class FrameClock(NamedTuple):
    """How one video's frame numbers go with its time."""

    fps: float
    is_even: bool = True
    """Whether each frame lies within half a frame of the time that `fps` gives it."""
    first_image: float | None = None
    """For a folder of frames, the number in its first image's name."""


def is_even(fps: float, times: Iterable[tuple[int, float]], frames: float = 0.5) -> bool:
    """Tell whether each (number, seconds) in `times` fits `fps`, with an error under `frames`."""
    return all(abs(seconds * fps - number) < frames for number, seconds in times)


def clock_of_file(source: Source, path: str) -> FrameClock:
    """Return a source's clock. It opens the video, so it belongs in a worker."""
    from vidprep.media.decode import true_timeline  # Late, since these need PyAV.
    from vidprep.media.probe import probe

    if source.images:
        images = ImageSequence(source)
        return FrameClock(float(images.rate), first_image=float(images.numbers[0]))
    timeline = true_timeline(probe(path))
    fps, tick = round(float(timeline.fps), 6), float(timeline.time_base)
    return FrameClock(fps, is_even(fps, enumerate(each * tick for each in timeline.ticks)))


class FrameCounting(NamedTuple):
    """How a list counts frames: from which number, and at which rates if not the video's own."""

    first: int = 0
    rates: Sequence[float] = ()

    def rate(self, fps: float) -> float:
        """Return the listed rate that matches a video's `fps`, or else the first, or else `fps`."""
        alike = (rate for rate in self.rates if abs(rate / fps - 1) < _SAME_RATE)
        return next(alike, (*self.rates, fps)[0])

    def seconds(self, frames: Span, clock: FrameClock) -> Span:
        """Return the times at which two frames begin, rounded as the outputs' names are."""
        first, rate = clock.first_image, clock.fps
        if first is None:
            first, rate = self.first, self.rate(clock.fps)
        if not (clock.is_even or self.rates):
            advice = f"give seconds, or {option('frame_rate')} if the list counts at a fixed rate"
            raise VideoError("bad-row", f"its rate varies, so frames give no times; {advice}")
        start, end = (round(max(0, number - first) / rate, 3) for number in frames)
        if start == end and frames[0] < frames[1]:
            raise VideoError("span-out-of-range", f"it has no frame before {frames[1]:g}")
        return start, end

    def spans(self, frames: Iterable[Span | None], clock: FrameClock) -> tuple[Span | None, ...]:
        return tuple(dict.fromkeys(each and self.seconds(each, clock) for each in frames))
