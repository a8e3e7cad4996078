"""Makes one source's outputs: probe, plan, decode with an engine, encode and check."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import TypeVar

import av

from vidprep.errors import VideoError, cause
from vidprep.media.decode import TimelineMismatch, survey
from vidprep.media.description import DAMAGE_WARNINGS, Span, Transform, VideoInfo
from vidprep.media.engine import Decoding, Engine
from vidprep.media.passes import Feeder, group_into_passes, is_worth_dividing
from vidprep.media.picture import Picture, plan_picture
from vidprep.media.plan import Division, Plan, plan_spans, uneven_times
from vidprep.media.probe import Probe, probe
from vidprep.media.snap import snapped, usable_keyframes
from vidprep.media.timeline import Timeline
from vidprep.media.writer import Writer
from vidprep.recipe import Recipe

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    """A local source file, and the outputs that are to be made of it."""

    path: str
    layout: Division
    engine: Engine
    spans: Sequence[Span | None] = (None,)
    strict: bool = False
    threads: int = 1

    @property
    def recipe(self) -> Recipe:
        return self.layout.recipe


@dataclass(frozen=True)
class Encoded:
    """A finished output that is still in its temporary file, with the facts for its record."""

    path: str
    before: VideoInfo
    after: VideoInfo
    source_frames: list[int] | None
    source_times: list[float] | None
    transforms: list[Transform]
    warnings: list[str]
    start_offset: float
    lost_audio: bool


Outcomes = dict[Span | None, Encoded | VideoError]


def transcode(request: Request, new_path: Callable[[], str]) -> Outcomes:
    """Encode to `new_path()` files. Return each span's result or error; raise on a bad source."""
    return with_true_timeline(request, partial(_encode, request, new_path))


def with_true_timeline(request: Request, use: Callable[[Probe, Timeline], T]) -> T:
    """Return `use(probe, timeline)`, with the timeline predicted from the source's packets.

    A full decode gives the timeline instead if the packets give none, if theirs proves wrong, or
    if the request is `strict`.
    """
    try:
        source = probe(request.path, threads=request.threads)
        # Nearly always the packets give the true timeline, and then most frames are never decoded.
        if source.timeline and not request.strict:
            with suppress(TimelineMismatch):
                return use(source, source.timeline)
        timeline = source.clock.timeline_from_survey(survey(source))
        if request.strict and (damage := DAMAGE_WARNINGS & {*source.warnings, *timeline.warnings}):
            raise VideoError("damaged", f"the file is damaged: {', '.join(sorted(damage))}")
        return use(source, timeline)
    except TimelineMismatch:
        raise VideoError("undecodable", "its frames differ from one decode to the next") from None
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise VideoError("out-of-memory", "there is too little memory to convert it") from None
        raise VideoError("undecodable", f"its frames cannot be converted: {cause(error)}") from None


def plan_outputs(
    request: Request, source: Probe, timeline: Timeline
) -> Iterator[tuple[Span | None, Plan | VideoError]]:
    """Yield (span, Plan) for each output, or (span, error) for a requested span that has none."""
    recipe = request.recipe
    keyframes = usable_keyframes(source, timeline) if recipe.snap else []
    planned = set()  # Segments that overlap may give the same clip.
    for span in request.spans:
        try:
            plans = plan_spans(timeline, request.layout, span, source.start_offset)
        except VideoError as error:
            yield span, error
            continue
        for plan in plans:
            if plan.span not in planned:
                planned.add(plan.span)
                moved = snapped(plan, timeline, keyframes, recipe.snap) if keyframes else plan
                yield plan.span, moved


def describe_source(source: Probe, timeline: Timeline, size: int) -> VideoInfo:
    return VideoInfo(
        source.clock.codec,
        source.format.width,
        source.format.height,
        fps=round(float(timeline.fps), 6),
        frames=len(timeline.ticks),
        duration=round(float(timeline.duration), 6),
        bytes=size,
    )


def _feed(
    request: Request, source: Probe, timeline: Timeline, picture: Picture, writers: list[Writer]
) -> None:
    # A `vf` filter may keep state between frames. Chunks share that state, but segments must not.
    are_one_stream = request.recipe.vf and request.layout.is_one_stream
    is_each_alone = request.recipe.vf and not are_one_stream
    can_start_anywhere = bool(timeline.pts and source.can_restart and not picture.deinterlace)
    divide = can_start_anywhere and not are_one_stream and is_worth_dividing(writers)
    threads = max(1, request.threads // len(writers)) if divide else request.threads
    pictures = partial(request.engine.pictures, Decoding(source, timeline, picture, threads))
    groups = [[writer] for writer in writers] if is_each_alone else group_into_passes(writers)
    Feeder(groups, pictures, divide=divide).run()


def _size_of(writer: Writer) -> tuple[int, int]:
    return writer.picture.width, writer.picture.height


def _encode(
    request: Request, new_path: Callable[[], str], source: Probe, timeline: Timeline
) -> Outcomes:
    recipe = request.recipe
    audio_source = replace(source, timeline=timeline) if recipe.keep_audio else None
    outcomes: Outcomes = {}
    writers = []
    for span, plan in plan_outputs(request, source, timeline):
        if isinstance(plan, VideoError):
            outcomes[span] = plan
        else:
            picture = plan_picture(source.format, recipe, len(plan.frames))
            writers.append(Writer(new_path(), plan, picture, recipe, audio_source))
    try:
        # With total_pixels, outputs of different lengths have different sizes.
        for _, group in groupby(sorted(writers, key=_size_of), _size_of):
            alike = list(group)
            _feed(request, source, timeline, alike[0].picture, alike)
        before = describe_source(source, timeline, os.path.getsize(request.path))
        warnings = {*source.warnings, *timeline.warnings}
        for writer in writers:
            numbers = list(writer.plan.frames)
            keeps_all = len(numbers) == before.frames and numbers == list(range(len(numbers)))
            outcomes[writer.plan.span] = Encoded(
                writer.path,
                before,
                writer.check(),
                None if keeps_all else numbers,
                uneven_times(writer.plan, timeline),
                writer.transforms,
                sorted(warnings.union(writer.plan.warnings, writer.picture.warnings)),
                source.start_offset,
                source.has_audio and not recipe.keep_audio,
            )
    except BaseException:
        for writer in writers:
            writer.abandon()
            with suppress(OSError):
                os.unlink(writer.path)
        raise
    return outcomes
