"""The choice of the source frame that each output frame shows."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import ClassVar, Protocol

from vidprep.errors import VideoError
from vidprep.media import spacing
from vidprep.media.description import Clip, Rate, Span, Transform, by_operation, has_gaps
from vidprep.media.even_timing import constant_rate
from vidprep.media.timeline import ROUNDING, Timeline
from vidprep.recipe import Recipe

# Broken timestamps can stretch a few frames over years.
_SUSPICIOUS_FRAMES = 10_000
_SUSPICIOUS_SECONDS_A_FRAME = 15
_MAX_FRAMES = 20_000_000
_MAX_OUTPUTS = 100_000
# Lists round their times to milliseconds, or cut them off there.
_LISTED_PRECISION = Fraction(1, 1000)


@dataclass(frozen=True)
class Plan:
    """The source frames that one output shows, and their times in it."""

    span: Span | None
    start: Fraction
    """The source time, in seconds, that becomes the output's time 0."""
    end: Fraction
    """The source time, in seconds, at which the span or the video ends."""
    frames: Sequence[int]
    """The source frame number of each output frame."""
    ticks: Sequence[int]
    """Each frame's start and, last, the output's end, in units of 1 / `timescale` seconds."""
    timescale: int
    transforms: tuple[Transform, ...]
    warnings: tuple[str, ...]
    holds_frames: bool = False
    """Whether most frames are repeats, so that each new picture should be a keyframe."""

    @property
    def duration(self) -> Fraction:
        return Fraction(self.ticks[-1], self.timescale)

    @property
    def fps(self) -> Fraction:
        return len(self.frames) / self.duration


class Division(Protocol):
    """The interface of a corpus layout, which divides a source into the spans of its outputs."""

    is_one_stream: ClassVar[bool]

    @property
    def recipe(self) -> Recipe: ...

    def spans(self, segment: Span | None, duration: float, offset: float) -> list[Span | None]: ...


def _frame_count(length: Fraction, rate: Fraction) -> int:
    return max(1, math.ceil((length - ROUNDING) * rate))


def _adapt(rate: Fraction, length: Fraction, recipe: Recipe) -> tuple[Fraction, str | None]:
    """Return the rate that meets `min_frames` and `max_frames`, and the bound hit, or None."""
    count = _frame_count(length, rate)
    if recipe.min_frames and count < recipe.min_frames:
        target, bound = recipe.min_frames, "min_frames"
    elif recipe.max_frames and count > recipe.max_frames:
        target, bound = recipe.max_frames, "max_frames"
    else:
        return rate, None
    exact = target / length
    if _frame_count(length, exact) != target:  # The frames are less than ROUNDING apart.
        exact = target / max(length - ROUNDING, ROUNDING)
    # MP4 needs a small numerator, which becomes its timescale.
    for limit in (10**3, 10**4, 10**5, 10**6, 10**7):
        step = (1 / exact).limit_denominator(limit)
        if step and _frame_count(length, 1 / step) == target:
            return 1 / step, bound
    return exact, bound


def _check_count(count: int, timeline: Timeline, what: str = "frames") -> None:
    """Raise VideoError if a video would give more frames, or more outputs, than the limit."""
    is_sparse = timeline.duration > len(timeline.ticks) * _SUSPICIOUS_SECONDS_A_FRAME
    if count > _SUSPICIOUS_FRAMES and is_sparse:
        raise VideoError(
            "too-long",
            f"its timestamps spread {len(timeline.ticks):,} frames over "
            f"{float(timeline.duration):,.0f} s, which would yield an absurd number of {what}; "
            f"for so sparse a video the limit is {_SUSPICIOUS_FRAMES:,}",
        )
    if count > (limit := _MAX_FRAMES if what == "frames" else _MAX_OUTPUTS):
        raise VideoError("too-long", f"it would give {count:,} {what}, and the limit is {limit:,}")


def plan_spans(
    timeline: Timeline, layout: Division, segment: Span | None, start_offset: float
) -> list[Plan]:
    """Return a Plan for each output of `segment`, or of the whole video if `segment` is None."""
    recipe = layout.recipe
    if recipe.rate and recipe.has_fixed_rate and (segment is None or recipe.clip_frames):
        _check_count(_frame_count(timeline.duration, recipe.rate), timeline)
    spans = layout.spans(segment, round(float(timeline.duration), 6), start_offset)
    _check_count(len(spans), timeline, "chunks or clips")
    if recipe.clip_frames:
        return _plan_clips(timeline, recipe, segment, spans, start_offset)
    if segment:
        return [plan_segment(timeline, recipe, span, start_offset) for span in spans if span]
    return [plan_frames(timeline, recipe, span) for span in spans]


def _listed_time(timeline: Timeline, listed: float, offset: float) -> Fraction:
    """Return `listed - offset` seconds, moved to a frame's start or the video's end within 1 ms."""
    moment = Fraction(str(listed)) - Fraction(str(offset))
    after = bisect_left(timeline.ticks, moment / timeline.time_base)
    starts = [tick * timeline.time_base for tick in timeline.ticks[max(0, after - 1) : after + 1]]
    nearest = min([*starts, timeline.duration], key=lambda start: abs(start - moment))
    return nearest if abs(nearest - moment) <= _LISTED_PRECISION else moment


def plan_segment(
    timeline: Timeline, recipe: Recipe, span: Span, start_offset: float, clip: int | None = None
) -> Plan:
    """Choose the source frames for a segment from a list, or for its clip with the index `clip`.

    `start_offset` is the seconds from the container's start time to the first frame.
    """

    def plan(offset: float) -> Plan:
        start, end = (_listed_time(timeline, time, offset) for time in span)
        if end <= 0 < offset:
            message = (
                f"the segment ends at {span[1]:g} s, before the picture starts at {offset:g} s"
            )
            raise VideoError("span-out-of-range", message)
        if clip is not None:
            start, end = _clip_bounds(recipe, start, min(end, timeline.duration), clip)
        return plan_frames(timeline, recipe, span, (start, max(start, end)))

    if recipe.clock == "player" or not start_offset:
        return plan(start_offset)
    from_first_frame = plan(0)
    with suppress(VideoError):
        if plan(start_offset).frames == from_first_frame.frames:
            return from_first_frame
    return replace(from_first_frame, warnings=(*from_first_frame.warnings, "late-start"))


def _clip_bounds(
    recipe: Recipe, start: Fraction, end: Fraction, number: int
) -> tuple[Fraction, Fraction]:
    start += number * recipe.clip_seconds
    return start, min(start + recipe.clip_seconds, end)


def _plan_clips(
    timeline: Timeline,
    recipe: Recipe,
    segment: Span | None,
    spans: list[Span | None],
    start_offset: float,
) -> list[Plan]:
    """Plan back-to-back clips from exact times, since their `spans` are rounded to milliseconds."""
    plans = []
    for number, span in enumerate(spans):
        if segment:
            plan = plan_segment(timeline, recipe, segment, start_offset, number)
        else:
            bounds = _clip_bounds(recipe, Fraction(0), timeline.duration, number)
            plan = plan_frames(timeline, recipe, span, bounds)
        step: Clip = {"op": "clip", "segment": list(segment) if segment else None}
        plans.append(replace(plan, span=span, transforms=(step, *plan.transforms)))
    if not plans:
        # This raises if the segment is not even in the video.
        whole = plan_segment(timeline, recipe, segment, start_offset) if segment else None
        length = whole.end - whole.start if whole else timeline.duration
        raise VideoError(
            "too-short",
            f"it lasts {float(length):.2f} s, and {recipe.clip_frames} frames at {recipe.fps} fps "
            f"take {float(recipe.clip_seconds):.2f} s",
        )
    return plans


def plan_frames(
    timeline: Timeline,
    recipe: Recipe,
    span: Span | None = None,
    bounds: tuple[Fraction, Fraction] | None = None,
) -> Plan:
    """Choose and time the frames of the whole video, or of `span`. `bounds` override its times."""
    start, end = Fraction(0), timeline.duration
    transforms: list[Transform] = []
    warnings: list[str] = []
    if span:
        start, asked_end = bounds or (Fraction(str(span[0])), Fraction(str(span[1])))
        if start > 0 and start + ROUNDING >= end:
            raise VideoError(
                "span-out-of-range",
                f"the segment starts at {span[0]:g} s, and the video lasts only {float(end):g} s",
            )
        if asked_end > end + ROUNDING:
            warnings.append("span-clipped")
        if abs(asked_end - end) > Fraction(1, 10**6):
            end = min(end, asked_end)
        transforms.append(
            {"op": "trim", "start": round(float(start), 6), "end": round(float(end), 6)}
        )

    numbers: Sequence[int]
    ticks: Sequence[int]
    if recipe.rate is None:
        numbers = frames_of_span(timeline, start, end) if span else range(len(timeline.ticks))
        start = timeline.ticks[numbers[0]] * timeline.time_base
        ticks, timescale = _source_timing(timeline, numbers)
        if even := _even_rate(timeline, recipe, ticks, timescale):
            if any(
                tick * even.numerator != n * even.denominator * timescale
                for n, tick in enumerate(ticks)
            ):
                if timeline.constant_rate:  # Keep the audio in sync after an uneven start.
                    middle = len(numbers) // 2
                    start += Fraction(ticks[middle], timescale) - middle / even
                ticks, timescale = _ticks_at(even, len(numbers)), even.numerator
                transforms.append({"op": "retime", "fps": float(even)})
        elif len(numbers) > 1:
            warnings.append("variable-rate")
    elif recipe.spacing != "rate":
        every = frames_of_span(timeline, start, end) if span else range(len(timeline.ticks))
        length = max(end - max(start, Fraction(0)), ROUNDING)
        numbers, rate = spacing.choose(every, length, recipe)
        ticks, timescale = _ticks_at(rate, len(numbers)), rate.numerator
        transforms.append({"op": "fps", "fps": float(rate), "spacing": recipe.spacing})
    else:
        rate, bound = _adapt(recipe.rate, end - start, recipe)
        count = _frame_count(end - start, rate)
        _check_count(count, timeline)
        numbers = _numbers_at_rate(timeline, start, rate, count)
        ticks, timescale = _ticks_at(rate, count), rate.numerator
        step: Rate = {"op": "fps", "fps": float(rate)}
        transforms.append(step | {"adapted": bound} if bound else step)
    on_screen = timeline.frames_on_screen()
    frames = array("q", (on_screen[max(0, number)] for number in numbers))
    steps, holds = tuple(transforms), recipe.holds_frames
    return Plan(span, start, end, frames, ticks, timescale, steps, tuple(warnings), holds)


def uneven_times(plan: Plan, timeline: Timeline) -> list[float] | None:
    """Return each output frame's source time in seconds, or None if rate or timing implies it."""
    steps = by_operation(plan.transforms)
    if rate := steps.get("fps"):
        is_implied = "spacing" not in rate and "snap" not in steps
    else:  # With every frame kept, a segment begins with the frame on screen at its start.
        is_implied = "retime" not in steps and "trim" not in steps
    even = timeline.constant_rate
    if not rate and even and has_gaps(len(timeline.ticks), float(timeline.fps), float(even)):
        even = None
    return None if is_implied or even else source_times(plan.frames, timeline)


def source_times(frames: Iterable[int], timeline: Timeline) -> list[float]:
    return [round(float(timeline.ticks[number] * timeline.time_base), 4) for number in frames]


def frames_of_span(timeline: Timeline, start: Fraction, end: Fraction) -> range:
    """Return the frames that last as long as a span, from the one on screen at its start."""
    start = max(start, Fraction(0))
    first = timeline.number_at(start)
    stop = timeline.ticks[first] + math.ceil((end - start - ROUNDING) / timeline.time_base)
    return range(first, max(first + 1, bisect_left(timeline.ticks, stop)))


def _ticks_at(rate: Fraction, count: int) -> range:
    return range(0, (count + 1) * rate.denominator, rate.denominator)


def _even_rate(
    timeline: Timeline, recipe: Recipe, ticks: Sequence[int], timescale: int
) -> Fraction | None:
    """Return the fps if these times are nearly even, or the mean if `fps` is "even"; else None."""
    rate = timeline.constant_rate or constant_rate(ticks[:-1], Fraction(1, timescale))
    if rate is None and recipe.fps == "even":
        return spacing.rate_of_step(Fraction(ticks[-1], timescale * (len(ticks) - 1)))
    return rate


def _numbers_at_rate(timeline: Timeline, start: Fraction, rate: Fraction, count: int) -> list[int]:
    first, step = (start + ROUNDING) / timeline.time_base, 1 / rate / timeline.time_base
    # In whole numbers: exact, and far quicker than a Fraction for each frame.
    unit = math.lcm(first.denominator, step.denominator)
    begin, stride = int(first * unit), int(step * unit)
    return [bisect_right(timeline.ticks, (begin + k * stride) // unit) - 1 for k in range(count)]


def _source_timing(timeline: Timeline, numbers: range) -> tuple[Sequence[int], int]:
    origin, scale = timeline.ticks[numbers.start], timeline.time_base.numerator
    ticks = array("q", ((timeline.ticks[number] - origin) * scale for number in numbers))
    if numbers.stop < len(timeline.ticks):
        end = timeline.ticks[numbers.stop]
    else:
        end = max(round(timeline.duration / timeline.time_base), timeline.ticks[-1] + 1)
    ticks.append((end - origin) * scale)
    return ticks, timeline.time_base.denominator
