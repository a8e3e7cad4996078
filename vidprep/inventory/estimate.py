"""This module estimates a corpus's total from a sample, for `scan` and for `tune`."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple


class Cost(NamedTuple):
    """A Cost is what compressing gives and takes, scaled up from the `share` that was measured."""

    bytes: float
    cpu_seconds: float
    share: float


class Estimate(NamedTuple):
    """The true total lies between `low` and `high` about 19 times in 20."""

    value: float
    low: float
    high: float


def estimate_total(
    values: Sequence[float],
    hints: Sequence[float],
    units: float,
    hint_total: float,
    sampled_share: float,
) -> Estimate:
    """Estimate a value's sum over so many `units`, from its `values` at a random few of them.

    A hint, such as a file's size, is known for all units. The sample's mean is corrected for how
    far its hints are from the corpus's, as far as the value grows with them.
    """
    count, mean, mean_hint = len(values), statistics.fmean(values), statistics.fmean(hints)
    slope = proportional = mean / mean_hint if mean_hint else 0
    if len(set(hints)) > 2:
        slope = min(max(statistics.linear_regression(hints, values).slope, 0), proportional)
    total = units * mean + slope * (hint_total - units * mean_hint)
    errors = [value - slope * hint for value, hint in zip(values, hints, strict=True)]
    spread = statistics.stdev(errors) if count > 1 else mean
    # This is near Student's t for 95%, with one degree of freedom spent on the slope.
    factor = 1.96 + 3 / max(1, count - 2)
    reach = factor * units * spread * math.sqrt(max(0, 1 - sampled_share) / count)
    return Estimate(total, max(0, total - reach), total + reach)
