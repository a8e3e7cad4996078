"""Which source frame each frame of an output shows, and at what time in the source."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from vidprep.manifest.records import Done
from vidprep.media.description import by_operation, has_gaps
from vidprep.recipe import Recipe
from vidprep.sources.frame_numbers import FrameClock, is_even

if TYPE_CHECKING:
    from vidprep.media.container import Input


def source_frames(record: Done) -> Sequence[int]:
    """Return the number of the source frame that each frame of a successful output shows."""
    return record.source_frames or range(record.after.frames)


def nearest(values: Sequence[float], target: float) -> int:
    """Return the index of the sorted value that is nearest to `target`, the earliest in a tie."""
    after = bisect_left(values, target)
    neighbours = (values[at] for at in (after - 1, after) if 0 <= at < len(values))
    return bisect_left(values, min(neighbours, key=lambda value: round(abs(value - target), 9)))


def picture_time(listed: float, recipe: Recipe, start_offset: float) -> float:
    """Convert a time from a list, which may be a player's, to seconds from the first frame."""
    return listed - start_offset if recipe.clock == "player" else listed


class FrameTimes(Struct, frozen=True, gc=False):
    """The source time of each of an output's frames, in seconds from the source's first frame."""

    frames: int
    start: float
    rate: float | None
    """Frames a second from `start` on, or None if the output's own timestamps must be read."""
    uneven: Sequence[float] = ()
    """Each frame's time, where neither a rate nor the output's timestamps give it."""

    def seconds(self, timestamps: Callable[[], Iterable[float]]) -> Sequence[float]:
        """Return the times. `timestamps` reads the output file, and is called only if needed."""
        if self.uneven:
            return self.uneven
        if self.rate:
            return [self.start + number / self.rate for number in range(self.frames)]
        return [self.start + stamp for stamp in timestamps()]


def read_timestamps(output: "Input") -> list[float]:
    """Return the time of each frame in an output's index, in seconds from its first."""
    from vidprep.media.container import open_video  # Late, since it needs PyAV.

    with open_video(output) as (_, stream):
        tick = float(stream.time_base or 0)
        return [entry.timestamp * tick for entry in stream.index_entries]


def frame_times(record: Done) -> FrameTimes:
    """Work out from a successful record when its output's frames are shown in the source."""
    steps, shown = by_operation(record.transforms), source_frames(record)
    start = steps["trim"]["start"] if "trim" in steps else 0.0
    uneven = record.source_times or ()
    if "fps" not in steps:  # Every frame is kept, so a segment begins with a whole frame.
        first = shown[0] / record.before.fps
        start = first if 0 <= start - first + 0.001 < 1 / record.after.fps + 0.001 else start
    elif not uneven and ("spacing" in steps["fps"] or "snap" in steps):
        uneven = [number / record.before.fps for number in shown]
    rate = None if "variable-rate" in record.warnings else record.after.fps
    return FrameTimes(len(shown), start, rate, uneven)


def frame_clock(record: Done) -> FrameClock:
    """Return the map from a source's frame numbers to its times, as far as a record shows it."""
    steps, fps = by_operation(record.transforms), record.before.fps
    if images := steps.get("images"):
        return FrameClock(images["rate"], first_image=images["first"])
    shown, times = source_frames(record), frame_times(record)
    if times.rate is None:
        return FrameClock(fps, is_even=False)
    # An output's frame shows the source frame that is on screen at its time, for a frame's length.
    middles = (time - 0.5 / fps for time in times.seconds(tuple))
    return FrameClock(fps, is_even(fps, zip(shown, middles, strict=True), frames=1))


def lacks_source_times(record: Done) -> bool:
    """Tell whether a segment keeps every frame of a variable-rate source, but lacks their times.

    vidprep 0.1 and 0.2 did not store when the first frame of such a segment is shown.
    """
    if not record.span or record.source_times:
        return False
    is_uneven = has_gaps(record.before.frames, record.before.fps, record.after.fps)
    keeps_every_frame = "fps" not in by_operation(record.transforms)
    return keeps_every_frame and (is_uneven or "variable-rate" in record.warnings)


def with_source_times(records: Iterable[Done], source_path: str) -> list[Done]:
    """Return one source's records, with each frame's `source_times` read from that file."""
    from vidprep.media.decode import true_timeline  # Late, since these need PyAV.
    from vidprep.media.plan import source_times
    from vidprep.media.probe import probe

    timeline = true_timeline(probe(source_path))
    return [
        replace(record, source_times=source_times(source_frames(record), timeline))
        if record.before.frames == len(timeline.ticks)
        else record
        for record in records
    ]
