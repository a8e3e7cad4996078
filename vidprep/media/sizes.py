"""Calculation of an output's frame size from the source's size and the recipe."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import product

from vidprep.recipe import QWEN2_VL, QWEN3_VL, QWEN_VL_UTILS, Recipe

Size = tuple[int, int]
_QWEN_FRAME_TOKENS = 768


def _nearest_shape(aspect: float, shapes: Sequence[Size]) -> Size:
    """Return the shape whose width over height is nearest to `aspect`. Ties go to the first."""
    return min(shapes, key=lambda shape: round(abs(math.log(shape[0] / shape[1] / aspect)), 9))


def _largest_inside(outer: Size, aspect: float) -> Size:
    """Return the largest size with about this aspect that can be centred in `outer`.

    The margins are equal, so that a flip does not move the box, and even, as 4:2:0 needs.
    """

    def side(whole: int, ideal: float) -> int:
        margin = 2 * round(max(0, whole - ideal) / 4)
        return whole - 2 * min(margin, (whole - 1) // 4 * 2)

    return side(outer[0], outer[1] * aspect), side(outer[1], outer[0] / aspect)


def _fit(ideal: float, limit: float, multiple: int, *, round_down: bool) -> int:
    """Round `ideal` pixels to a multiple of `multiple` (or of 2, if tiny), at most `limit`."""
    step = multiple if limit >= multiple else 2
    steps = math.floor(ideal / step + (1e-9 if round_down else 0.5))
    return max(1, min(steps, math.floor(limit / step + 1e-9))) * step


def _size_between(
    width: float, height: float, least: int, most: float, multiple: int, frames: int = 1
) -> Size:
    """Round both sides to `multiple`, rescaling unless `frames` have `least` to `most` pixels."""

    def sides(scale: float, to_int: Callable[[float], int]) -> Size:
        across, down = to_int(width * scale / multiple), to_int(height * scale / multiple)
        return max(1, across) * multiple, max(1, down) * multiple

    nearest = sides(1, round)
    if frames * math.prod(nearest) > most:
        shrinking = math.sqrt(frames * width * height / most)
        width, height = width / shrinking, height / shrinking
        return sides(1, math.floor)
    if frames * math.prod(nearest) < least:
        return sides(math.sqrt(least / (frames * width * height)), math.ceil)
    return nearest


def _size_in_qwen(width: float, height: float, recipe: Recipe, frames: int) -> Size:
    """Return the size that a Qwen loader gives these frames, if it has the recipe's budgets."""
    assert recipe.min_pixels and recipe.max_pixels
    least, total, multiple = recipe.min_pixels, recipe.total_pixels or math.inf, recipe.multiple
    if recipe.loader == QWEN3_VL:  # Qwen3 budgets all frames together, counted in pairs.
        if (scale := multiple / min(width, height)) > 1:
            width, height = int(width * scale), int(height * scale)
        frames += frames % 2
        most = min(total, recipe.max_pixels * frames)
        return _size_between(width, height, least, most, multiple, frames)
    share = total / frames
    if recipe.loader == QWEN_VL_UTILS:
        share = min(share, _QWEN_FRAME_TOKENS * multiple**2)
    most = min(recipe.max_pixels, max(share, int(least * 1.05)))
    return _size_between(width, height, least, most, multiple)


def _size_for_qwen(width: float, height: float, recipe: Recipe, frames: int) -> Size:
    """Return a size to store, which a Qwen loader scales to the size that it gives the source.

    Storing that size itself can fail: if rounding took it past a budget, Qwen scales it again.
    """
    goal = _size_in_qwen(width, height, recipe, frames)
    short = min(width, height)
    is_shrunk = min(goal) <= short - recipe.multiple
    # transformers often gets a smaller budget, so a source that needs no shrinking keeps its size.
    candidates = [goal] if is_shrunk or recipe.loader == QWEN_VL_UTILS else []
    for side in range(min(goal) if is_shrunk else int(short), int(short) + 2 * recipe.multiple):
        across, down = (max(1, int(each * side / short / 2)) * 2 for each in (width, height))
        candidates += product((across, across + 2), (down, down + 2))
    return next((each for each in candidates if _size_in_qwen(*each, recipe, frames) == goal), goal)


def output_size(width: float, height: float, recipe: Recipe, frames: int = 1) -> Size:
    def scaled(scale: float, *, round_down: bool = False) -> Size:
        return (
            _fit(width * scale, width, recipe.multiple, round_down=round_down),
            _fit(height * scale, height, recipe.multiple, round_down=round_down),
        )

    if isinstance(recipe.size, int):
        return scaled(min(1, recipe.size / min(width, height)))
    if recipe.min_pixels and recipe.loader in (QWEN_VL_UTILS, QWEN2_VL, QWEN3_VL):
        return _size_for_qwen(width, height, recipe, frames)
    budget = min(recipe.max_pixels or math.inf, (recipe.total_pixels or math.inf) / frames)
    if least := recipe.min_pixels:
        return _size_between(width, height, least, max(least, budget), recipe.multiple)
    size = scaled(1)
    if math.prod(size) > budget:
        size = scaled(min(1, math.sqrt(budget / (width * height))), round_down=True)
    if math.prod(size) > budget:  # So narrow that its short side was rounded up.
        short = min(size)
        long = max(1, int(budget // short // recipe.multiple)) * recipe.multiple
        size = (long, short) if width > height else (short, long)
    return size


def plan_sizes(
    whole: Size, pixel_aspect: Fraction, recipe: Recipe, frames: int, *, is_turned: bool
) -> tuple[Size, Size, Size]:
    """Return the sizes, before rotation, of the source's crop, scaled picture and padded frame."""
    if recipe.shape:
        aspect = float(pixel_aspect * whole[0] / whole[1])
        size = _nearest_shape(aspect, [(h, w) if is_turned else (w, h) for w, h in recipe.shapes])
        if recipe.fit == "pad":
            return whole, _largest_inside(size, aspect), size
        return _largest_inside(whole, size[0] / size[1] / float(pixel_aspect)), size, size
    # Squaring shrinks one side rather than stretching the other: nothing is enlarged.
    across, down = min(pixel_aspect, Fraction(1)), min(1 / pixel_aspect, Fraction(1))
    width, height, kept = whole[0] * across, whole[1] * down, whole
    if recipe.crop and width != height:
        width = height = min(width, height)
        kept = max(1, round(width / across)), max(1, round(height / down))
    size = output_size(float(width), float(height), recipe, frames)
    return kept, size, size
