"""Videos whose frames carry their own number, made with the ffmpeg command."""

import functools
import os
import shlex
import struct
import subprocess
import tempfile
from bisect import bisect_right
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

# So that the engine can be tested with a binary that lacks some of the encoders used here.
FFMPEG = os.environ.get("MEDIA_FFMPEG", "ffmpeg")
BITS = 12
H264 = "-c:v libx264 -preset veryfast -crf 16 -pix_fmt yuv420p"


@functools.cache
def _scenery(width, height, scene):
    chance = np.random.default_rng(scene)
    coarse = chance.integers(0, 256, (7, 24, 3), np.uint8)
    frame = av.VideoFrame.from_ndarray(coarse, format="rgb24")
    return frame.reformat(2 * width, height, interpolation="BICUBIC").to_ndarray()


def picture(number, size=(192, 128), scene=0):
    """A moving, colourful scene under a band that spells the number in binary."""
    width, height = size
    left = number * width // 96 % width
    pixels = _scenery(width, height, scene)[:, left : left + width].copy()
    bits = number >> (np.arange(width) * BITS // width) & 1
    pixels[: max(1, height // 6)] = (40 + bits * 176)[:, None]
    return pixels


def number_of(pixels):
    height, width = pixels.shape[:2]
    row = pixels[height // 12].mean(axis=1)
    return sum(int(row[(2 * bit + 1) * width // (2 * BITS)] > 128) << bit for bit in range(BITS))


def ffmpeg(*arguments, data=None):
    """Strings are split as a shell would; paths stay whole."""
    words = [
        w for a in arguments for w in (shlex.split(a) if isinstance(a, str) else [f"file:{a}"])
    ]
    done = subprocess.run(
        [FFMPEG, "-v", "error", "-y", *words], input=data or b"", capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@functools.lru_cache(maxsize=512)
def _encode(suffix, options, frames, fps, size, first, scene):
    data = b"".join(picture(n, size, scene).tobytes() for n in range(first, first + frames))
    source = f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {fps} -i -"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"video{suffix}")
        ffmpeg(source, options, "-threads 1", path, data=data)
        return path.read_bytes()


def make(path, options=H264, *, frames=30, fps=30, size=(192, 128), first=0, scene=0):
    """Write a video to `path`. Each distinct video is encoded only once in a process."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_encode(path.suffix, options, frames, fps, size, first, scene))
    return path


def decoded(video):
    with av.open(video if hasattr(video, "read") else f"file:{video}") as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def numbers(video):
    return [number_of(pixels) for pixels in decoded(video)]


def due(times, end, fps, start=0):
    """The time rule, written out afresh: the frame on screen at each moment before the end."""
    slack, frames = Fraction(1, 2000), []
    while (moment := start + len(frames) / Fraction(fps)) + slack < end or not frames:
        frames.append(bisect_right(times, moment + slack) - 1)
    return frames


def due_at_rate(frames, rate, fps=3):
    return due([n / Fraction(rate) for n in range(frames)], frames / Fraction(rate), fps)


def set_display_matrix(path, a, b, c, d):
    data = bytearray(path.read_bytes())
    matrix = (a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, *matrix)
    path.write_bytes(data)


def packet_places(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def difference(one, other):
    return float(np.abs(one.astype(float) - other).mean())


SLOWLY = ("--fps", 1000, "--preset", "veryslow")
"""Flags with which an `endless` video takes hours to compress, so that no test sees it finish."""


def endless(path, size="640:480"):
    return make(path, f"-vf scale={size} {H264} -preset ultrafast", frames=30, fps="1/10")


def brief(path):
    """Write a video that is compressed in a moment, even with SLOWLY."""
    return make(path, frames=2, size=(48, 32))


def shorten(path):
    """Replace an endless video by a brief one, without disturbing whoever has it open."""
    os.replace(brief(path.with_name(f".{path.name}")), path)
