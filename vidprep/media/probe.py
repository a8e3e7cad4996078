"""Probing of a source: its header, its first frame and its packet list."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import av
from av.container import InputContainer

from vidprep import heartbeat
from vidprep.errors import VideoError
from vidprep.media import bitstream, sniff
from vidprep.media.container import (
    Input,
    check_memory,
    check_size,
    display_matrix,
    fraction,
    is_vidprep_stream,
    open_bytes,
    open_video,
    packets_of,
)
from vidprep.media.indexed_packets import may_have_usable_index, scan_index
from vidprep.media.joins import is_joined
from vidprep.media.packets import NO_STAMP, Packets, is_increasing, scan
from vidprep.media.picture import Orientation, SourceFormat
from vidprep.media.timeline import Clock, Timeline

_FALLBACK_RATE = Fraction(25)
# Codecs in which a packet is one frame and a keyframe depends on nothing before it.
_RESTARTABLE = frozenset({
    "h264", "hevc", "av1", "vp9", "vp8", "mpeg1video", "mpeg2video", "mpeg4", "msmpeg4v2",
    "msmpeg4v3", "wmv1", "wmv2", "flv1", "h263", "mjpeg", "prores", "dnxhd", "dvvideo", "ffv1",
    "png",
})  # fmt: skip
# A decoder's reference pictures, a filter graph and an encoder, in frames of the source's size.
_FRAMES_IN_MEMORY = 12


@dataclass(frozen=True)
class Probe:
    """What is known of a source from its header, first frame and packets, before a full decode."""

    video: Input
    demuxer: str
    stream: int
    format: SourceFormat
    origin: float
    """Container timestamp of the first shown frame, in seconds."""
    start_offset: float
    """Seconds from the container's start time to the first shown frame."""
    clock: Clock
    timeline: Timeline | None
    """Timeline derived from the packets, or None if only a full decode can give it."""
    warnings: tuple[str, ...]
    can_restart: bool
    """Whether decoding may skip packets and resume at a keyframe."""
    can_skip_frames: bool
    """Whether frames that no other depends on may be skipped."""
    has_audio: bool
    is_output: bool
    """Whether vidprep wrote the stream."""

    @property
    def shown_size(self) -> tuple[int, int]:
        """Width and height of the first frame in pixels, after rotation for display."""
        width, height = self.format.width, self.format.height
        return (height, width) if self.format.orientation.transpose else (width, height)


def _orientation(frame: av.VideoFrame) -> Orientation:
    a, b, c, d = display_matrix(frame)
    if abs(b) > abs(a):
        return Orientation(transpose=True, hflip=c < 0, vflip=b < 0)
    return Orientation(hflip=a < 0, vflip=d < 0)


def _source_format(frame: av.VideoFrame, stream: av.VideoStream) -> SourceFormat:
    check_size(frame.width, frame.height)
    pixels = frame.format
    model: Literal["yuv", "rgb", "grey"] = "grey" if len(pixels.components) < 3 else "yuv"
    return SourceFormat(
        width=frame.width,
        height=frame.height,
        pixel_format=pixels.name,
        model="rgb" if pixels.is_rgb or pixels.has_palette else model,
        bits=max(component.bits for component in pixels.components),
        full_range=frame.color_range == 2 or pixels.name.startswith("yuvj"),
        matrix=int(frame.colorspace),
        primaries=int(frame.color_primaries),
        transfer=int(frame.color_trc),
        pixel_aspect=fraction(stream.sample_aspect_ratio)
        or fraction(stream.codec_context.sample_aspect_ratio)
        or Fraction(1),
        orientation=_orientation(frame),
        interlaced=bool(frame.interlaced_frame),
    )


def _opening_frame(
    stream: av.VideoStream, packets: Packets, first: av.Packet[Any]
) -> av.VideoFrame | None:
    """Decode the first packet for its format only. Return None unless its frame is shown first."""
    if list(packets.keyframes[:1]) != [0] or packets.hidden or packets.pts[0] != min(packets.pts):
        return None
    decoder = stream.codec_context
    decoder.options = {"skip_loop_filter": "all", "ec": "0"}
    if decoder.codec.canonical_name == "h264" and not first.has_sidedata("new_extradata"):
        # The headers describe the frame, and the rest is decoded later anyway.
        headers = bitstream.NalStream("h264", decoder.extradata).headers_of(memoryview(first))
        if headers:
            stamp, first = first.pts, av.Packet(headers)
            first.pts = stamp
    with suppress(av.FFmpegError, IndexError):
        return (decoder.decode(first) or decoder.decode(None))[0]
    return None


def _first_frame(container: InputContainer, stream: av.VideoStream) -> av.VideoFrame:
    decoder = stream.codec_context
    decoder.options = {"skip_loop_filter": "all"}  # Only the frame's format is used.
    for packet in packets_of(container, stream):
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            check_memory(decoder.width, decoder.height)
            continue
        if frames:
            return frames[0]
    try:
        return decoder.decode(None)[0]
    except (av.FFmpegError, IndexError):
        check_memory(decoder.width, decoder.height)
        raise VideoError("undecodable", "no frame of the video stream decodes") from None


def _declared_rate(stream: av.VideoStream, demuxer: str) -> Fraction:
    rates = [stream.guessed_rate, stream.average_rate, stream.codec_context.framerate]
    if demuxer in ("h264", "hevc"):  # No container: the demuxer's rate is only its default.
        rates.reverse()
    # A "rate" of 1000 or more is a time base that FFmpeg fell back on.
    return next((rate for rate in map(fraction, rates) if rate and 0 < rate < 1000), _FALLBACK_RATE)


def _needs_first_packet(packets: Packets, profile: str) -> bool:
    """Tell whether the decoder needs the first packet's x264 version, to emulate an old bug."""
    # Until build 151 x264 departed from the standard in lossless and 4:4:4 coding.
    return any(build < (151 if "4:4:4" in profile else 44) for build in packets.x264_builds)


def _timeline_from_packets(clock: Clock, first: av.VideoFrame) -> Timeline | None:
    """Return the packets' timeline, or None if they leave any doubt about which frames decode."""
    packets = clock.packets
    first_keyframe = [packets.pts[key] for key in packets.keyframes[:1]]
    if clock.is_joined or (packets.starts_mid_gop and first_keyframe != [first.pts]):
        return None
    timeline = clock.timeline_from_packets(first.pts)
    return None if timeline and timeline.splices else timeline


def probe(video: Input, *, threads: int = 1) -> Probe:
    """Read a video's header, packets and first frame. A worker first waits for decoding memory."""
    with ExitStack() as opened:
        container, stream = opened.enter_context(open_video(video))
        pixels = stream.codec_context.width * stream.codec_context.height
        layout = stream.codec_context.format
        # A WebM's format shows only in its first frame, and may be 10-bit 4:2:0.
        frame_bytes = pixels * (layout.padded_bits_per_pixel if layout else 24) // 8
        heartbeat.reserve(frame_bytes * (_FRAMES_IN_MEMORY + 2 * (threads - 1)))
        indexed = scan_index(video) if may_have_usable_index(stream) else None
        packets, first = indexed or scan(container, stream)
        if first is None:
            raise VideoError("undecodable", "the video stream holds no frames")
        if (frame := _opening_frame(stream, packets, first)) is None:
            opened.close()
            container, stream = opened.enter_context(open_video(video))
            frame = _first_frame(container, stream)
        source_format, demuxer = _source_format(frame, stream), container.format.name.split(",")[0]
        decoder = stream.codec_context
        codec, delay = decoder.codec.canonical_name, decoder.reorder_depth
        reorders = decoder.has_b_frames
        # Fields may come as two packets, so their numbers say nothing of a join.
        may_have_fields = source_format.interlaced and codec in ("h264", "hevc")
        is_checkable = not may_have_fields and bool(packets.reliable_pts())
        joined = is_checkable and is_joined(packets, codec, delay)
        rate, closes_gaps = _declared_rate(stream, demuxer), demuxer in ("mpegts", "mpeg")
        clock = Clock(packets, rate, closes_gaps, codec, delay, joined)
        needs_first_packet = _needs_first_packet(packets, decoder.profile or "")
        index, container_start = stream.index, container.start_time
        has_audio, is_output = bool(container.streams.audio), is_vidprep_stream(stream)
    with open_bytes(video) as file:
        truncated = packets.ended_early or sniff.is_cut_short(file)
    warnings = []
    if truncated or packets.corrupt:
        warnings.append("truncated" if truncated else "decode-errors")
    timeline = None if warnings else _timeline_from_packets(clock, frame)
    if packets.starts_mid_gop:
        warnings.append("no-leading-keyframe")
    can_restart = (
        codec in _RESTARTABLE
        and packets.keyframes_stand_alone
        and not needs_first_packet
        and not may_have_fields
        # MPEG-4 may pack a B-frame into its neighbour.
        and not (reorders and codec == "mpeg4")
        # If frames are reordered but their stamps never are, the stamps may be wrong.
        and not (
            reorders and is_increasing(packets.pts) and len(packets.keyframes) < len(packets.pts)
        )
    )
    can_skip_frames = can_restart and (
        codec in ("h264", "av1", "mpeg1video", "mpeg2video")
        or (codec == "hevc" and bitstream.hevc_has_one_layer(packets.headers))
    )
    first_stamp = packets.dts[0] if frame.pts is None else frame.pts
    origin = 0.0 if first_stamp == NO_STAMP else float(first_stamp * packets.time_base)
    start_offset = 0.0 if container_start is None else origin - container_start / av.time_base
    return Probe(
        video,
        demuxer,
        index,
        source_format,
        origin,
        max(0.0, round(start_offset, 6)),
        clock,
        timeline,
        tuple(warnings),
        can_restart,
        can_skip_frames,
        has_audio,
        is_output,
    )
