"""This module decodes a few small frames, and tells black, static and letterboxed videos."""

import base64
from collections.abc import Sequence
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from vidprep.inventory.near_duplicates import THUMBNAIL_SIDE, THUMBNAILS
from vidprep.media.decode import wanted_frames
from vidprep.media.probe import Probe
from vidprep.media.timeline import Timeline

Greys = NDArray[np.uint8]
"""Greys are upright frames `[N, H, W]`, from 0 for black to 255 for white."""

_SIDE = 192
# These are levels of 255. Scaling down has averaged grain and compression's noise away.
_BLACK_BELOW, _BAR_BELOW, _STILL_WITHIN = 20, 12, 10
_OUTLIERS_PERCENT = 0.1
_THINNEST_BAR = 0.03


def frames_to_judge(timeline: Timeline, start: Fraction, end: Fraction) -> list[int]:
    """Return frames at even shares of a stretch, so that any encoding gives the same moments."""
    on_screen = timeline.frames_on_screen()
    moments = (start + (end - start) * (2 * n + 1) / (2 * THUMBNAILS) for n in range(THUMBNAILS))
    return [on_screen[max(0, timeline.number_at(moment))] for moment in moments]


def _grey(converter: VideoReformatter, frame: av.VideoFrame, source: Probe) -> Greys:
    small = converter.reformat(frame, _SIDE, _SIDE, "rgb24", interpolation="AREA", threads=1)
    pixels = small.to_ndarray() @ np.array([0.299, 0.587, 0.114], np.float32)
    turn = source.format.orientation
    pixels = pixels.T if turn.transpose else pixels
    return pixels[:: -1 if turn.vflip else 1, :: -1 if turn.hflip else 1].round().astype(np.uint8)


def _bar(brightest: NDArray[np.floating]) -> int:
    """Return the thickness of two dark bars at the ends of these lines, or 0 if there are none."""
    is_lit = brightest >= _BAR_BELOW
    thinner, thicker = sorted((int(is_lit.argmax()), int(is_lit[::-1].argmax())))
    is_centred = thicker - thinner <= 0.04 * _SIDE
    return thinner if is_centred and thinner >= _THINNEST_BAR * _SIDE else 0


def _bars(frames: Greys) -> tuple[int, int]:
    """Return the thickness of the bars above and below, and of those at the sides."""
    brightest = frames.max(axis=0)
    # A logo or a subtitle may lie in a bar.
    rows, columns = (np.percentile(brightest, 80, axis=axis) for axis in (1, 0))
    return _bar(rows), _bar(columns)


def flags_of(frames: Greys) -> list[str]:
    if np.percentile(frames.max(axis=0), 100 - _OUTLIERS_PERCENT) < _BLACK_BELOW:
        return ["black"]
    is_static = np.percentile(np.ptp(frames, axis=0), 100 - _OUTLIERS_PERCENT) <= _STILL_WITHIN
    return ["static"] * bool(is_static) + ["letterboxed"] * any(_bars(frames))


def thumbnails_of(frames: Greys) -> str:
    """Return the frames without their bars, as tiny as the search for near-duplicates needs."""
    top, left = _bars(frames)
    inside = frames[:, top : _SIDE - top, left : _SIDE - left]
    side = THUMBNAIL_SIDE
    tiny = (
        av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="gray")
        .reformat(side, side, interpolation="AREA", threads=1)
        .to_ndarray()
        for pixels in inside
    )
    return base64.b64encode(b"".join(pixels.tobytes() for pixels in tiny)).decode()


def judge_content(
    source: Probe, timeline: Timeline, stretches: Sequence[tuple[Fraction, Fraction]]
) -> tuple[list[list[str]], str | None]:
    """Return each stretch's flags, and the whole video's thumbnails unless it is black."""
    whole = Fraction(0), timeline.duration
    picks = [frames_to_judge(timeline, *each) for each in (*stretches, whole)]
    users: dict[int, list[int]] = {}
    for at, numbers in enumerate(picks):
        for number in numbers:
            users.setdefault(number, []).append(at)
    flags: list[list[str]] = [[] for _ in picks]
    gathered: dict[int, list[Greys]] = {}
    converter, thumbnails = VideoReformatter(), None
    for number, frame in wanted_frames(source, timeline, sorted(users)):
        grey = _grey(converter, frame, source)
        for at in users[number]:
            gathered.setdefault(at, []).append(grey)
            if len(gathered[at]) == THUMBNAILS:  # Judged at once, so that memory stays small.
                frames = np.stack(gathered.pop(at))
                flags[at] = flags_of(frames)
                if at == len(stretches) and flags[at] != ["black"]:
                    thumbnails = thumbnails_of(frames)
    return flags[:-1], thumbnails
