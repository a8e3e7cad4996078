"""`read_frames`, which reads frames of any video from a path, a URL or bytes."""

import operator
import os
import random
from collections.abc import Iterable
from functools import partial
from typing import SupportsIndex

from vidprep.errors import ReadError, VideoError
from vidprep.media.container import Input
from vidprep.media.decode import true_timeline
from vidprep.media.probe import probe
from vidprep.readers.cropping import Cropping
from vidprep.readers.frame_reader import Pixels, read_video
from vidprep.readers.samplers import parse_sampler
from vidprep.sources.archives import SourceFinder
from vidprep.sources.file_types import enclosing_archives
from vidprep.sources.source import SourceRoot
from vidprep.storage.locations import is_url, open_store
from vidprep.storage.ranges import ranged_file
from vidprep.storage.store import WHOLE_FILE
from vidprep.storage.web import download, is_web
from vidprep.text import name_of_path
from vidprep.urls import shown_url


def read_frames(
    path: str | os.PathLike[str] | bytes,
    indices: Iterable[SupportsIndex] | str,
    *,
    size: int | tuple[int, int] | None = None,
    crop: str | None = None,
    crop_scale: tuple[float, float] | None = None,
    seed: int | None = None,
) -> Pixels:
    """Read the frames with these numbers, as a uint8 RGB array of the shape `[N, H, W, 3]`.

    Args:
        path: The video's path, its URL, or its bytes.
        indices: Frame numbers from 0, in any order and with any repeats. A negative number counts
            from the end. Or a sampler such as "clip:16x4", which counts this file's frames.
        size: The side of a square, or a height and a width, as for `Clips`.
        crop: "center" (the default), "random" or "random-resized", as for `Clips`.
        crop_scale: The range of the area for "random-resized".
        seed: It fixes a random box and random frames, which otherwise come from Python's `random`.

    Raises:
        IndexError: The video lacks one of the frames.
        VideoError: The video cannot be read.
    """
    draw = str(random.getrandbits(64) if seed is None else seed)
    cropping = Cropping.checked(size, crop, None, crop_scale).with_seed(draw)
    wanted = parse_sampler(indices) if isinstance(indices, str) else [*map(operator.index, indices)]
    video: Input
    if isinstance(path, bytes | bytearray | memoryview):
        video, name = bytes(path), ""
    elif is_web(name := os.fspath(path)):
        video = download(name)
    elif member := _from_archive(name):
        video = member
    elif is_url(name):
        video = _from_url(name)
    else:
        video = name
    try:
        if isinstance(wanted, list):
            return read_video(video, wanted, cropping)
        fps = float(true_timeline(probe(video)).fps) if wanted.kind == "fps" else 0
        return read_video(
            video, lambda n: wanted.pick(range(n), fps, f"{draw} frames").after, cropping
        )
    except VideoError as error:
        if not name:
            raise
        raise type(error)(error.kind, f"{shown_url(name)}: {error}") from None


def _from_archive(path: str) -> bytes | None:
    """Return the bytes of a member such as `out/x.tar/a.mp4`, or None if no archive holds it."""
    for archive in () if os.path.exists(path) else enclosing_archives(path):
        folder, name = open_store(archive).parent_and_name()
        with SourceFinder(SourceRoot(folder, folder)) as finder:
            if found := finder.find(name + name_of_path(path.removeprefix(archive))):
                return finder.read(found)
    return None


def _from_url(url: str) -> Input:
    """Return a function that opens a remote file. Its start is fetched now, the rest on demand."""
    place = open_store(url)
    folder, name = place.parent_and_name()
    try:
        with folder.open(name, WHOLE_FILE) as file:
            start, size = file.read(WHOLE_FILE), file.seek(0, os.SEEK_END)
    except OSError as error:
        raise ReadError.of(error, f"cannot read {place}") from None
    return partial(ranged_file, partial(folder.read_range, name), size, start)
