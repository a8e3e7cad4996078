"""A user's own metric, from sources and from outputs: retrieval's recall, or a probe's accuracy."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vidprep import extras, heartbeat
from vidprep.errors import UsageError
from vidprep.settings import option
from vidprep.verification.embed import Embedder, Sides
from vidprep.verification.fidelity.metrics import Plane
from vidprep.verification.items import Item
from vidprep.verification.verdict import Metric, TaskResult, judge, numbered

_RANKS, _FOLDS = (1, 5, 10), 5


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


def check_task(
    items: Sequence[Item], captions: str | None, probe: str | None, left_out: Sequence[str] = ()
) -> None:
    """Raise UsageError if these items are too few for the metrics that were asked for."""
    why = f"; {len(left_out):,} could not be read, such as {left_out[0]}" if left_out else ""
    if captions and len({item.key for item in items if item.captions}) < 2:
        raise UsageError(f"retrieval needs two videos or more with a text in {captions!r}{why}")
    if probe:
        extras.require("sklearn", extra="embed", purpose=option("probe"))
        if _fold_count(items) < 2:
            raise UsageError(f"a probe needs two classes or more that have several videos{why}")


def _fold_count(items: Sequence[Item]) -> int:
    """Return how many folds leave two classes to train on, whichever fold is held out."""
    labelled = {(item.label, item.source) for item in items if item.label}
    largest = Counter(label for label, _ in labelled).most_common(2)
    return min(_FOLDS, largest[1][1]) if len(largest) == 2 else 0


def recall_hits(scores: Plane, right: Sequence[int]) -> list[float]:
    """Tell whether a query with these scores finds a `right` item by the ranks 1, 5 and 10.

    A tie counts as its chance to be broken for the better.
    """
    best = scores[right].max()
    ahead, tied = int((scores > best).sum()), int((scores == best).sum())
    wrong = tied - int((scores[right] == best).sum())
    places = (min(tied, max(0, rank - ahead)) for rank in _RANKS)
    return [1 - math.comb(wrong, count) / math.comb(tied, count) for count in places]


def measure_retrieval(embedder: Embedder, captions: Sequence[str], seed: int) -> RetrievalResult:
    found = [each for each in embedder.embedded() if each.item.captions]
    # A row of a list may give several clips of its video, and any of them is a right answer.
    right: dict[tuple[str, str], list[int]] = {}
    rows: Counter[tuple[str, str]] = Counter()
    for at, each in enumerate(found):
        for text, count in Counter(each.item.captions).items():
            right.setdefault(query := (each.item.source, text), []).append(at)
            rows[query] = max(rows[query], count)
    queries, places = [*rows.elements()], {text: at for at, text in enumerate(captions)}

    def hits_of(similarities: Plane) -> Plane:
        each = (recall_hits(similarities[:, places[query[1]]], right[query]) for query in queries)
        return np.array([*each]).T

    sides = zip(*(each.similarities for each in found), strict=True)
    hits = np.stack([hits_of(np.stack(side)) for side in sides], axis=1)
    chance = hits_of(np.broadcast_to(0, (len(found), len(captions))))
    metrics = [
        Metric(f"Recall at {rank}", Sides(*hits[at]), chance[at]) for at, rank in enumerate(_RANKS)
    ]
    task = judge(metrics, [source for source, _ in queries], embedder.remedy, seed)
    return RetrievalResult(
        source=Recall(*(each.source for each in task.differences)),
        output=Recall(*(each.output for each in task.differences)),
        **vars(task),
    )


def _cross_validate(vectors: Plane, labels: Plane, videos: Plane, folds: int) -> Plane:
    """Train on each side. Return which held-out items it gets right, there and from the source."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedGroupKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    hits, source = np.zeros((2, *vectors.shape[:2])), Sides(*vectors).source
    for train, test in StratifiedGroupKFold(folds).split(source, labels, videos):
        for side, embeddings in enumerate(vectors if len(test) else ()):
            classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            classifier.fit(embeddings[train], labels[train])
            for at, tested in enumerate((embeddings, source)):
                hits[at, side, test] = classifier.predict(tested[test]) == labels[test]
            heartbeat.beat()
    return hits


def measure_probe(embedder: Embedder, seed: int) -> ProbeResult:
    found = [each for each in embedder.embedded() if each.item.label]
    items, vectors = [each.item for each in found], np.stack([each.vectors for each in found], 1)
    sources, labels = [item.source for item in items], numbered([str(i.label) for i in items])
    videos = np.random.default_rng(abs(seed)).permutation(len(items))[numbered(sources)]
    on_itself, on_source = embedder.model.must_run(
        "probe", _cross_validate, vectors, labels, videos, _fold_count(items)
    )
    chance = float(np.bincount(labels).max() / len(labels))
    metrics = [
        Metric("Accuracy", Sides(*on_itself), chance),
        Metric("Accuracy on sources after training on outputs", Sides(*on_source), chance),
    ]
    task = judge(metrics, sources, embedder.remedy, seed)
    same, crossed = task.differences
    return ProbeResult(
        source=same.source,
        output=same.output,
        trained_on_output_tested_on_source=crossed.output,
        **vars(task),
    )
