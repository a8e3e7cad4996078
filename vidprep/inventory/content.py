"""Detection of black, static and letterboxed videos from a few downscaled frames."""

import base64
from collections.abc import Sequence
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from vidprep.inventory.near_duplicates import STILL_SIDE, THUMBNAIL_SIDE, THUMBNAILS, hardly_moves
from vidprep.media.decode import wanted_frames
from vidprep.media.picture import convertible
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline

Greys = NDArray[np.uint8]
"""Upright greyscale frames `[N, H, W]`, from 0 for black to 255 for white."""

_SIDE = 192
# Grey levels, from 0 to 255. Scaling down has averaged grain and compression's noise away.
_BLACK_BELOW, _BAR_BELOW, _STILL_WITHIN = 20, 6, 10
_OUTLIERS_PERCENT = 0.1
_THINNEST_BAR = 0.03


def frames_to_judge(timeline: Timeline, start: Fraction, end: Fraction) -> list[int]:
    """Return the numbers of the 8 frames shown at evenly spaced times from `start` to `end`."""
    on_screen = timeline.frames_on_screen()
    moments = (start + (end - start) * (2 * n + 1) / (2 * THUMBNAILS) for n in range(THUMBNAILS))
    return [on_screen[max(0, timeline.number_at(moment))] for moment in moments]


def _grey(converter: VideoReformatter, frame: av.VideoFrame, source: Probe) -> Greys:
    small = converter.reformat(
        convertible(frame), _SIDE, _SIDE, "rgb24", interpolation="AREA", threads=1
    )
    pixels = small.to_ndarray() @ np.array([0.299, 0.587, 0.114], np.float32)
    turn = source.format.orientation
    pixels = pixels.T if turn.transpose else pixels
    return pixels[:: -1 if turn.vflip else 1, :: -1 if turn.hflip else 1].round().astype(np.uint8)


def _bar(brightest: Greys) -> int:
    """Return how many rows are black at both top and bottom of an image of per-pixel maxima."""
    # A logo or a subtitle may lie in a bar, and a dark picture may make a bar seem thicker.
    lit = (brightest >= _BAR_BELOW).mean(axis=1)
    for rows in (lit, lit[::-1]):
        thickness = int((rows > 0.2).argmax())
        has_straight_edge = rows[thickness : thickness + 2].max() > 0.6
        opposite = rows[::-1][: max(1, thickness - 3)]
        if thickness >= _THINNEST_BAR * _SIDE and has_straight_edge and opposite.max() <= 0.2:
            return thickness
    return 0


def _bars(frames: Greys) -> tuple[int, int]:
    """Return the thickness in pixels of the top and bottom black bars, and of the side bars."""
    brightest = frames.max(axis=0)
    return _bar(brightest), _bar(brightest.T)


def flags_of(frames: Greys) -> list[str]:
    if np.percentile(frames.max(axis=0), 100 - _OUTLIERS_PERCENT) < _BLACK_BELOW:
        return ["black"]
    flags = []
    if np.percentile(np.ptp(frames, axis=0), 100 - _OUTLIERS_PERCENT) <= _STILL_WITHIN:
        flags.append("static")
    if any(_bars(frames)):
        flags.append("letterboxed")
    return flags


def _shrunk(pixels: Greys, side: int) -> bytes:
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="gray")
    return frame.reformat(side, side, interpolation="AREA", threads=1).to_ndarray().tobytes()


def thumbnails_of(frames: Greys) -> str:
    """Return base64 thumbnails without black bars, plus a larger one if the video is static."""
    top, left = _bars(frames)
    inside = frames[:, top : _SIDE - top, left : _SIDE - left]
    data = b"".join(_shrunk(pixels, THUMBNAIL_SIDE) for pixels in inside)
    if hardly_moves(data):
        data += _shrunk(inside[THUMBNAILS // 2], STILL_SIDE)
    return base64.b64encode(data).decode()


def judge_content(
    source: Probe, timeline: Timeline, ranges: Sequence[tuple[Fraction, Fraction]]
) -> tuple[list[list[str]], str | None]:
    """Return content flags for each time range, and the video's thumbnails unless it is black."""
    whole = Fraction(0), timeline.duration
    picks = [frames_to_judge(timeline, *each) for each in (*ranges, whole)]
    ranges_of_frame: dict[int, list[int]] = {}
    for at, numbers in enumerate(picks):
        for number in numbers:
            ranges_of_frame.setdefault(number, []).append(at)
    flags: list[list[str]] = [[] for _ in picks]
    gathered: dict[int, list[Greys]] = {}
    converter, thumbnails = VideoReformatter(), None
    for number, frame in wanted_frames(source, timeline, sorted(ranges_of_frame)):
        grey = _grey(converter, frame, source)
        for at in ranges_of_frame[number]:
            gathered.setdefault(at, []).append(grey)
            if len(gathered[at]) == THUMBNAILS:  # Judged at once, so that memory stays small.
                frames = np.stack(gathered.pop(at))
                flags[at] = flags_of(frames)
                if at == len(ranges) and flags[at] != ["black"]:
                    thumbnails = thumbnails_of(frames)
    return flags[:-1], thumbnails
