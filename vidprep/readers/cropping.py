"""These pure functions choose the part of a picture that a loader keeps, and its size."""

import math
import random
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self, TypeAlias

from msgspec import Meta

from vidprep.checks import checked, unknown_name_error
from vidprep.errors import UsageError
from vidprep.media.picture import Orientation
from vidprep.recipe import MAX_SIDE

Size: TypeAlias = tuple[int, int]
"""A Size is a width and a height."""

CROPS = ("center", "random", "random-resized")
# These bounds on a box's share of the area, and on its aspect, are those of torchvision.
_AREAS, _WIDEST, _TRIES = (0.08, 1.0), 4 / 3, 10


class View(NamedTuple):
    """A View is a box in a picture, and the size that it is scaled to."""

    left: int
    top: int
    box: Size
    size: Size

    def as_stored(self, shown: Size, turn: Orientation) -> "View":
        """Return the same view of a picture that has not yet been turned upright."""
        left = shown[0] - self.left - self.box[0] if turn.hflip else self.left
        top = shown[1] - self.top - self.box[1] if turn.vflip else self.top
        if turn.transpose:
            return View(top, left, (self.box[1], self.box[0]), (self.size[1], self.size[0]))
        return View(left, top, self.box, self.size)


def _random_box(whole: Size, chance: random.Random) -> Size:
    for _ in range(_TRIES):
        area = whole[0] * whole[1] * chance.uniform(*_AREAS)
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
    """A Cropping gives any picture one size. Without a `crop`, it scales the whole picture."""

    size: Size | None = None
    crop: str | None = None
    seed: str | None = None
    """The same seed gives the same box. With None, each is new."""

    @classmethod
    def checked(cls, size: object, crop: str | None) -> Self:
        """Check a caller's settings. A size is one side of a square, or a height and a width."""
        if size is None and crop is None:
            return cls()
        if crop is not None and crop not in CROPS:
            raise unknown_name_error("crop", str(crop), CROPS)
        if size is None:
            raise UsageError(f"the crop {crop!r} needs a size")
        sides = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
        side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
        height, width = (
            checked("size", each, side, "pixels, or (height, width)") for each in sides
        )
        return cls((width, height), crop or CROPS[0])

    def with_seed(self, seed: str | None) -> "Cropping":
        return Cropping(self.size, self.crop, seed)

    def view(self, whole: Size) -> View:
        if not (self.size and self.crop):
            return View(0, 0, whole, self.size or whole)
        box = _largest_box(whole, self.size[0] / self.size[1])
        if self.crop == "center":
            return View(
                round((whole[0] - box[0]) / 2), round((whole[1] - box[1]) / 2), box, self.size
            )
        chance = random.Random(self.seed)
        box = _random_box(whole, chance) if self.crop == "random-resized" else box
        left, top = (chance.randint(0, side - part) for side, part in zip(whole, box, strict=True))
        return View(left, top, box, self.size)
