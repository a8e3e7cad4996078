"""A user's own metric, from sources and from outputs: retrieval's recall, or a probe's accuracy."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from vidprep import extras, heartbeat
from vidprep.errors import UsageError
from vidprep.settings import option
from vidprep.verification.embed import Embedder, Sides
from vidprep.verification.fidelity.metrics import Plane
from vidprep.verification.items import Item

Verdict = Literal["worse", "no-loss", "too-few", "chance"]
_RANKS, _FOLDS, _RESAMPLES = (1, 5, 10), 5, 2000
_MARGIN = 0.05
"""The largest loss, as a share, that an interval may leave open for the verdict "no-loss"."""
_FEW_VIDEOS = 30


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


@dataclass(frozen=True)
class Recall:
    """The share of captions whose own video is among the first 1, 5 and 10 that are found."""

    r1: float
    r5: float
    r10: float


@dataclass(frozen=True, kw_only=True)
class RetrievalResult(TaskResult):
    """Text-to-video retrieval among the sources and among the outputs."""

    source: Recall
    output: Recall


@dataclass(frozen=True, kw_only=True)
class ProbeResult(TaskResult):
    """The cross-validated accuracy of a linear classifier on a model's frozen embeddings."""

    source: float
    output: float
    trained_on_output_tested_on_source: float


def check_task(items: Sequence[Item], captions: str | None, probe: str | None) -> None:
    """Raise UsageError if these items are too few for the metrics that were asked for."""
    if captions and sum(bool(item.captions) for item in items) < 2:
        raise UsageError(f"retrieval needs two videos or more with a text in {captions!r}")
    if probe:
        extras.require("sklearn", extra="embed", purpose=option("probe"))
        if _fold_count(items) < 2:
            raise UsageError("a probe needs two classes or more that each have several videos")


def _fold_count(items: Sequence[Item]) -> int:
    """Return how many folds leave two classes to train on, whichever fold is held out."""
    labelled = {(item.label, item.source) for item in items if item.label}
    largest = Counter(label for label, _ in labelled).most_common(2)
    return min(_FOLDS, largest[1][1]) if len(largest) == 2 else 0


def recall_hits(similarities: Plane, own: Sequence[int], texts: Sequence[int]) -> Plane:
    """Return, for each rank of 1, 5 and 10, whether each query finds its video by that rank.

    `similarities` is videos by texts. Query i is text `texts[i]`, and belongs to video `own[i]`.
    A tie counts as its chance to be broken for the better.
    """
    hits = []
    for video, text in zip(own, texts, strict=True):
        scores = similarities[:, text]
        ahead, tied = (scores > scores[video]).sum(), (scores == scores[video]).sum()
        hits.append(np.clip((np.array(_RANKS) - ahead) / tied, 0, 1))
    return np.array(hits).T


def measure_retrieval(embedder: Embedder, captions: Sequence[str], seed: int) -> RetrievalResult:
    found = [each for each in embedder.embedded() if each.item.captions]
    places = {text: at for at, text in enumerate(captions)}
    own = [at for at, each in enumerate(found) for _ in each.item.captions]
    texts = [places[text] for each in found for text in each.item.captions]
    sides = zip(*(each.similarities for each in found), strict=True)
    hits = np.stack([recall_hits(np.stack(side), own, texts) for side in sides], axis=1)
    metrics = {f"Recall at {rank}": Sides(*hits[at]) for at, rank in enumerate(_RANKS)}
    judged = _judge(metrics, [found[at].item.source for at in own], 1 / len(found), embedder, seed)
    return RetrievalResult(
        source=Recall(*(each.source for each in judged["differences"])),
        output=Recall(*(each.output for each in judged["differences"])),
        **judged,
    )


def _cross_validate(vectors: Plane, labels: Plane, videos: Plane, folds: int) -> Plane:
    """Train on each side. Return which held-out items it gets right, there and from the source."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedGroupKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    hits, source = np.zeros((2, *vectors.shape[:2])), Sides(*vectors).source
    for train, test in StratifiedGroupKFold(folds).split(source, labels, videos):
        for side, own in enumerate(vectors if len(test) else ()):
            classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            classifier.fit(own[train], labels[train])
            for at, tested in enumerate((own, source)):
                hits[at, side, test] = classifier.predict(tested[test]) == labels[test]
            heartbeat.beat()
    return hits


def measure_probe(embedder: Embedder, seed: int) -> ProbeResult:
    found = [each for each in embedder.embedded() if each.item.label]
    items, vectors = [each.item for each in found], np.stack([each.vectors for each in found], 1)
    sources = [item.source for item in items]
    labels, videos = _numbered([str(item.label) for item in items]), _numbered(sources)
    shuffled = np.random.default_rng(abs(seed)).permutation(len(items))[videos]
    own, on_source = embedder.model.must_run(
        "train a probe on", _cross_validate, vectors, labels, shuffled, _fold_count(items)
    )
    metrics = {"Accuracy": Sides(*own), "Accuracy when tested on sources": Sides(*on_source)}
    judged = _judge(metrics, sources, np.bincount(labels).max() / len(labels), embedder, seed)
    same, crossed = judged["differences"]
    return ProbeResult(
        source=same.source,
        output=same.output,
        trained_on_output_tested_on_source=crossed.output,
        **judged,
    )


def _numbered(names: Sequence[str]) -> Plane:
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


def _judge(
    metrics: dict[str, Sides[Plane]],
    sources: Sequence[str],
    chance: float,
    embedder: Embedder,
    seed: int,
) -> dict[str, Any]:
    """Return a TaskResult's fields, given which queries each side got right for each metric."""
    videos, count = _numbered(sources), len(set(sources))
    differences = [
        Difference(
            metric=metric,
            source=round(float(hits.source.mean()), 4),
            output=round(float(hits.output.mean()), 4),
            interval=paired_interval(hits.output - hits.source, videos, seed),
            yardstick=round(float(np.mean(hits.later - hits.source)), 4),
        )
        for metric, hits in metrics.items()
    ]
    worst = min(differences, key=lambda each: (each.interval[1] >= 0, each.interval[0]))
    hits, first = metrics[worst.metric], next(iter(metrics.values()))
    is_due_to_moments = np.mean(hits.source - hits.moments) >= np.mean(hits.moments - hits.output)
    beats_chance = paired_interval(first.source - chance, videos, seed)[0] > 0
    remedy = embedder.remedy(is_due_to_moments=bool(is_due_to_moments))
    verdict, summary = conclude(worst, count, beats_chance, remedy)
    return {
        "videos": count,
        "queries": len(sources),
        "chance": round(float(chance), 4),
        "differences": differences,
        "verdict": verdict,
        "summary": summary,
    }


def conclude(
    worst: Difference, videos: int, beats_chance: bool, remedy: str
) -> tuple[Verdict, str]:
    """Return the verdict on a task, and a sentence that says it, from its worst difference."""
    (low, high), loss = worst.interval, worst.source - worst.output
    if not beats_chance and videos >= _FEW_VIDEOS:
        return "chance", "The model does no better than chance on the sources, so no loss can show."
    if high < 0:
        points = f"{100 * loss:.1f} points ({-100 * high:.1f} to {-100 * low:.1f})"
        return "worse", f"{worst.metric} is worse by {points}; {remedy}."
    if max(-low, (high - low) / 2) <= _MARGIN:
        points = f"{max(0.1, -100 * low):.1f} points"
        return "no-loss", f"With 95% confidence, there is no loss larger than {points}."
    # The interval must shrink until it leaves out either no change or a loss of the margin.
    reach = max(loss, _MARGIN - max(0, loss))
    needed = max(1.5, ((high - low) / 2 / reach) ** 2) * videos
    about = math.ceil(needed / 50) * 50
    return "too-few", f"Too few videos to tell: there are {videos:,}, and about {about:,} would do."
