"""This module turns one source into its outputs: it probes, plans, runs an engine and checks."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import av

from vidprep.errors import VideoError, cause
from vidprep.media.decode import TimelineMismatch, survey
from vidprep.media.description import DAMAGE_WARNINGS, Span, Transform, VideoInfo
from vidprep.media.encoders import encoder_for
from vidprep.media.engine import Engine
from vidprep.media.picture import plan_picture
from vidprep.media.plan import chunk_spans, plan_frames, plan_segment
from vidprep.media.probe import Probe, probe
from vidprep.media.timeline import Timeline
from vidprep.media.writer import Writer
from vidprep.recipe import Recipe

T = TypeVar("T")

# Overlapping segments share one decode, but each needs an encoder's memory.
_ENCODERS_AT_ONCE = 4


@dataclass(frozen=True)
class Request:
    """A Request names a local source, and says which outputs to make of it."""

    path: str
    recipe: Recipe
    engine: Engine
    spans: Sequence[Span | None] = (None,)
    chunk: int | None = None
    strict: bool = False
    threads: int = 1


@dataclass(frozen=True)
class Encoded:
    """Encoded describes a finished output that is still in its temporary file."""

    path: str
    before: VideoInfo
    after: VideoInfo
    source_frames: list[int] | None
    transforms: list[Transform]
    warnings: list[str]
    start_offset: float


Outcomes = dict[Span | None, Encoded | VideoError]


def transcode(request: Request, new_path: Callable[[], str]) -> Outcomes:
    """Encode each span into a file that `new_path` names. VideoError fails them all."""
    return with_true_timeline(request, partial(_encode, request, new_path))


def with_true_timeline(request: Request, use: Callable[[Probe, Timeline], T]) -> T:
    """Call `use` with the packets' timeline, and after a mismatch again with a surveyed one."""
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


def _passes(writers: list[Writer]) -> list[list[Writer]]:
    """Group the outputs so that few in a group overlap."""
    passes: list[tuple[list[Writer], list[int]]] = []
    for writer in sorted(writers, key=lambda writer: writer.plan.frames[0]):
        first, last = writer.plan.frames[0], writer.plan.frames[-1]
        group = next((group for group in passes if min(group[1]) <= first), None)
        if group is None:
            passes.append(group := ([], [-1] * _ENCODERS_AT_ONCE))
        members, ends = group
        members.append(writer)
        ends[ends.index(min(ends))] = last
    return [members for members, _ in passes]


def _encode(
    request: Request, new_path: Callable[[], str], source: Probe, timeline: Timeline
) -> Outcomes:
    recipe = request.recipe
    picture = plan_picture(source.format, recipe)
    spans = chunk_spans(timeline, recipe, request.chunk) if request.chunk else request.spans
    encoder, audio_source = (
        encoder_for(recipe),
        replace(source, timeline=timeline) if recipe.keep_audio else None,
    )
    outcomes: Outcomes = {}
    writers = []
    for span in spans:
        try:
            if span and not request.chunk:
                plan = plan_segment(timeline, recipe, span, source.start_offset)
            else:
                plan = plan_frames(timeline, recipe, span)
        except VideoError as error:
            outcomes[span] = error
        else:
            writers.append(Writer(new_path(), plan, picture, encoder, audio_source))
    try:
        # A filter may remember earlier frames, and one segment must not depend on another.
        is_each_alone = recipe.vf and not request.chunk
        for group in [[writer] for writer in writers] if is_each_alone else _passes(writers):
            wanted = sorted({number for writer in group for number in writer.plan.frames})
            frames = request.engine.pictures(source, timeline, wanted, picture, request.threads)
            with closing(frames):
                for number, frame in frames:
                    for writer in group:
                        if writer.plan.frames[0] > number:
                            break
                        writer.offer(number, frame)
                    while group and group[0].is_complete:
                        del group[0]
            if group:
                raise TimelineMismatch
        before = VideoInfo(
            source.clock.codec,
            source.format.width,
            source.format.height,
            fps=round(float(timeline.fps), 6),
            frames=len(timeline.ticks),
            duration=round(float(timeline.duration), 6),
            bytes=os.path.getsize(request.path),
        )
        warnings = {*source.warnings, *timeline.warnings, *picture.warnings}
        for writer in writers:
            numbers = list(writer.plan.frames)
            is_same = numbers == list(range(len(numbers))) and len(numbers) == before.frames
            outcomes[writer.plan.span] = Encoded(
                writer.path,
                before,
                writer.check(),
                None if is_same else numbers,
                writer.transforms,
                sorted(warnings.union(writer.plan.warnings)),
                source.start_offset,
            )
    except BaseException:
        for writer in writers:
            writer.abandon()
            with suppress(OSError):
                os.unlink(writer.path)
        raise
    return outcomes
