"""Evenly spaced frame numbers, computed exactly as the loaders of each model compute them."""

import math
from array import array
from fractions import Fraction

from vidprep import heartbeat
from vidprep.recipe import QWEN2_VL, QWEN3_VL, Recipe

_TORCH_LANES = 8
"""The number of 32-bit floats that torch works out at once on x86, which affects its rounding."""


def spaced(total: int, count: int, spacing: str) -> list[int]:
    """Return the numbers of `count` of `total` frames. Too few frames are repeated."""
    if spacing == "middles":
        return [(2 * k + 1) * total // (2 * count) for k in range(count)]
    if spacing == "starts":
        return [k * total // count for k in range(count)]
    return torch_linspace(0, total - 1, count)


def _single(value: float) -> float:
    return array("f", [value])[0]


def torch_linspace(first: int, last: int, count: int) -> list[int]:
    """Return `torch.linspace(first, last, count).round()`, which is worked out in 32 bits."""
    if count == 1:
        return [first]
    step = _single((last - first) / (count - 1))
    points = (
        first + step * k if k < count // 2 else last - step * (count - 1 - k) for k in range(count)
    )
    return [min(max(round(_single(point)), first), last) for point in points]


def _torch_arange(total: int, count: int) -> list[int]:
    """Return `torch.arange(0, total, total / count).int()`, which is worked out in 32 bits."""
    step, in_lanes = total / count, count - count % (2 * _TORCH_LANES)
    lanes = (k % _TORCH_LANES if k < in_lanes else 0 for k in range(count))
    points = (_single(step * (k - lane)) + step * lane for k, lane in enumerate(lanes))
    return [min(int(_single(point)), total - 1) for point in points]


def _numpy_linspace(first: int, last: int, count: int) -> list[float]:
    if count == 1:
        return [first]
    step = (last - first) / (count - 1)
    return [*(k * step + first for k in range(count - 1)), last]


def _frame_count(total: int, length: Fraction, recipe: Recipe) -> int:
    """Return how many of `total` frames to keep, by the recipe's fps, bounds and multiple."""
    assert recipe.rate
    count = max(math.floor(length * recipe.rate), recipe.min_frames or 1)
    count = min(count, recipe.max_frames or count, total)
    if count < recipe.frame_multiple:
        return min(recipe.frame_multiple, total)
    return count - count % recipe.frame_multiple


def rate_of_step(step: Fraction) -> Fraction:
    """Return `1 / step` with a small numerator, since that becomes an MP4's timescale."""
    return 1 / (step.limit_denominator(100_000) or step)


def choose(frames: range, length: Fraction, recipe: Recipe) -> tuple[list[int], Fraction]:
    """Return which of `frames`, lasting `length` seconds, an output shows, and its rate."""
    first, total = frames[0], len(frames)
    if recipe.holds_frames:
        numbers, rate = _held_for_smolvlm(total, length, recipe)
        return [first + number for number in numbers], rate
    count = recipe.num_frames or _frame_count(total, length, recipe)
    if recipe.spacing != "first-to-last":
        is_torch = recipe.loader == QWEN2_VL and recipe.spacing == "starts"
        numbers = _torch_arange(total, count) if is_torch else spaced(total, count, recipe.spacing)
        return [first + number for number in numbers], rate_of_step(length / count)
    if recipe.loader == QWEN3_VL:
        numbers = [first + round(point) for point in _numpy_linspace(0, total - 1, count)]
    else:
        numbers = torch_linspace(first, frames[-1], count)
    if recipe.keep_duration or 1 in (count, total):
        return numbers, rate_of_step(length / count)
    return numbers, rate_of_step(length * (total - 1) / total / (count - 1))


def _smolvlm_takes(total: int, seconds: float, recipe: Recipe) -> dict[int, int]:
    """Return the frames that SmolVLM's processor takes, each with the second in its prompt."""
    assert recipe.rate
    fps, wanted_fps, most = total / seconds, float(recipe.rate), recipe.max_frames or total
    count = max(1, min(round(wanted_fps * seconds), most))
    first, last = int(fps), min(int(total - fps), total - 1)
    # Only a long video loses a second at each end.
    if seconds - 2 <= most * wanted_fps or first >= last:
        first, last = 0, total - 1
    return {int(point): int(int(point) / fps) for point in _numpy_linspace(first, last, count)}


def _held_for_smolvlm(total: int, length: Fraction, recipe: Recipe) -> tuple[list[int], Fraction]:
    """Return the fewest frames, and their rate, that give SmolVLM the same prompt as the source.

    The prompt states the duration and each frame's time, which the processor works out from the
    rate. The taken frames alone cannot get both right, so each is repeated until the next is due.
    """
    taken = _smolvlm_takes(total, float(length), recipe)
    prompt = int(length), list(taken.values())
    # If the taken frames are seconds apart, it takes at least 1 fps to get their times right.
    fewest = min(int(length), total) if length > 2 * len(taken) else len(taken)
    for count in range(fewest, total + 1):
        heartbeat.beat()
        rate = rate_of_step(length / count)
        places = _smolvlm_takes(count, float(count / rate), recipe)
        if (int(count / rate), list(places.values())) == prompt:
            break
    changes = dict(zip(places, taken, strict=False))
    numbers = [min(taken)]
    for place in range(1, count):
        numbers.append(changes.get(place, numbers[-1]))
    return numbers, rate
