"""Adapters that use each video reader as a training loader would. Call them in a child process."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

import numpy as np
from av.video.reformatter import VideoReformatter

from vidprep.media.container import open_video, packets_of
from vidprep.readers.cropping import Cropping, Size
from vidprep.readers.frame_reader import Pixels, read_video
from vidprep.readers.libraries import decord_video, plain_path

Read = Callable[[Sequence[int]], Pixels]
"""Function from frame numbers, in any order, to uint8 RGB frames `[N, H, W, 3]`."""
Reader = Callable[[str, Size | None, int], AbstractContextManager[Read]]
"""Function that opens a video, given its path, a size to scale to and threads (0 is automatic)."""


@contextmanager
def _decord(path: str, size: Size | None, threads: int) -> Iterator[Read]:
    video = decord_video(path, size, threads)
    yield lambda indices: video.get_batch(list(indices)).asnumpy()
    video = None  # It has no close method; its threads end when it is freed.


@contextmanager
def _pyav(path: str, size: Size | None, threads: int) -> Iterator[Read]:
    with open_video(path) as (container, stream):
        listed = [(p.pts, p.is_keyframe, p.is_discard) for p in packets_of(container, stream)]
    stamps = sorted({pts for pts, _, is_cut in listed if pts is not None and not is_cut})
    keyframes = sorted(pts for pts, is_key, _ in listed if is_key and pts is not None)
    can_seek = len(stamps) == sum(not is_cut for *_, is_cut in listed)
    converter, opened = VideoReformatter(), ExitStack()

    def read(indices: Sequence[int]) -> Pixels:
        found = {}
        opened.close()
        container, stream = opened.enter_context(open_video(path, threads=threads))
        frames, number, reached = container.decode(stream), -1, stamps[0] if stamps else 0
        for index in sorted(set(indices)):
            key = bisect_right(keyframes, stamps[index]) - 1 if can_seek else -1
            if key >= 0 and keyframes[key] > reached:
                container.seek(keyframes[key], stream=stream)
                frames = container.decode(stream)
            while number < index:
                frame = next(frames)
                reached = frame.pts or 0
                number = bisect_right(stamps, reached) - 1 if can_seek else number + 1
            turns = round(frame.rotation / 90)
            width, height = size or (None, None)
            if turns % 2:
                width, height = height, width
            rgb = converter.reformat(frame, width, height, "rgb24", threads=threads)
            found[index] = np.rot90(rgb.to_ndarray(), turns)
        return np.stack([found[index] for index in indices]).astype(np.uint8, copy=False)

    with opened:
        yield read


@contextmanager
def _opencv(path: str, size: Size | None, threads: int) -> Iterator[Read]:
    import cv2

    cv2.setNumThreads(threads or -1)
    with plain_path(path) as name:
        capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads])

    def read(indices: Sequence[int]) -> Pixels:
        found = {}
        for index in sorted(set(indices)):
            ahead = index - int(capture.get(cv2.CAP_PROP_POS_FRAMES))
            if not 0 <= ahead <= 16:  # A seek backs up 16 frames, so reading on is cheaper.
                capture.set(cv2.CAP_PROP_POS_FRAMES, index)
                ahead = 0
            for _ in range(ahead):
                capture.grab()
            is_read, frame = capture.read()
            if not is_read:
                raise IndexError(f"OpenCV gives no frame {index}")
            if size and size != frame.shape[1::-1]:
                frame = cv2.resize(frame, size)
            found[index] = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        return np.stack([found[index] for index in indices])

    try:
        yield read
    finally:
        capture.release()


@contextmanager
def _torchcodec(
    path: str, size: Size | None, threads: int, seek_mode: str = "exact"
) -> Iterator[Read]:
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    with plain_path(path) as name:
        transforms = [Resize(size[::-1])] if size else None
        decoder = VideoDecoder(
            name,
            dimension_order="NHWC",
            num_ffmpeg_threads=threads,
            transforms=transforms,
            seek_mode=seek_mode,
        )
    yield lambda indices: decoder.get_frames_at(list(indices)).data.numpy()
    decoder = None  # It has no close method either.


@contextmanager
def _vidprep(path: str, size: Size | None, threads: int) -> Iterator[Read]:
    yield lambda indices: read_video(path, indices, Cropping(size))


approximate_torchcodec: Reader = partial(_torchcodec, seek_mode="approximate")
BACKENDS: dict[str, Reader] = {
    "decord": _decord,
    "pyav": _pyav,
    "opencv": _opencv,
    "torchcodec": _torchcodec,
    "vidprep": _vidprep,
}
