"""The fixed clips and crops in which a video is evaluated. They are those of mmaction2's tests."""

import re
from typing import NamedTuple

import numpy as np

from vidprep.errors import UsageError
from vidprep.readers.cropping import Cropping, Size
from vidprep.readers.frame_reader import Pixels
from vidprep.readers.samplers import Sampler


class Views(NamedTuple):
    """The number of `clips` that are spread over a video, and of `crops` of each."""

    clips: int
    crops: int

    def frame_numbers(self, sampler: Sampler, count: int) -> list[list[int]]:
        """Return the frames of each clip, in a video of `count` frames. A short one loops."""
        length, clips = int(sampler.amount), range(self.clips)
        if sampler.kind == "uniform":
            # The first clip has the middles of equal parts, and the others shift evenly in them.
            part = count / length
            shifts = [(0.5 + clip / self.clips) % 1 * part for clip in clips]
            return [[int(n * part + shift) % count for n in range(length)] for shift in shifts]
        if length == 1:
            part = count / self.clips
            return [[int(clip * part + part / 2)] for clip in clips]
        latest = max(0, count - (length - 1) * sampler.stride - 1)
        starts = [latest // 2]
        if self.clips > 1:
            starts = [round(clip * (latest / (self.clips - 1))) for clip in clips]
        return [[(start + n * sampler.stride) % count for n in range(length)] for start in starts]

    def corners(self, whole: Size, size: Size) -> list[tuple[int, int]]:
        """Return the left and the top of each crop, from the frame's left or top on."""
        left, top = (whole[0] - size[0]) // 2, (whole[1] - size[1]) // 2
        if self.crops == 1:
            return [(left, top)]
        if whole[0] - size[0] >= whole[1] - size[1]:
            return [(n * left, top) for n in range(3)]
        return [(left, n * top) for n in range(3)]

    def cut(self, frames: Pixels, clips: list[list[int]], size: Size | None) -> Pixels:
        """Return each crop of each clip, as `[views, N, H, W, 3]`. `clips` index into `frames`."""
        whole = frames.shape[2], frames.shape[1]
        width, height = size or whole
        boxes = [
            np.s_[y : y + height, x : x + width] for x, y in self.corners(whole, (width, height))
        ]
        result = np.empty((self.clips, self.crops, len(clips[0]), height, width, 3), np.uint8)
        for clip, places in zip(result, clips, strict=True):
            for at, place in enumerate(places):
                for crop, box in zip(clip, boxes, strict=True):
                    crop[at] = frames[place][box]
        return result.reshape(-1, *result.shape[2:])


def parse_views(text: object, sampler: Sampler, cropping: Cropping) -> Views:
    """Read views such as "10x3", or raise UsageError if they do not suit the other settings."""
    if not (match := re.fullmatch(r"([1-9]\d{0,2})x([13])", str(text))):
        raise UsageError(f"views must be clips times 1 or 3 crops, such as '10x3', not {text!r}")
    if sampler.kind not in ("clip", "uniform"):
        raise UsageError(f"views need the sampler clip:NxS or uniform:N, not {sampler.name!r}")
    if cropping.crop not in (None, "center"):
        raise UsageError(f"views have fixed crops, so they take no crop={cropping.crop!r}")
    if match[2] == "3" and not cropping.size:
        raise UsageError("three crops need a size")
    return Views(int(match[1]), int(match[2]))
