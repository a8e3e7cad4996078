"""Test-compresses a short excerpt of a sampled video, to estimate the cost of the whole."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from vidprep.corpus.layout import choose_layout
from vidprep.errors import VideoError
from vidprep.inventory.prediction import Cost
from vidprep.media.description import Span
from vidprep.media.engine import Decoding, Engine
from vidprep.media.picture import Picture, plan_picture
from vidprep.media.plan import Plan
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline
from vidprep.media.transcode import Request, plan_outputs, with_true_timeline
from vidprep.media.writer import Writer
from vidprep.recipe import Recipe
from vidprep.sources.fetching import shared_fetcher
from vidprep.sources.source import Source, SourceRoot
from vidprep.storage.own_files import remove_file_or_folder, scratch_folder, temporary_path

_MIN_FRAMES = 16
_BYTES_TO_PREDICT_FROM = 24 << 20


def libav_request(path: str, recipe: Recipe, spans: Sequence[Span | None]) -> Request:
    """Return a Request to encode these spans with PyAV, with no chunks and default options."""
    return Request(path, choose_layout(recipe, has_segments=any(spans)), Engine(), spans)


def plan_excerpt(
    request: Request, source: Probe, timeline: Timeline, max_bytes: int
) -> tuple[Plan, Picture, float]:
    """Plan a source's longest output, cut to its middle if its raw frames exceed `max_bytes`.

    Return the Plan, the Picture, and the excerpt's fraction of the frames of all outputs.
    """
    results = [result for _, result in plan_outputs(request, source, timeline)]
    if not (plans := [result for result in results if isinstance(result, Plan)]):
        raise next(result for result in results if isinstance(result, VideoError))
    whole = max(plans, key=lambda plan: len(plan.frames))
    picture = plan_picture(source.format, request.recipe, len(whole.frames))
    total = sum(len(plan.frames) for plan in plans)
    count = max(_MIN_FRAMES, max_bytes // (picture.width * picture.height * 3 // 2))
    if len(whole.frames) <= count:
        return whole, picture, len(whole.frames) / total
    first = (len(whole.frames) - count) // 2
    ticks = [tick - whole.ticks[first] for tick in whole.ticks[first : first + count + 1]]
    start = whole.start + whole.duration * whole.ticks[first] / whole.ticks[-1]
    part = replace(whole, start=start, frames=whole.frames[first : first + count], ticks=ticks)
    return part, picture, count / total


def _encode(request: Request, target: str, source: Probe, timeline: Timeline) -> Cost:
    started, recipe = time.process_time(), request.recipe
    plan, picture, share = plan_excerpt(request, source, timeline, _BYTES_TO_PREDICT_FROM)
    audio_source = replace(source, timeline=timeline) if recipe.keep_audio else None
    writer = Writer(target, plan, picture, recipe, audio_source)
    try:
        wanted = sorted(set(plan.frames))
        for number, frame in request.engine.pictures(Decoding(source, timeline, picture), wanted):
            writer.offer(number, frame)
    finally:
        writer.abandon()
    return Cost(os.path.getsize(target) / share, (time.process_time() - started) / share, share)


def measure_cost(
    root: SourceRoot, run_id: str, source: Source, span: Span | None, recipe: Recipe
) -> Cost:
    """Compress an excerpt of a source's span in scratch space, and scale its cost to the whole."""
    target = temporary_path(scratch_folder(), run_id)
    try:
        with shared_fetcher(root, run_id).local(source) as path:
            request = libav_request(path, recipe, [span])
            return with_true_timeline(request, partial(_encode, request, target))
    finally:
        remove_file_or_folder(target)
