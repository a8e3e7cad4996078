"""This is vidprep's own reader. It finds frames by number, with little decoding and no threads."""

import operator
import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import SupportsIndex, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from vidprep.errors import VideoError
from vidprep.media import decode
from vidprep.media.container import Input, open_video
from vidprep.media.description import SIGNATURE
from vidprep.media.graph import filtered
from vidprep.media.picture import Orientation
from vidprep.media.probe import Probe, orientation_of, probe
from vidprep.media.timeline import Timeline

Pixels: TypeAlias = NDArray[np.uint8]
Size: TypeAlias = tuple[int, int]
"""A Size is a width and a height."""


def read_frames(path: str | os.PathLike[str] | bytes, indices: Iterable[SupportsIndex]) -> Pixels:
    """Read the frames with these numbers, as a uint8 RGB array of the shape `[N, H, W, 3]`.

    Args:
        path: The video's path, or its bytes.
        indices: Frame numbers from 0, in any order and with any repeats. A negative number counts
            from the end.

    Raises:
        IndexError: The video lacks one of the frames.
        VideoError: The video cannot be read.
    """
    is_data = isinstance(path, bytes | bytearray | memoryview)
    video = bytes(path) if is_data else os.fspath(path)  # type: ignore[arg-type]
    return read_resized(video, [operator.index(index) for index in indices], None)


def read_resized(video: Input, indices: list[int], size: Size | None) -> Pixels:
    with (
        open_video(video) as (container, stream),
        suppress(decode.TimelineMismatch, av.FFmpegError),
    ):
        if _is_our_output(stream):
            numbers = _in_range(indices, stream.frames)
            frames = _by_index(container, stream, sorted(set(numbers)))
            return _gather(
                frames,
                numbers,
                size or (stream.codec_context.width, stream.codec_context.height),
                Orientation(),
            )
    source = probe(video)
    try:
        if source.timeline:
            with suppress(decode.TimelineMismatch):
                return _read_any(source, source.timeline, indices, size)
        return _read_any(
            source, source.clock.timeline_from_survey(decode.survey(source)), indices, size
        )
    except (decode.TimelineMismatch, av.FFmpegError) as error:
        raise VideoError("undecodable", f"its frames cannot be decoded {error}".strip()) from None


def _in_range(indices: list[int], count: int) -> list[int]:
    for index in indices:
        if not -count <= index < count:
            raise IndexError(f"the video has the frames 0 to {count - 1}, not {index}")
    return [index % count for index in indices]


def _is_our_output(stream: av.VideoStream) -> bool:
    """Tell whether entry i of the index is frame i, as in our outputs unless a remux cut them."""
    entries = stream.index_entries
    return (
        stream.metadata.get("handler_name") == SIGNATURE
        and not stream.codec_context.has_b_frames
        and 0 < stream.frames == len(entries)
        and not (entries[0].is_discard or entries[len(entries) - 1].is_discard)
    )


def _by_index(
    container: InputContainer, stream: av.VideoStream, wanted: list[int]
) -> Iterator[tuple[int, av.VideoFrame]]:
    entries, decoder = stream.index_entries, stream.codec_context
    packets, position = container.demux(stream), 0
    for number in wanted:
        stamp = entries[number].timestamp
        keyframe = entries.search_timestamp(stamp)
        if keyframe > position:
            container.seek(entries[keyframe].timestamp, stream=stream)
            position = keyframe
        for _ in range(position, number):
            decoder.decode(next(packets, None))
        frames, position = decoder.decode(next(packets, None)), number + 1
        if len(frames) != 1 or frames[0].pts != stamp or any(orientation_of(frames[0])):
            raise decode.TimelineMismatch
        yield number, frames[0]


def _read_any(source: Probe, timeline: Timeline, indices: list[int], size: Size | None) -> Pixels:
    on_screen, source_format = timeline.frames_on_screen(), source.format
    numbers = [on_screen[number] for number in _in_range(indices, len(timeline.ticks))]
    shown = (
        (source_format.height, source_format.width)
        if source_format.orientation.transpose
        else (source_format.width, source_format.height)
    )
    if not numbers:
        return _gather((), numbers, size or shown, source_format.orientation)
    frames = decode.wanted_frames(source, timeline, sorted(set(numbers)))
    if "shape-changed" in timeline.warnings:
        frames = filtered(frames, [], source_format)
    return _gather(frames, numbers, size or shown, source_format.orientation)


def _gather(
    frames: Iterable[tuple[int, av.VideoFrame]], numbers: list[int], size: Size, turn: Orientation
) -> Pixels:
    result = np.empty((len(numbers), size[1], size[0], 3), np.uint8)
    # A view of the result in the stored orientation.
    stored = result[:, :: -1 if turn.vflip else 1, :: -1 if turn.hflip else 1]
    stored = stored.swapaxes(1, 2) if turn.transpose else stored
    height, width = stored.shape[1:3]
    places = sorted(range(len(numbers)), key=numbers.__getitem__)
    converter, filled = VideoReformatter(), 0
    for number, frame in frames:
        pixels = converter.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()
        stop = bisect_left(places, number + 1, key=numbers.__getitem__)
        for place in places[filled:stop]:
            stored[place] = pixels
        if filled == stop or numbers[places[filled]] != number:
            raise decode.TimelineMismatch
        filled = stop
    if filled != len(numbers):
        raise decode.TimelineMismatch
    return result
