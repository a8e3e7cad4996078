"""Selection of evenly spaced frames from a video's first to its last, as `linspace` loaders do."""

import math
from array import array
from fractions import Fraction

from vidprep.recipe import Recipe


def frame_count(available: int, length: Fraction, recipe: Recipe) -> int:
    """Return how many of `available` frames to keep, by the recipe's fps, bounds and multiple."""
    assert recipe.rate
    count = max(math.floor(length * recipe.rate), recipe.min_frames or 1)
    count = min(count, recipe.max_frames or count, available)
    if count < recipe.frame_multiple:
        return min(recipe.frame_multiple, available)
    return count - count % recipe.frame_multiple


def _single(value: float) -> float:
    return array("f", [value])[0]


def spread(numbers: range, count: int) -> list[int]:
    """Pick `count` evenly spaced `numbers` from first to last, rounded as by `torch.linspace`."""
    if count == 1:
        return [numbers[0]]
    first, last = numbers[0], numbers[-1]
    step = _single((last - first) / (count - 1))
    points = (
        first + step * k if k < count // 2 else last - step * (count - 1 - k) for k in range(count)
    )
    return [min(max(round(_single(point)), first), last) for point in points]


def output_rate(available: int, length: Fraction, count: int, recipe: Recipe) -> Fraction:
    """Return the fps that keeps picked frames' times, or with `keep_duration` the total length."""
    if recipe.keep_duration or count == 1:
        step = length / count
    else:
        step = length * (available - 1) / available / (count - 1)
    # MP4 needs a small numerator, which becomes its timescale.
    return 1 / (step.limit_denominator(100_000) or step)
