"""Prediction of the output size and CPU time of compressing a corpus, from a sample."""

import math
import random
import sqlite3
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vidprep.inventory.findings import Finding, Part
from vidprep.media.description import Span

# Scaling and encoding a pixel takes about as long as decoding this many pixels.
_ENCODING_WEIGHT = 10
# The rest of a video may cost this much more or less than its excerpt suggests.
_EXCERPT_UNCERTAINTY = 0.5


class Cost(NamedTuple):
    """Output bytes and CPU time of compressing a video, scaled up from the `share` measured."""

    bytes: float
    cpu_seconds: float
    share: float


class Estimate(NamedTuple):
    """An estimated total, with the bounds of its 95% confidence interval."""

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
    """Estimate a quantity's sum over all `units` of a corpus, from its `values` in a random sample.

    `hints` are the sample's values of a covariate, such as file size, whose sum over the corpus is
    `hint_total`. A regression on the covariate corrects for a sample that is not typical.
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
    margin = factor * units * spread * math.sqrt(max(0, 1 - sampled_share) / count)
    return Estimate(total, max(0, total - margin), total + margin)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """Predicted output size and CPU time of a compress run, with 95% confidence intervals."""

    bytes: int
    bytes_range: tuple[int, int]
    cpu_seconds: float
    cpu_seconds_range: tuple[float, float]
    sampled: int


class SampleableRow(NamedTuple):
    """A scanned video or segment that may be sampled for the prediction."""

    source: str
    start: float | None
    end: float | None
    pixels: int
    """Predicted pixels, over all frames, if this scanned video or segment were compressed."""
    detail: float
    work: float
    """Rough CPU cost of compressing this video, per output pixel, in source pixels decoded."""

    @property
    def span(self) -> Span | None:
        return None if self.start is None or self.end is None else (self.start, self.end)


Measure = Callable[[list[SampleableRow]], Iterable[tuple[SampleableRow, Cost]]]
"""Function that test-compresses candidates, and yields each that succeeds with its Cost."""


class Predictor:
    """A predictor of the size and CPU time of compressing scanned videos, from a sample of them.

    Videos are sampled in proportion to their output pixels, since long videos dominate a corpus.
    The picks are spread evenly from the plainest pictures to the most detailed.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        database.execute(f"CREATE TABLE candidates ({', '.join(SampleableRow._fields)})")
        self._database = database

    def add(self, finding: Finding, part: Part) -> None:
        if finding.video and part.frames and part.output_pixels:
            decoded = part.frames * finding.video.width * finding.video.height
            work = decoded / part.output_pixels + _ENCODING_WEIGHT
            span = part.span or (None, None)
            row = finding.source, *span, part.output_pixels, finding.detail, work
            self._database.execute("INSERT INTO candidates VALUES (?, ?, ?, ?, ?, ?)", row)

    def _in_order(self) -> Iterator[SampleableRow]:
        query = "SELECT * FROM candidates ORDER BY detail, source, start"
        return map(SampleableRow._make, self._database.execute(query))

    def _picks(self, count: int, pixels: float, seed: int) -> list[SampleableRow]:
        picks, step = list[SampleableRow](), pixels / count
        ahead = random.Random(seed).random() * step
        for candidate in self._in_order():
            ahead -= candidate.pixels
            while ahead < 0:
                picks.append(candidate)
                ahead += step
        return picks

    def predict(self, count: int, seed: int, measure: Measure) -> Prediction | None:
        """`measure` up to `count` videos, and predict the totals of all. None if none succeeds."""
        sums = "count(*), total(pixels), total(pixels * detail), total(pixels * work)"
        query = f"SELECT {sums} FROM candidates"
        rows, pixels, detail, work = self._database.execute(query).fetchone()
        if not rows or not count:
            return None
        picks = list(self._in_order()) if rows <= count else self._picks(count, pixels, seed)
        costs = dict(measure(list(dict.fromkeys(picks))))
        if not (picks := [pick for pick in picks if pick in costs]):
            return None
        share = sum(each.pixels * cost.share for each, cost in costs.items()) / pixels

        def total(which: int, hints: list[float], hint_total: float) -> tuple[float, ...]:
            if len(costs) == rows:
                whole = sum(cost[which] for cost in costs.values())
                unseen = (cost[which] * (1 - cost.share) for cost in costs.values())
                margin = _EXCERPT_UNCERTAINTY * math.hypot(*unseen)
                return whole, whole - margin, whole + margin
            values = [costs[pick][which] / pick.pixels for pick in picks]
            return estimate_total(values, hints, pixels, hint_total, share)

        size = total(0, [pick.detail for pick in picks], detail)
        cpu = total(1, [pick.work for pick in picks], work)
        return Prediction(
            bytes=round(size[0]),
            bytes_range=(round(size[1]), round(size[2])),
            cpu_seconds=round(cpu[0], 2),
            cpu_seconds_range=(round(cpu[1], 2), round(cpu[2], 2)),
            sampled=len(costs),
        )
