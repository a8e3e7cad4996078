"""Recovery of the exact frame rate from timestamps that are nearly evenly spaced.

OpenCV and torchcodec's approximate mode turn a frame number into a time through one rate, so they
miss frames whose timestamps are only nearly even.
"""

from collections.abc import Sequence
from fractions import Fraction

JITTER_SECONDS = Fraction(1, 500)
"""How far a container's rounding may move a timestamp."""
# A cut by stream copy loses B-frames from its first and last GOP, which leaves gaps there.
_RAGGED_FRAMES = 8
# Longer gaps are real pauses. A gap at the start moves every later frame, so its limit is lower.
_START_SECONDS, _END_SECONDS = Fraction(1, 10), Fraction(1, 3)


def _fits(ticks: Sequence[int], step: Fraction, tolerance: Fraction) -> bool:
    first, top, bottom = ticks[0], step.numerator, step.denominator
    limit = tolerance * bottom // 1
    return all(abs((tick - first) * bottom - n * top) <= limit for n, tick in enumerate(ticks))


def _exact_rate(ticks: Sequence[int], time_base: Fraction) -> Fraction | None:
    """Return a simple fps that matches `ticks` within a container's rounding, or None."""
    measured = (len(ticks) - 1) / ((ticks[-1] - ticks[0]) * time_base)
    tolerance = min(JITTER_SECONDS, 1 / measured / 4) / time_base
    usual = Fraction(round(measured)), round(measured * Fraction(1001, 1000)) * Fraction(1000, 1001)
    nearest_first = sorted(filter(None, usual), key=lambda rate: abs(rate - measured))
    for rate in (*nearest_first, measured.limit_denominator(1000)):
        if rate and _fits(ticks, 1 / rate / time_base, tolerance):
            return rate
    return None


def constant_rate(ticks: Sequence[int], time_base: Fraction) -> Fraction | None:
    """Return the fps if timestamps are even but for rounding or gaps near the ends, else None."""
    if len(ticks) < 2:
        return None
    ragged = min(_RAGGED_FRAMES, len(ticks) // 4)
    rate = _exact_rate(ticks, time_base)
    if rate or not ragged:
        return rate
    if not (rate := _exact_rate(ticks[ragged:-ragged], time_base)):
        return None
    step = 1 / rate / time_base

    def moves_at_most(numbers: range, seconds: Fraction) -> bool:
        limit = min(_RAGGED_FRAMES * step, seconds / time_base)
        return all(abs(ticks[n] - ticks[0] - n * step) <= limit for n in numbers)

    start, end = range(ragged + 1), range(len(ticks) - ragged, len(ticks))
    is_near = moves_at_most(start, _START_SECONDS) and moves_at_most(end, _END_SECONDS)
    return rate if is_near else None
