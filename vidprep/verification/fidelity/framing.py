"""The crop, padding and aspect ratio that `verify` expects an output to have."""

import math

import numpy as np

from vidprep.recipe import Recipe
from vidprep.verification.fidelity.metrics import Pixels, resize
from vidprep.verification.fidelity.reference_readers import FrameFormat

# How far another tool's rounding may plausibly change a picture's proportions.
_ROUNDING_AT_MOST = 1.13
_KEPT_SHORT_SIDE = 720


def crop_aspect(recipe: Recipe | None, frame_format: FrameFormat) -> float | None:
    """Return the aspect ratio, in stored pixels, of the recipe's centre crop, or None if none."""
    if not recipe or not recipe.crop:
        return None
    return 1 / frame_format.pixel_aspect if recipe.square_pixels else 1.0


def centre(
    pixels: Pixels, frame_format: FrameFormat, aspect: float | None, nudge: float = 0
) -> Pixels:
    """Centre-crop a frame to the ratio `aspect`, as measured at the size of `frame_format`.

    `nudge` moves the box towards the top left, by that share of its height.
    """
    if aspect is None:
        return pixels
    height, width = pixels.shape[:2]
    share = aspect * frame_format.height / frame_format.width
    columns, rows = round(width * min(1, share)), round(height * min(1, 1 / share))
    left, top = (
        max(0, spare // 2 - round(nudge * rows)) for spare in (width - columns, height - rows)
    )
    return pixels[top : top + rows, left : left + columns]


def _in_exact_shape(
    pixels: Pixels, frame_format: FrameFormat, recipe: Recipe, size: tuple[int, int]
) -> Pixels:
    """Crop or pad a source frame to an output's exact size, about the centre."""

    def margin(whole: int, ideal: float) -> int:
        """Return the even margin, in pixels, that centres about `ideal` pixels in `whole`."""
        return 2 * min(round(max(0, whole - ideal) / 4), (whole - 1) // 4)

    width, height = size
    stretch = frame_format.pixel_aspect if recipe.square_pixels else 1
    columns, rows = frame_format.width, frame_format.height
    if recipe.fit == "cover":
        aspect = width / height / stretch
        left, top = margin(columns, rows * aspect), margin(rows, columns / aspect)
        whole = resize(pixels, columns, rows)
        return resize(whole[top : rows - top, left : columns - left], width, height)
    aspect = columns / rows * stretch
    left, top = margin(width, height * aspect), margin(height, width / aspect)
    return _on_black(resize(pixels, width - 2 * left, height - 2 * top), size, left, top)


def _on_black(pixels: Pixels, size: tuple[int, int], left: int, top: int) -> Pixels:
    canvas = np.zeros((size[1], size[0], 3), np.uint8)
    canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    return canvas


def as_framed(
    pixels: Pixels, frame_format: FrameFormat, recipe: Recipe, size: tuple[int, int]
) -> Pixels:
    """Crop, pad and scale a source frame as the recipe should, to the output's `size`."""
    if recipe.shape:
        return _in_exact_shape(pixels, frame_format, recipe, size)
    return resize(centre(pixels, frame_format, crop_aspect(recipe, frame_format)), *size)


def keeps_proportions(
    width: int, height: int, frame_format: FrameFormat, recipe: Recipe | None
) -> bool:
    source_aspect = frame_format.width / frame_format.height
    if recipe and recipe.square_pixels:
        source_aspect *= frame_format.pixel_aspect
    if recipe and recipe.shape:  # The output must have the listed shape nearest to the source's.
        gaps = {(w, h): abs(math.log(w / h / source_aspect)) for w, h in recipe.shapes}
        return gaps.get((width, height), math.inf) < min(gaps.values()) + 1e-6
    if recipe:
        slack, aspects = recipe.multiple, [source_aspect]
    else:  # Models with patches need sides that are rounded to a multiple.
        slack = next((step for step in (32, 28, 16) if not (width % step or height % step)), 2)
        aspects = [source_aspect, source_aspect * frame_format.pixel_aspect]
    narrowest = (width - slack) / (height + slack)
    widest = (width + slack) / max(height - slack, 1e-9)
    if not recipe:
        narrowest = max(narrowest, width / height / _ROUNDING_AT_MOST)
        widest = min(widest, width / height * _ROUNDING_AT_MOST)
    return any(narrowest <= aspect <= widest for aspect in aspects)


def in_first_shape(pixels: Pixels, first: FrameFormat) -> Pixels:
    """Letterbox a frame whose aspect ratio differs from that of the source's first frame."""
    height, width = pixels.shape[:2]
    if abs(width * first.height / (height * first.width) - 1) <= 0.03:
        return pixels
    scale = min(first.width / width, first.height / height)
    columns, rows = (max(2, round(side * scale / 2) * 2) for side in (width, height))
    columns, rows = min(columns, first.width), min(rows, first.height)
    left, top = (first.width - columns) // 4 * 2, (first.height - rows) // 4 * 2  # On even pixels.
    return _on_black(resize(pixels, columns, rows), (first.width, first.height), left, top)


def kept_size(width: int, height: int) -> tuple[int, int]:
    """Return a frame's size with a short side of at most 720 pixels, for a report or a model."""
    scale = min(1, _KEPT_SHORT_SIDE / min(height, width))
    return round(width * scale), round(height * scale)


def at_kept_size(pixels: Pixels) -> Pixels:
    return resize(pixels, *kept_size(pixels.shape[1], pixels.shape[0]))
