"""Crop geometry for loaders: which box of a frame is kept, and the size it is scaled to."""

import math
import random
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self, TypeAlias

from msgspec import Meta

from vidprep.errors import UsageError
from vidprep.media.picture import Orientation
from vidprep.settings import checked, unknown_name_error

Size: TypeAlias = tuple[int, int]
"""Width and height, in pixels."""

CROPS = ("center", "random", "random-resized")
_LARGEST_SIDE = 8192
_Share = Annotated[float, Meta(gt=0, le=1)]
SCALE_ONLY = "scale only"
"""The `crop` that scales a whole frame until it covers `size`, and cuts nothing off."""
# These bounds on a box's share of the area, and on its aspect, are those of torchvision.
_AREAS, _WIDEST, _TRIES = (0.08, 1.0), 4 / 3, 10


class View(NamedTuple):
    """A crop box in a frame, and the size that it is scaled to, in pixels."""

    left: int
    top: int
    box: Size
    size: Size

    def as_stored(self, shown: Size, turn: Orientation) -> "View":
        """Map this view from the upright frame of size `shown` to the frame as it is stored."""
        left = shown[0] - self.left - self.box[0] if turn.hflip else self.left
        top = shown[1] - self.top - self.box[1] if turn.vflip else self.top
        if turn.transpose:
            return View(top, left, (self.box[1], self.box[0]), (self.size[1], self.size[0]))
        return View(left, top, self.box, self.size)


def _random_box(whole: Size, areas: tuple[float, float], chance: random.Random) -> Size:
    for _ in range(_TRIES):
        area = whole[0] * whole[1] * chance.uniform(*areas)
        aspect = _WIDEST ** chance.uniform(-1, 1)
        width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < width <= whole[0] and 0 < height <= whole[1]:
            return width, height
    return _largest_box(whole, min(max(whole[0] / whole[1], 1 / _WIDEST), _WIDEST))


def _largest_box(whole: Size, aspect: float) -> Size:
    width, height = whole
    return max(1, min(width, round(height * aspect))), max(1, min(height, round(width / aspect)))


@dataclass(frozen=True)
class Cropping:
    """Crop mode and output size for a loader. Without a `crop`, the whole frame is scaled."""

    size: Size | None = None
    crop: str | None = None
    seed: str | None = None
    """Seed of the random crop box, or None for a new box each time."""
    resize: int | None = None
    """The short side that frames are taken to have when the box is cut, or None to fill `size`."""

    areas: tuple[float, float] = _AREAS
    """The least and the most of the frame's area that a "random-resized" box has."""

    @classmethod
    def checked(
        cls, size: object, crop: str | None, resize: object = None, scale: object = None
    ) -> Self:
        """Return a Cropping, centred by default. `size` is a square's side or (height, width)."""
        words = "two rising shares, such as (0.3, 1.0)"
        areas = checked("crop_scale", scale, tuple[_Share, _Share] | None, words) or _AREAS
        if areas[0] > areas[1] or (scale is not None and crop != "random-resized"):
            raise UsageError(f"crop_scale must be {words}, and needs crop='random-resized'")
        if size is None and crop is None and resize is None:
            return cls()
        if crop is not None and crop not in CROPS:
            raise unknown_name_error("crop", str(crop), CROPS)
        if size is None:
            raise UsageError(f"the crop {crop!r} needs a size" if crop else "resize needs a size")
        sides = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
        side = Annotated[int, Meta(ge=1, le=_LARGEST_SIDE)]
        height, width = (
            checked("size", each, side, f"1 to {_LARGEST_SIDE} pixels, or (height, width)")
            for each in sides
        )
        short_side = checked(
            "resize", resize, side | None, f"a short side, 1 to {_LARGEST_SIDE} pixels"
        )
        if short_side and (short_side < min(width, height) or crop == "random-resized"):
            raise UsageError("resize must be at least size, and random-resized takes none")
        return cls((width, height), crop or CROPS[0], resize=short_side, areas=areas)

    def with_seed(self, seed: str | None) -> "Cropping":
        return Cropping(self.size, self.crop, seed, self.resize, self.areas)

    def uncropped(self) -> "Cropping":
        """Return the Cropping that scales whole frames, for boxes of `size` to be cut later."""
        return Cropping(self.size, self.crop and SCALE_ONLY, resize=self.resize)

    def view(self, whole: Size) -> View:
        if not (self.size and self.crop):
            return View(0, 0, whole, self.size or whole)
        scale = max(
            self.size[0] / whole[0], self.size[1] / whole[1], (self.resize or 0) / min(whole)
        )
        if self.crop == SCALE_ONLY:
            return View(0, 0, whole, (int(whole[0] * scale + 0.5), int(whole[1] * scale + 0.5)))
        box = _largest_box(whole, self.size[0] / self.size[1])
        if self.resize:
            box = max(1, round(self.size[0] / scale)), max(1, round(self.size[1] / scale))
        if self.crop == "center":
            left, top = round((whole[0] - box[0]) / 2), round((whole[1] - box[1]) / 2)
            return View(left, top, box, self.size)
        chance = random.Random(self.seed)
        box = _random_box(whole, self.areas, chance) if self.crop == "random-resized" else box
        left, top = (chance.randint(0, side - part) for side, part in zip(whole, box, strict=True))
        return View(left, top, box, self.size)
