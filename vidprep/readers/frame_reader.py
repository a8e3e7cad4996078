"""vidprep's own reader, which fetches frames by number with minimal decoding and no threads."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, BinaryIO, TypeAlias, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from vidprep.errors import VideoError, cause
from vidprep.media import decode
from vidprep.media.container import (
    Input,
    check_size,
    is_cut_jpeg,
    is_own_stream,
    open_bytes,
    open_mp4_index,
)
from vidprep.media.graph import filtered
from vidprep.media.picture import Orientation, convertible
from vidprep.media.probe import Probe, orientation_of, probe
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
    """Per-thread RGB converter, reused because setting one up costs as much as several frames."""

    def __init__(self) -> None:
        self.to_rgb = VideoReformatter()


_converters = _Converters()


def _unbuffered(video: Input) -> BinaryIO:
    return open(video, "rb", buffering=0) if isinstance(video, str) else open_bytes(video)


def read_output(video: Input, indices: Indices, cropping: Croppings = _AS_IT_IS) -> Pixels:
    """Read frames of a vidprep output as RGB. Raise VideoError for a damaged or any other file."""
    with suppress(UnexpectedFile, OSError), _unbuffered(video) as file:
        index = read_index(file)
        numbers, size = _in_range(indices, len(index.sizes)), index.stream[1:3]
        try:
            decoder = decoders.for_stream(index.stream)
            frames = decode.in_batches(decoder.frames(file, index, sorted(set(numbers))))
            return _gather(frames, numbers, size, cropping, Orientation(), decoder.to_rgb)
        except (UnexpectedFile, av.FFmpegError):
            decoders.forget()
    return read_with_demuxer(video, indices, cropping)


def read_with_demuxer(video: Input, indices: Indices, cropping: Croppings) -> Pixels:
    """Do what `read_output` does through FFmpeg's demuxer, which is slower but takes any MP4."""
    try:
        with open_mp4_index(video) as container:
            streams = container.streams.video
            if len(streams) != 1 or not _is_our_output(stream := streams[0]):
                raise VideoError("bad-output", "it is not a file that vidprep wrote")
            for sound in container.streams.audio:
                sound.discard = Discard.all
            numbers = _in_range(indices, stream.frames)
            decoder = stream.codec_context
            size = decoder.width, decoder.height
            check_size(*size)
            decoder.thread_count, decoder.options = 1, {"err_detect": "explode"}
            frames = _by_index(container, stream, sorted(set(numbers)))
            return _gather(frames, numbers, size, cropping, Orientation())
    except decode.TimelineMismatch:
        raise VideoError("bad-output", "its frames do not decode cleanly") from None
    except (av.FFmpegError, OSError) as error:
        raise VideoError("bad-output", f"it cannot be read or decoded: {cause(error)}") from None


def read_video(video: Input, indices: Indices, cropping: Croppings = _AS_IT_IS) -> Pixels:
    """Read frames of any video as RGB. A frame lost to damage is replaced by the one before it."""
    try:
        return read_output(video, indices, cropping)
    except VideoError as error:
        if error.kind != "bad-output":
            raise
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


def _is_our_output(stream: av.VideoStream) -> bool:
    """Tell whether vidprep wrote the stream and no remux cut it, so index entry i is frame i."""
    entries = stream.index_entries
    return (
        is_own_stream(stream)
        and stream.codec_context is not None
        and 0 < stream.frames == len(entries)
        and not (entries[0].is_discard or entries[len(entries) - 1].is_discard)
    )


def _by_index(
    container: InputContainer, stream: av.VideoStream, wanted: list[int]
) -> decode.NumberedFrames:
    entries, decoder = stream.index_entries, stream.codec_context
    packets, position = container.demux(stream), 0
    for number in wanted:
        stamp = entries[number].timestamp
        keyframe = entries.search_timestamp(stamp)
        if keyframe > position:
            container.seek(entries[keyframe].timestamp, stream=stream)
            position = keyframe
        for _ in range(position, number):
            _decode_one(decoder, next(packets, None))
        frame, position = _decode_one(decoder, next(packets, None)), number + 1
        # A display matrix is the same for all frames.
        if frame.pts != stamp or (number == wanted[0] and any(orientation_of(frame))):
            raise decode.TimelineMismatch
        yield number, frame


def _decode_one(decoder: av.VideoCodecContext, packet: "av.Packet[Any] | None") -> av.VideoFrame:
    frames = decoder.decode(packet)
    is_damaged = packet and (packet.is_corrupt or is_cut_jpeg(decoder.name, packet))
    if len(frames) != 1 or frames[0].is_corrupt or is_damaged:
        raise decode.TimelineMismatch
    return frames[0]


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
    for own, run in groupby(cropping):
        clip = slice(start, start := start + len([*run]))
        wanted = ((n, decoded[n]) for n in sorted(decoded.keys() & numbers[clip]))
        _convert(wanted, numbers[clip], shown, own, turn, converter, result[clip])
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
