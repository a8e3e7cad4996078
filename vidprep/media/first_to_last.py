"""These pure functions spread a number of frames from a video's first to its last."""

import math
from array import array
from fractions import Fraction

from vidprep.recipe import Recipe


def frame_count(available: int, length: Fraction, recipe: Recipe) -> int:
    """Return the count that the rate gives, within the recipe's bounds. No frame comes twice."""
    assert recipe.rate
    count = max(math.floor(length * recipe.rate), recipe.min_frames or 1)
    count = min(count, recipe.max_frames or count, available)
    return count - count % recipe.frame_multiple or min(recipe.frame_multiple, available)


def _single(value: float) -> float:
    return array("f", [value])[0]


def spread(numbers: range, count: int) -> list[int]:
    """Pick evenly spread numbers, with the 32-bit rounding of the `torch.linspace` in loaders."""
    if count == 1:
        return [numbers[0]]
    first, last = numbers[0], numbers[-1]
    step = _single((last - first) / (count - 1))
    points = (
        first + step * k if k < count // 2 else last - step * (count - 1 - k) for k in range(count)
    )
    return [min(max(round(_single(point)), first), last) for point in points]


def output_rate(available: int, length: Fraction, count: int, recipe: Recipe) -> Fraction:
    """Return the rate that shows each frame at its own time, or that keeps the duration."""
    if recipe.keep_duration or count == 1:
        step = length / count
    else:
        step = length * (available - 1) / available / (count - 1)
    # MP4 needs a small numerator, which becomes its timescale.
    return 1 / (step.limit_denominator(100_000) or step)
