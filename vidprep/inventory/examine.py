"""A worker's examination of one source for `scan`: its properties, hash, shots and content."""

import hashlib
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from vidprep.errors import VideoError
from vidprep.inventory.excerpt import libav_request
from vidprep.inventory.findings import Finding, Part, ScanSettings
from vidprep.manifest.records import failure
from vidprep.media import transcode
from vidprep.media.bitstream import NalStream
from vidprep.media.container import open_video, packets_of
from vidprep.media.description import Span
from vidprep.media.picture import plan_picture
from vidprep.media.plan import Plan, plan_segment
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline
from vidprep.recipe import Recipe
from vidprep.sources.fetching import shared_fetcher
from vidprep.sources.frame_numbers import clock_of_file
from vidprep.sources.source import Source, SourceRoot
from vidprep.text import escape

Spans = tuple[Span | None, ...]
# Containers differ in the headers that they repeat before a picture, which begins with these bytes.
_PICTURE_STARTS = {"mpeg4": b"\0\0\1\xb6", "mpeg1video": b"\0\0\1\0", "mpeg2video": b"\0\0\1\0"}
_AV1_DELIMITER = b"\x12\0"


class PacketFacts(NamedTuple):
    fingerprint: str
    keyframe_bytes: float
    """Mean size of a keyframe, in bytes."""
    audio: str | None


def _coded_picture(codec: str, data: bytes) -> bytes:
    if codec in _PICTURE_STARTS:
        return data[max(0, data.find(_PICTURE_STARTS[codec])) :].rstrip(b"\0")
    return data.removeprefix(_AV1_DELIMITER) if codec == "av1" else data


def read_packet_facts(path: str) -> PacketFacts:
    digest, keyframes, keyframe_bytes = hashlib.sha256(), 0, 0
    with open_video(path) as (container, stream):
        codec, extradata = stream.codec_context.codec.canonical_name, stream.codec_context.extradata
        nal = NalStream(codec, extradata) if codec in ("h264", "hevc") else None
        for packet in packets_of(container, stream):
            if nal:
                for piece in nal.slices(memoryview(packet)):
                    digest.update(piece)
            else:
                digest.update(_coded_picture(codec, bytes(packet)))
            if packet.is_discard:  # An edit list shows another part of the same packets.
                digest.update(b"hidden")
            if packet.is_keyframe:
                keyframes, keyframe_bytes = keyframes + 1, keyframe_bytes + packet.size
        sounds = (each.codec_context for each in container.streams.audio)
        audio = next((each.codec.canonical_name if each else "unknown" for each in sounds), None)
    return PacketFacts(digest.hexdigest()[:32], keyframe_bytes / max(1, keyframes), audio)


def examine(
    root: SourceRoot,
    run_id: str,
    source: Source,
    spans: Spans,
    settings: ScanSettings,
    earlier: Finding | None,
) -> Finding:
    """Return a source's properties for `scan`, reusing shots and content flags from `earlier`."""
    with shared_fetcher(root, run_id).local(source) as path:
        if settings.counting:
            spans = settings.counting.spans(spans, clock_of_file(source, path))
        request = libav_request(path, settings.recipe, spans)
        describe = partial(_describe, source, request, settings, earlier)
        return transcode.with_true_timeline(request, describe)


def _longest_keyframe_gap(source: Probe, timeline: Timeline) -> float:
    packets = source.clock.packets
    edges = [0, *packets.keyframes, len(packets.pts)]
    return round(float(max(b - a for a, b in pairwise(edges)) / timeline.fps), 3)


def _part(request: transcode.Request, source: Probe, timeline: Timeline, span: Span | None) -> Part:
    """Plan a span as `compress` would, to learn its outputs, its warnings or its failure."""
    part = Part(span=span, frames=len(timeline.ticks), duration=round(float(timeline.duration), 6))
    warnings = {*source.warnings, *timeline.warnings}
    if span:
        try:
            every_frame = Recipe(fps="source", clock=request.recipe.clock)
            segment = plan_segment(timeline, every_frame, span, source.start_offset)
            part.frames = len(segment.frames)
            part.duration = round(float(segment.end - segment.start), 6)
        except VideoError:
            part.frames = part.duration = None
    one_span = libav_request(request.path, request.recipe, [span])
    for _, plan in transcode.plan_outputs(one_span, source, timeline):
        if isinstance(plan, Plan):
            picture = plan_picture(source.format, request.recipe, len(plan.frames))
            warnings.update(plan.warnings, picture.warnings)
            part.outputs += 1
            part.output_pixels += len(plan.frames) * picture.width * picture.height
        else:
            part.error = failure(plan.kind, plan.message)
    part.warnings = sorted(warnings)
    return part


def _add_content(finding: Finding, source: Probe, timeline: Timeline) -> None:
    from vidprep.inventory.content import judge_content  # Late, since it needs numpy.

    parts = [part for part in finding.parts if part.frames]
    spans = (part.span or (0, timeline.duration) for part in parts)
    ranges = [(Fraction(start), min(Fraction(end), timeline.duration)) for start, end in spans]
    flags, finding.thumbnails = judge_content(source, timeline, ranges)
    for part, part_flags in zip(parts, flags, strict=True):
        part.flags = part_flags


def _describe(
    file: Source,
    request: transcode.Request,
    settings: ScanSettings,
    earlier: Finding | None,
    source: Probe,
    timeline: Timeline,
) -> Finding:
    spans = list(request.spans)
    earlier_spans = [part.span for part in earlier.parts] if earlier else []
    if settings.detector and earlier and earlier.detector == settings.detector:
        spans = earlier_spans
    elif settings.detector:
        from vidprep.inventory.shots import find_shots  # Late, since it needs an extra.

        spans = [*find_shots(source, timeline, settings.detector.split()[0])]
    facts = read_packet_facts(request.path)
    finding = Finding(
        source=escape(file.name),
        parts=[_part(request, source, timeline, span) for span in spans],
        video=transcode.describe_source(source, timeline, file.size),
        keyframe_seconds=_longest_keyframe_gap(source, timeline),
        audio=facts.audio,
        detector=settings.detector,
        detail=facts.keyframe_bytes / (source.format.width * source.format.height),
        fingerprint=facts.fingerprint,
    )
    for part in finding.parts:
        part.warnings = sorted({*part.warnings, *(file.doubts or ())})
    if settings.content and earlier and earlier.thumbnails and spans == earlier_spans:
        finding.thumbnails = earlier.thumbnails
        for part, old in zip(finding.parts, earlier.parts, strict=True):
            part.flags = old.flags
    elif settings.content:
        _add_content(finding, source, timeline)
    return finding
