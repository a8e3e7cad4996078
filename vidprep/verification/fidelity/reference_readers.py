"""The readers of frames and times that `verify` trusts: decord, and a sequential PyAV decode."""

import math
import statistics
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Protocol

import av
import av.filter
import numpy as np

from vidprep import heartbeat
from vidprep.errors import VideoError
from vidprep.media.container import display_matrix, fraction, open_video, packets_of
from vidprep.readers.libraries import decord_video
from vidprep.verification.fidelity.metrics import Pixels


class ReferenceReader(Protocol):
    times: list[float]
    """Display time of each frame, in seconds from 0."""
    last_duration: float

    def frames(self, indices: Sequence[int]) -> Iterator[tuple[int, Pixels]]:
        """Yield (index, upright RGB frame) for each of `indices`."""


@dataclass(frozen=True)
class FrameFormat:
    """Size, colour and scan properties of a video's first frame, after rotation for display."""

    width: int
    height: int
    pixel_aspect: float
    matrix: str
    is_mirrored: bool
    is_interlaced: bool
    is_full_range: bool
    start_offset: float
    """Seconds from the container's start time to the first frame."""


def as_shown(
    frame: av.VideoFrame, matrix: list[int], size: tuple[int, int] | None = None
) -> Pixels:
    # The matrix sends (x, y) to (a x + c y, b x + d y).
    a, b, c, d = matrix
    width, height = size or (None, None)
    if is_transposed := abs(b) > abs(a):
        width, height = height, width
    interpolation = "BICUBIC" if size else None
    # This scaler refuses the rarer matrices, which decord shows as BT.2020 or as BT.601.
    if frame.colorspace > 7:
        frame.colorspace = 9 if frame.colorspace in (9, 10) else 6
    rgb = frame.reformat(width, height, "rgb24", interpolation=interpolation, threads=1)
    pixels = rgb.to_ndarray().astype(np.uint8, copy=False)
    if is_transposed:
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: 1 if d > 0 else -1, :: 1 if a > 0 else -1]


def _decoded(path: str, *, stamp_with_dts: bool = False) -> Iterator[av.VideoFrame]:
    with open_video(path) as (container, stream):
        for packet in chain(packets_of(container, stream), [None]):
            if packet is not None and stamp_with_dts:
                packet.pts = packet.dts
            with suppress(av.FFmpegError):
                yield from stream.codec_context.decode(packet)


def read_frame_format(path: str) -> FrameFormat:
    frame = next(_decoded(path), None)
    if frame is None:
        raise VideoError("undecodable", "no frame decodes")
    with open_video(path) as (container, stream):
        aspect = float(fraction(stream.sample_aspect_ratio) or 1)
        start, unit = container.start_time, float(fraction(stream.time_base) or 0)
    offset = 0 if start is None or frame.pts is None else frame.pts * unit - start / av.time_base
    a, b, c, d = display_matrix(frame)
    width, height = frame.width, frame.height
    if abs(b) > abs(a):
        width, height, aspect = height, width, 1 / aspect
    matrix = {1: "BT.709", 9: "BT.2020", 10: "BT.2020"}.get(int(frame.colorspace), "BT.601")
    return FrameFormat(
        width,
        height,
        aspect,
        matrix,
        a * d < b * c,
        bool(frame.interlaced_frame),
        frame.color_range == 2,
        max(0, offset),
    )


def stated_times(path: str) -> list[float] | None:
    """Return frame times in seconds from 0, by the packets' PTS, or None if those are unusable."""
    with open_video(path) as (container, stream):
        stamps = [packet.pts for packet in packets_of(container, stream) if not packet.is_discard]
        unit = float(fraction(stream.time_base) or 0)
    known = sorted({stamp for stamp in stamps if stamp is not None})
    return [(stamp - known[0]) * unit for stamp in known] if 0 < len(known) == len(stamps) else None


class DecordReader:
    """A reference reader that seeks to each frame with decord, as a loader does."""

    def __init__(self, path: str) -> None:
        self._video = decord_video(path)
        spans = self._video.get_frame_timestamp(range(len(self._video))).astype(float)
        # decord's times are 32-bit floats, too coarse late in a long video.
        times = stated_times(path)
        if times is None or len(times) != len(spans):
            times = (spans[:, 0] - spans[0, 0]).tolist()
        self.times = times
        self.last_duration = float(spans[-1, 1] - spans[-1, 0])
        if not all(before < after for before, after in pairwise(self.times)):
            # Many AVI files have no rising timestamps, and a loader then uses the mean rate.
            self.last_duration = 1 / self._video.get_avg_fps()
            self.times = [index * self.last_duration for index in range(len(spans))]

    def frames(self, indices: Sequence[int]) -> Iterator[tuple[int, Pixels]]:
        for index in indices:
            heartbeat.beat()
            pixels = self._video[index].asnumpy()
            # decord returns a very narrow frame's row padding as extra channels.
            height, width = pixels.shape[:2]
            yield index, pixels.reshape(height, -1)[:, : 3 * width].reshape(height, width, 3)


class SequentialReader:
    """A slow but reliable reader that decodes from the start with PyAV, yielding in order."""

    def __init__(self, path: str, *, deinterlace: bool = False) -> None:
        self._path, self._deinterlace = path, deinterlace
        self.size: tuple[int, int] | None = None
        """Size to scale frames to before RGB conversion, if they have the first frame's size."""
        with open_video(path) as (container, stream):
            packets = [(p.pts, p.dts) for p in packets_of(container, stream) if not p.is_discard]
            unit = float(fraction(stream.time_base) or 0)
            delay = stream.codec_context.reorder_depth
            is_broadcast = container.format.name in ("mpegts", "mpeg")
            stores_dts = not container.format.name.startswith("matroska")
            rates = [stream.guessed_rate, stream.average_rate]
            if container.format.name in ("h264", "hevc"):
                rates.insert(0, stream.codec_context.framerate)
        plausible = (float(rate) for rate in map(fraction, rates) if rate and rate < 1000)
        nominal = 1 / next(plausible, 25)
        given = [pts for pts, _ in packets if pts is not None]
        # Matroska has no stamps for pictures that an open GOP puts before time 0.
        unstamped = [at for at, (pts, _) in enumerate(packets) if pts is None]
        are_leading = unstamped == [*range(1, len(unstamped) + 1)] and len(given) > 1
        by_dts = not is_broadcast and bool(unstamped) and not are_leading
        frames = _decoded(path, stamp_with_dts=by_dts)
        seen = [(frame.pts, frame.duration, frame.key_frame) for frame in frames]
        if not seen:
            raise VideoError("undecodable", "no frame decodes")
        stamps = [None if pts is None else pts * unit for pts, *_ in seen]
        known = [stamp for stamp in stamps if stamp is not None]
        order = [dts for _, dts in packets if dts is not None]
        if len(set(known)) <= 1 or (by_dts and len(set(known)) < len(stamps)):
            stamps = [index * nominal for index in range(len(seen))]
        elif by_dts or (given == sorted(given) and len(known) == len(stamps)):
            stamps = [*sorted(known)]  # The muxer assigned them in decoding order.
            if by_dts and delay:
                arrivals = sorted(dts * unit for dts in order)
                stamps = [*_leaving_times(sorted(known), arrivals, delay)]
        durations = [(duration or 0) * unit for _, duration, _ in seen]
        if order == sorted(order) or not stores_dts:
            stamps = _sorted_between_joins(stamps, [is_key for *_, is_key in seen], 16 * nominal)
        self.times = _times(stamps, durations, nominal, unit, is_broadcast)
        self.last_duration = (seen[-1][1] or 0) * unit or nominal

    def frames(self, indices: Sequence[int]) -> Iterator[tuple[int, Pixels]]:
        wanted = set(indices)
        frames = _decoded(self._path)
        matrix = first_size = None
        for ordinal, frame in enumerate(_deinterlaced(frames) if self._deinterlace else frames):
            matrix = matrix or display_matrix(frame)
            first_size = first_size or (frame.width, frame.height)
            if ordinal in wanted:
                wanted.remove(ordinal)
                is_usual = (frame.width, frame.height) == first_size
                yield ordinal, as_shown(frame, matrix, self.size if is_usual else None)
            if not wanted:
                return


def _leaving_times(stamps: list[float], packets: list[float], delay: int) -> list[float]:
    """Return each frame's display time as the DTS of the packet `delay` packets after its own."""
    step = statistics.median_low(after - before for before, after in pairwise(packets))
    moments = packets + [packets[-1] + step * n for n in range(1, delay + 1)]
    places = [bisect_left(packets, stamp) + delay for stamp in stamps]
    places[0] = places[1] - 1  # Leading pictures that never decode come before the first frame.
    return [moments[place] for place in places]


def _sorted_between_joins(
    stamps: list[float | None], keyframes: list[bool], reach: float
) -> list[float | None]:
    """Sort frame times within each joined part of a video.

    A part starts where time steps back at a keyframe, or by more than `reach` seconds.
    """
    parts: list[list[float]] = [[]]
    latest = -math.inf
    for stamp, is_key in zip(stamps, keyframes, strict=True):
        if stamp is not None:
            if stamp < latest - (0 if is_key else reach):
                parts.append([])
                latest = stamp
            latest = max(latest, stamp)
            parts[-1].append(stamp)
    in_order = chain.from_iterable(map(sorted, parts))
    return [None if stamp is None else next(in_order) for stamp in stamps]


def _times(
    stamps: list[float | None],
    durations: list[float],
    nominal: float,
    tick: float,
    is_broadcast: bool,
) -> list[float]:
    """Return each frame's time from 0, with backward steps and a broadcast's long gaps closed."""
    steps = [b - a for a, b in pairwise(stamps) if a is not None and b is not None and b > a]
    step = statistics.median_low(steps) if steps else nominal
    step = nominal if is_broadcast and step > 10 else step
    times: list[float] = []
    last: tuple[float, float] | None = None
    for ordinal, stamp in enumerate(stamps):
        # Frames of a soft telecine often lack a stamp, and say how long they last.
        duration = durations[ordinal - 1]
        lasted = duration if stamp is None and step / 2 <= duration <= step * 2 else step
        time = times[-1] + lasted if times else 0.0
        if stamp is not None and last is not None:
            gap = stamp - last[0]
            if gap >= 0 and not (is_broadcast and gap > 10):
                time = last[1] + gap
        last = last if stamp is None else (stamp, time)
        times.append(max(time, times[-1] + tick) if times else time)
    return times


def _deinterlaced(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    graph = None
    for ordinal, frame in enumerate(chain(frames, [None])):
        if frame is not None:
            frame.pts = ordinal
        if graph is None and frame is not None:
            graph = av.filter.Graph()
            graph.threads = 1
            layout = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}"
            colour = f"colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
            source = graph.add("buffer", f"{layout}:{colour}:time_base=1/1")
            deinterlacer = graph.add("bwdif", "mode=send_frame:deint=interlaced")
            graph.link_nodes(source, deinterlacer, graph.add("buffersink")).configure()
        assert graph
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield graph.vpull()


def shown_frames(path: str) -> Iterator[Pixels]:
    """Yield every frame of a sequential decode, as upright RGB."""
    matrix: list[int] = []
    return (as_shown(frame, matrix := matrix or display_matrix(frame)) for frame in _decoded(path))
