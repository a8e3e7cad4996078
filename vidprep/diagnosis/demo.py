"""Synthetic clips, so that vidprep can be tried without a dataset."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction

import av
import numpy as np

from vidprep.errors import UsageError
from vidprep.media.container import file_url
from vidprep.storage.local import LocalStore
from vidprep.storage.locations import is_url
from vidprep.urls import shown_url

# Width, height, frames a second and seconds.
_CLIPS = {
    "landscape.mp4": (1280, 720, 30, 4),
    "portrait.mp4": (540, 960, 30, 4),
    "more/film.mkv": (854, 480, 24, 6),
    "more/small.mov": (640, 360, 25, 8),
}


def _scenery(width: int, height: int, seed: int) -> av.VideoFrame:
    """Return coloured noise at several scales, which compresses much as a landscape does."""
    chance = np.random.default_rng(seed)
    canvas = np.full((height, width, 3), 128, np.float32)
    for grain, strength, channels in ((160, 0.6, 3), (40, 0.35, 1), (8, 0.15, 1)):
        shape = height // grain + 2, width // grain + 2, channels
        noise = chance.integers(0, 256, shape, np.uint8)
        coarse = av.VideoFrame.from_ndarray(noise.repeat(3 // channels, axis=2), format="rgb24")
        smooth = coarse.reformat(width, height, interpolation="BICUBIC", threads=1).to_ndarray()
        canvas += (smooth.astype(np.float32) - 128) * strength
    pixels = canvas.clip(0, 255).astype(np.uint8)
    return av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(format="yuv444p", threads=1)


def make_clip(path: str, width: int, height: int, fps: int, seconds: int) -> None:
    """Write an H.264 clip that pans over coloured noise, with grain like a camera's."""
    count, speed = fps * seconds, 3
    scenery = _scenery(width + count * speed, height + count, seed=width).to_ndarray()
    sensor = np.random.default_rng(0)
    with av.open(file_url(path), "w") as container:
        stream = container.add_stream("libx264", fps, options={"preset": "superfast", "crf": "20"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.thread_count = width, height, 1
        for number in range(count):
            left, top = number * speed, number
            view = scenery[:, top : top + height, left : left + width]
            grain = sensor.integers(0, 7, (height, width), np.uint8)
            planes = (view[0] + grain).ravel(), view[1:, ::2, ::2].ravel()
            pixels = np.concatenate(planes, dtype=np.uint8).reshape(-1, width)
            frame = av.VideoFrame.from_ndarray(pixels, format="yuv420p")
            frame.pts, frame.time_base = number, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


@contextmanager
def demo_clips(folder: str | None) -> Iterator[str]:
    """Generate the demo clips in `clips/` under `folder` or a temporary one, and yield its path."""
    with ExitStack() as stack:
        if folder is None:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="vidprep-demo-"))
        if is_url(folder):
            raise UsageError(f"{shown_url(folder)} is a URL; name a local folder")
        clips = LocalStore(os.path.abspath(os.path.join(folder, "clips")))
        if os.path.lexists(clips.root):
            raise UsageError(f"{clips} already exists; name a new folder")
        with clips.storage_errors():
            for name, shape in _CLIPS.items():
                os.makedirs(os.path.dirname(clips.local_path(name)), exist_ok=True)
                make_clip(clips.local_path(name), *shape)
        yield clips.root
