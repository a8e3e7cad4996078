"""vidprep's own reader, which fetches frames by number with minimal decoding and no threads."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import BinaryIO, TypeAlias, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from vidprep.errors import VideoError, cause
from vidprep.media import decode
from vidprep.media.container import Input, open_bytes
from vidprep.media.graph import filtered
from vidprep.media.picture import Orientation, convertible
from vidprep.media.probe import Probe, probe
from vidprep.media.timeline import Timeline
from vidprep.readers.buffers import new_pixels
from vidprep.readers.cropping import SCALE_ONLY, Cropping, Size, View
from vidprep.readers.direct import decoders
from vidprep.readers.mp4_index import UnexpectedFile, read_index

Pixels: TypeAlias = NDArray[np.uint8]
_AS_IT_IS = Cropping()
Indices = Sequence[int] | Callable[[int], Sequence[int]]
"""Frame numbers, or a function that picks them, given the video's count of frames."""
Croppings = Cropping | Sequence[Cropping]
"""One Cropping for all frames, or one for each. They all give the same size."""


class _Converters(threading.local):
    """Each thread's RGB converter. Setting one up costs as much as several frames."""

    def __init__(self) -> None:
        self.to_rgb = VideoReformatter()


_converters = _Converters()


def _unbuffered(video: Input) -> BinaryIO:
    return open(video, "rb", buffering=0) if isinstance(video, str) else open_bytes(video)


def _read_directly(video: Input, indices: Indices, cropping: Croppings) -> Pixels | None:
    """Read frames without a demuxer. Return None unless the file is just as vidprep writes it."""
    with suppress(UnexpectedFile, OSError), _unbuffered(video) as file:
        index = read_index(file)
        numbers, size = _in_range(indices, len(index.sizes)), index.stream[1:3]
        try:
            decoder = decoders.for_stream(index.stream)
            frames = decode.in_batches(decoder.frames(file, index, sorted(set(numbers))))
            return _gather(frames, numbers, size, cropping, Orientation(), decoder.to_rgb)
        except (UnexpectedFile, av.FFmpegError):
            decoders.forget()
    return None


def read_output(video: Input, indices: Indices, cropping: Croppings = _AS_IT_IS) -> Pixels:
    """Read frames of a vidprep output as RGB. Raise VideoError for a damaged or any other file."""
    if (pixels := _read_directly(video, indices, cropping)) is not None:
        return pixels
    reason = "its frames do not decode cleanly"
    try:
        source = probe(video)
        if not source.is_output or source.clock.packets.hidden or any(source.format.orientation):
            reason = "it is not a file as vidprep wrote it"
        elif source.timeline:
            return _read_any(source, source.timeline, indices, cropping)
    except decode.TimelineMismatch:
        pass
    except (VideoError, av.FFmpegError) as error:
        reason = f"it cannot be read or decoded: {cause(error)}"
    raise VideoError("bad-output", reason)


def read_video(video: Input, indices: Indices, cropping: Croppings = _AS_IT_IS) -> Pixels:
    """Read frames of any video as RGB. A frame lost to damage is replaced by the one before it."""
    if (pixels := _read_directly(video, indices, cropping)) is not None:
        return pixels
    source = probe(video)
    try:
        if source.timeline:
            with suppress(decode.TimelineMismatch):
                return _read_any(source, source.timeline, indices, cropping)
        surveyed = source.clock.timeline_from_survey(decode.survey(source))
        return _read_any(source, surveyed, indices, cropping)
    except (decode.TimelineMismatch, av.FFmpegError) as error:
        raise VideoError("undecodable", f"its frames cannot be decoded {error}".strip()) from None


def _in_range(indices: Indices, count: int) -> list[int]:
    indices = indices(count) if callable(indices) else indices
    for index in indices:
        if not -count <= index < count:
            raise IndexError(f"the video has the frames 0 to {count - 1}, not {index}")
    return [index % count for index in indices]


def _read_any(source: Probe, timeline: Timeline, indices: Indices, cropping: Croppings) -> Pixels:
    on_screen, shown = timeline.frames_on_screen(), source.shown_size
    numbers = [on_screen[number] for number in _in_range(indices, len(timeline.ticks))]
    if not numbers and isinstance(cropping, Cropping):
        return np.empty((0, *cropping.view(shown).size[::-1], 3), np.uint8)
    frames = decode.wanted_frames(source, timeline, sorted(set(numbers)))
    if "shape-changed" in timeline.warnings:
        frames = filtered(_convertible(frames), [], source.format)
    return _gather(frames, numbers, shown, cropping, source.format.orientation)


def _convertible(frames: decode.NumberedFrames) -> decode.NumberedFrames:
    return ((number, convertible(frame)) for number, frame in frames)


def _cropped(frames: decode.NumberedFrames, whole: Size, view: View) -> decode.NumberedFrames:
    """Crop and scale frames to a view before conversion to RGB, which doubles their bytes."""
    # As fractions of each frame's size, since a video may change its size midway.
    left, width = (f"round({value}*iw/{whole[0]})" for value in (view.left, view.box[0]))
    top, height = (f"round({value}*ih/{whole[1]})" for value in (view.top, view.box[1]))
    box = {"x": left, "y": top, "w": width, "h": height, "exact": "1"}
    # PyAV's reformatter is quicker to set up, but leaves the colours slightly out of place.
    size = {"w": str(view.size[0]), "h": str(view.size[1]), "flags": "bilinear"}
    return filtered(frames, [("crop", box), ("scale", size)])


def _window(rgb: av.VideoFrame, corner: tuple[int, int], size: Size) -> Pixels:
    """Return a box of an RGB frame as an array, without a copy. `to_ndarray` is slower."""
    (plane,) = rgb.planes
    if (line := plane.line_size) < 0:  # It is stored from the bottom up.
        return cast(Pixels, rgb.to_ndarray()[corner[1] :, corner[0] :][: size[1], : size[0]])
    start = corner[1] * line + corner[0] * 3
    return np.ndarray((size[1], size[0], 3), np.uint8, plane, start, (line, 3, 1))  # type: ignore[arg-type]


def _gather(
    frames: decode.NumberedFrames,
    numbers: list[int],
    shown: Size,
    cropping: Croppings,
    turn: Orientation,
    converter: VideoReformatter | None = None,
) -> Pixels:
    """Crop, scale and convert frames into one RGB array, ordered and repeated as in `numbers`."""
    frames, converter = _convertible(frames), converter or _converters.to_rgb
    size = (cropping if isinstance(cropping, Cropping) else cropping[0]).view(shown).size
    result = new_pixels(len(numbers), size[1], size[0], 3)
    if isinstance(cropping, Cropping):
        _convert(frames, numbers, shown, cropping, turn, converter, result)
        return result
    decoded, start = dict(frames), 0  # Clips may overlap, and no frame is to be decoded twice.
    for box, run in groupby(cropping):
        clip = slice(start, start := start + len([*run]))
        wanted = ((n, decoded[n]) for n in sorted(decoded.keys() & numbers[clip]))
        _convert(wanted, numbers[clip], shown, box, turn, converter, result[clip])
    return result


def _convert(
    frames: decode.NumberedFrames,
    numbers: list[int],
    shown: Size,
    cropping: Cropping,
    turn: Orientation,
    converter: VideoReformatter,
    result: Pixels,
) -> None:
    view = cropping.view(shown)
    # The result, and the view, in the stored orientation.
    stored = result[:, :: -1 if turn.vflip else 1, :: -1 if turn.hflip else 1]
    view, whole = view.as_stored(shown, turn), shown
    if turn.transpose:
        stored, whole = stored.swapaxes(1, 2), (shown[1], shown[0])
    size, corner = view.size, (0, 0)
    if view.box == view.size:  # With nothing to scale, a slice is quickest and keeps exact colours.
        size, corner = whole, (view.left, view.top)
    elif view.box != whole or cropping.crop == SCALE_ONLY:
        frames = _cropped(frames, whole, view)
    places = sorted(range(len(numbers)), key=numbers.__getitem__)
    filled = 0
    for number, frame in frames:
        pixels = _window(converter.reformat(frame, *size, "rgb24", threads=1), corner, view.size)
        stop = bisect_left(places, number + 1, key=numbers.__getitem__)
        for place in places[filled:stop]:
            stored[place] = pixels
        if filled == stop or numbers[places[filled]] != number:
            raise decode.TimelineMismatch
        filled = stop
    if filled != len(numbers):
        raise decode.TimelineMismatch
