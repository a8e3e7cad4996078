"""This module predicts what compressing the rows of a scan would take, from a sample of them."""

import math
import random
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vidprep.inventory.estimate import Cost, estimate_total
from vidprep.inventory.findings import Finding, Part
from vidprep.media.description import Span

# Scaling and encoding a pixel takes about as long as decoding this many.
_ENCODING_WEIGHT = 10
# The rest of a video may cost this much more or less than its excerpt suggests.
_EXCERPT_DOUBT = 0.5


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """In a Prediction, each range holds the true value about 19 times in 20."""

    bytes: int
    bytes_range: tuple[int, int]
    cpu_seconds: float
    cpu_seconds_range: tuple[float, float]
    sampled: int


class Candidate(NamedTuple):
    """A Candidate is a row that may be sampled."""

    source: str
    start: float | None
    end: float | None
    pixels: int
    """Its outputs would have so many pixels in all."""
    detail: float
    work: float
    """This is a rough measure of its CPU, for each of those pixels."""

    @property
    def span(self) -> Span | None:
        return None if self.start is None or self.end is None else (self.start, self.end)


Measure = Callable[[list[Candidate]], Iterable[tuple[Candidate, Cost]]]
"""A Measure yields the bytes and the CPU seconds of each candidate that it can compress."""


class Predictor:
    """A Predictor is given every row that is to be compressed, and then samples them.

    A row's chance is its share of the output's pixels, since long videos make up most of a corpus.
    The picks are spread evenly from the plainest pictures to the most detailed.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        database.execute(f"CREATE TABLE candidates ({', '.join(Candidate._fields)})")
        self._database = database

    def add(self, finding: Finding, part: Part) -> None:
        if finding.video and part.frames and part.output_pixels:
            decoded = part.frames * finding.video.width * finding.video.height
            work = decoded / part.output_pixels + _ENCODING_WEIGHT
            span = part.span or (None, None)
            row = finding.source, *span, part.output_pixels, finding.detail, work
            self._database.execute("INSERT INTO candidates VALUES (?, ?, ?, ?, ?, ?)", row)

    def _in_order(self) -> Iterator[Candidate]:
        query = "SELECT * FROM candidates ORDER BY detail, source, start"
        return map(Candidate._make, self._database.execute(query))

    def _picks(self, count: int, pixels: float, seed: int) -> list[Candidate]:
        picks, step = list[Candidate](), pixels / count
        ahead = random.Random(seed).random() * step
        for candidate in self._in_order():
            ahead -= candidate.pixels
            while ahead < 0:
                picks.append(candidate)
                ahead += step
        return picks

    def predict(self, count: int, seed: int, measure: Measure) -> Prediction | None:
        """Return the prediction from `count` rows at most, or None if none could be measured."""
        sums = "count(*), total(pixels), total(pixels * detail), total(pixels * work)"
        rows, pixels, detail, work = self._database.execute(
            f"SELECT {sums} FROM candidates"
        ).fetchone()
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
                reach = _EXCERPT_DOUBT * math.hypot(*unseen)
                return whole, whole - reach, whole + reach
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
