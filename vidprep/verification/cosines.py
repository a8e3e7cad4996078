"""How far outputs move a model's embeddings, and how often they change its answer."""

import math
import statistics
from dataclasses import dataclass

import numpy as np

from vidprep.text import escape_if_needed
from vidprep.verification.embed import Embedder, Sides

_Z = 1.96  # For intervals of 95%.
_AS_GOOD = 0.003
"""How far below the yardstick a cosine may be before a setting is suggested."""


@dataclass(frozen=True, kw_only=True)
class EmbedResult:
    """Cosine similarities between an image model's embeddings of outputs and their sources."""

    model: str
    clips: int
    frame_cosine: float
    worst_frame_cosine: float
    clip_cosine: float
    worst_clip_cosine: float
    retrieval: float
    """The share of the checked outputs whose nearest source, by embedding, is their own."""
    yardstick: float
    """The mean cosine between embeddings of consecutive source frames, as a baseline."""
    min_cosine: float | None = None
    left_out: tuple[str, ...] = ()
    """The outputs that could not be given to the model, each with the cause."""

    @property
    def ok(self) -> bool:
        return self.min_cosine is None or self.frame_cosine >= self.min_cosine


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """How near a model's answers for one set of clips are to its answers for another."""

    cosine: float
    """The mean cosine between the two embeddings of a clip."""
    same_top1: int | None
    """The number of clips with the same best class, or None if the model has no classes."""


@dataclass(frozen=True, kw_only=True)
class ChangedAnswer:
    """An output for which the model's best class is not that for its source."""

    output: str
    before: str
    after: str
    cosine: float


@dataclass(frozen=True, kw_only=True)
class ModelResult(Agreement):
    """A video model's agreement between outputs and sources, each sampled as a loader would."""

    name: str
    sampler: str
    videos: int
    cosine_interval: tuple[float, float] | None
    """The mean cosine's 95% interval, if there are two videos or more."""
    same_top1_interval: tuple[float, float] | None
    """The 95% interval of the share of videos that keep their best class."""
    yardstick: Agreement
    """The sources, against themselves one frame later."""
    moments: Agreement
    """The sources, against themselves at the moments that the loader gets from the outputs."""
    encoding: Agreement
    """The outputs, against the sources at those same moments."""
    advice: str
    changed: list[ChangedAnswer]
    left_out: list[str]
    """The outputs that could not be given to the model, each with the cause."""
    min_cosine: float | None = None

    @property
    def ok(self) -> bool:
        return self.min_cosine is None or self.cosine >= self.min_cosine

    def rows(self) -> list[list[str]]:
        """Return the figures as the cells of a table, below a row of headings."""
        parts: dict[str, Agreement] = {
            "The outputs": self,
            "Their moments alone": self.moments,
            "Their encoding alone": self.encoding,
            "Yardstick: one frame later": self.yardstick,
        }
        rows = [["Against the sources", "cosine", "same top-1"]]
        for title, part in parts.items():
            rows.append([title, f"{part.cosine:.3f}", f"{part.same_top1} of {self.videos}"])
        if self.cosine_interval:
            rows[1][1] += " ({:.3f} to {:.3f})".format(*self.cosine_interval)
        if not self.same_top1_interval:
            return [row[:2] for row in rows]
        rows[1][2] += " ({:.0%} to {:.0%})".format(*self.same_top1_interval)
        return rows


def compare_frames(embedder: Embedder, min_cosine: float | None) -> EmbedResult:
    """Compare an image model's embeddings of output frames and of the same source frames."""
    found = embedder.embedded()
    sides = Sides(*np.stack([each.vectors for each in found], axis=1))
    frames = np.concatenate([each.frame_cosines for each in found])
    clips = (sides.output * sides.moments).sum(axis=1)
    nearest = np.array([(sides.moments @ clip).max() for clip in sides.output])
    return EmbedResult(
        model=embedder.model.name,
        clips=len(clips),
        frame_cosine=round(float(frames.mean()), 4),
        worst_frame_cosine=round(float(frames.min()), 4),
        clip_cosine=round(float(clips.mean()), 4),
        worst_clip_cosine=round(float(clips.min()), 4),
        retrieval=round(float(np.mean(nearest <= clips + 1e-6)), 4),
        yardstick=round(
            float(np.concatenate([each.next_frame_cosines for each in found]).mean()), 4
        ),
        min_cosine=min_cosine,
        left_out=tuple(embedder.left_out),
    )


def compare_answers(embedder: Embedder, min_cosine: float | None) -> ModelResult:
    """Compare a video model's embeddings and best classes for outputs and for their sources."""
    found, classes = embedder.embedded(), embedder.classes
    vectors = np.stack([each.vectors for each in found], axis=1)
    top1 = np.stack([each.top1 for each in found], axis=1)
    source, later, at_moments, output = Sides(*range(4))

    def cosines(one: int, other: int) -> list[float]:
        return [*map(float, np.minimum(1, (vectors[one] * vectors[other]).sum(axis=1)))]

    def agreement(one: int, other: int) -> Agreement:
        same = int((top1[one] == top1[other]).sum()) if classes else None
        return Agreement(cosine=round(statistics.fmean(cosines(one, other)), 4), same_top1=same)

    whole, yardstick = agreement(source, output), agreement(source, later)
    moments, encoding = agreement(source, at_moments), agreement(at_moments, output)
    advice = "The outputs differ about as little as the sources do one frame later."
    if whole.cosine < yardstick.cosine - _AS_GOOD:
        share = (1 - moments.cosine) / max(2 - moments.cosine - encoding.cosine, 1e-9)
        why = "other moments" if share >= 0.5 else "the encoding and scaling"
        remedy = embedder.remedy(is_due_to_moments=share >= 0.5)
        advice = f"{max(share, 1 - share):.0%} of the loss is due to {why}; {remedy}."
    each_cosine, same = cosines(source, output), whole.same_top1
    changed = [
        ChangedAnswer(
            output=escape_if_needed(each.item.pairs[0].output),
            before=classes[each.top1[source]],
            after=classes[each.top1[output]],
            cosine=round(cosine, 4),
        )
        for each, cosine in zip(found, each_cosine, strict=True)
        if each.top1[source] != each.top1[output]
    ]
    return ModelResult(
        name=embedder.model.name,
        sampler=embedder.sampler.name,
        videos=len(found),
        cosine=whole.cosine,
        same_top1=same,
        cosine_interval=_mean_interval(each_cosine) if len(each_cosine) > 1 else None,
        same_top1_interval=None if same is None else _share_interval(same, len(found)),
        yardstick=yardstick,
        moments=moments,
        encoding=encoding,
        advice=advice,
        changed=sorted(changed, key=lambda each: each.cosine),
        left_out=embedder.left_out,
        min_cosine=min_cosine,
    )


def _mean_interval(cosines: list[float]) -> tuple[float, float]:
    mean = statistics.fmean(cosines)
    margin = _Z * statistics.stdev(cosines) / math.sqrt(len(cosines))
    return round(max(-1, mean - margin), 4), round(min(1, mean + margin), 4)


def _share_interval(hits: int, count: int) -> tuple[float, float]:
    """Return Wilson's interval, which holds for few videos and for shares near 1."""
    middle = (hits + _Z**2 / 2) / (count + _Z**2)
    margin = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return round(max(0, middle - margin), 4), round(min(1, middle + margin), 4)
