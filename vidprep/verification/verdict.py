"""The differences in a task's metrics, their intervals, and the verdict that follows from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from vidprep.verification.embed import Sides
from vidprep.verification.fidelity.metrics import Plane

Verdict = Literal["worse", "no-loss", "too-few", "chance"]
_RESAMPLES = 2000
_MARGIN = 0.05
"""The largest loss, as a share, that an interval may leave open for the verdict "no-loss"."""
_FEWEST_VIDEOS = 60
"""With fewer videos, a loss of the margin may not touch any of them."""
_NEAR_CHANCE = 0.2


class Metric(NamedTuple):
    """How right each side was for each query, from 0 to 1, and how right a guess would be."""

    name: str
    hits: Sides[Plane]
    chance: Plane | float


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One metric from the sources and from the outputs, as shares of 1."""

    metric: str
    source: float
    output: float
    interval: tuple[float, float]
    """The paired 95% interval of the output's figure less the source's."""
    yardstick: float
    """The same difference, with the sources one frame later in the outputs' place."""


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    """The differences in a task's metrics, and what follows from them."""

    videos: int
    queries: int
    """The number of captions that were searched for, or of items that were classified."""
    chance: float
    """The first metric without a model: for a random order, or for the most common class."""
    differences: list[Difference]
    verdict: Verdict
    summary: str

    def rows(self) -> list[list[str]]:
        """Return the figures as the cells of a table, below a row of headings."""
        rows = [["", "sources", "outputs", "difference in points", "one frame later"]]
        for each in self.differences:
            points = (100 * share for share in (each.output - each.source, *each.interval))
            change, later = "{:+.1f} ({:+.1f} to {:+.1f})".format(*points), 100 * each.yardstick
            shares = f"{each.source:.1%}", f"{each.output:.1%}"
            rows.append([each.metric, *shares, change, f"{later:+.1f}"])
        return [*rows, ["By chance", f"{self.chance:.1%}", "", "", ""]]


def numbered(names: Sequence[str]) -> Plane:
    """Return each name's place among the distinct names, in sorted order."""
    numbers = {name: at for at, name in enumerate(sorted(set(names)))}
    return np.array([numbers[name] for name in names])


def paired_interval(changes: Plane, videos: Plane, seed: int) -> tuple[float, float]:
    """Return the 95% interval of the queries' mean change, by a bootstrap over their videos."""
    counts = np.bincount(videos)
    # Two more videos, one lost and one gained: a few that all agree must not prove that all do.
    sums = np.append(np.bincount(videos, changes), [-counts.mean(), counts.mean()])
    counts, chance = np.append(counts, [counts.mean()] * 2), np.random.default_rng(abs(seed))
    draws = (chance.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    low, high = np.quantile([sums[at].sum() / counts[at].sum() for at in draws], [0.025, 0.975])
    return round(float(low), 4), round(float(high), 4)


def judge(
    metrics: Sequence[Metric], sources: Sequence[str], remedy: Callable[..., str], seed: int
) -> TaskResult:
    """Compare the outputs' metrics with the sources'. `sources` names each query's video."""
    videos, count = numbered(sources), len(set(sources))
    differences = [
        Difference(
            metric=name,
            source=round(float(hits.source.mean()), 4),
            output=round(float(hits.output.mean()), 4),
            interval=paired_interval(hits.output - hits.source, videos, seed),
            yardstick=round(float(np.mean(hits.later - hits.source)), 4),
        )
        for name, hits, _ in metrics
    ]
    worst = min(differences, key=lambda each: (each.interval[1] >= 0, each.interval[0]))
    hits = metrics[differences.index(worst)].hits
    by_moments, by_encoding = hits.source - hits.moments, hits.moments - hits.output
    leads = (paired_interval(each.hits.source - each.chance, videos, seed) for each in metrics)
    verdict, summary = _conclude(
        worst,
        count,
        is_at_chance=all(low <= 0 and high <= _NEAR_CHANCE for low, high in leads),
        remedy=remedy(is_due_to_moments=by_moments.mean() >= by_encoding.mean()),
    )
    return TaskResult(
        videos=count,
        queries=len(sources),
        chance=round(float(np.mean(metrics[0].chance)), 4),
        differences=differences,
        verdict=verdict,
        summary=summary,
    )


def _conclude(
    worst: Difference, videos: int, *, is_at_chance: bool, remedy: str
) -> tuple[Verdict, str]:
    """Return the verdict on a task, and a sentence that says it, from its worst difference."""
    (low, high), loss = worst.interval, worst.source - worst.output
    if high < 0:
        points = f"{100 * loss:.1f} points ({-100 * high:.1f} to {-100 * low:.1f})"
        return "worse", f"{worst.metric} is worse by {points}; {remedy}."
    if is_at_chance:
        return "chance", "On the sources the model is near chance, so it cannot show a loss."
    if low >= -_MARGIN and videos >= _FEWEST_VIDEOS:
        points = f"{max(0.1, -100 * low):.1f} points"
        return "no-loss", f"With 95% confidence, there is no loss larger than {points}."
    # The interval must shrink until it leaves out either no change or a loss of the margin.
    # Of its width, the part that the two added videos make shrinks too fast to matter.
    spread = max(0, ((high - low) / 2) ** 2 - (3 / (videos + 2)) ** 2)
    needed = videos * max(1.5, spread / max(loss, _MARGIN - max(0, loss)) ** 2)
    about = math.ceil(max(needed, _FEWEST_VIDEOS) / 50) * 50
    return "too-few", f"Too few videos to tell: there are {videos:,}, and about {about:,} would do."
