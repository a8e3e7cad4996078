"""The measurement of whether a video model answers the same from outputs as from their sources."""

import math
import random
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import webencodings

from vidprep.corpus.frame_times import source_frames
from vidprep.corpus.pairing import Group, PairedCorpus, VideoPair
from vidprep.errors import UsageError, VideoError, cause, logger
from vidprep.media.decode import true_timeline
from vidprep.media.description import by_operation
from vidprep.media.plan import frames_of_span
from vidprep.media.probe import probe
from vidprep.media.timeline import Timeline
from vidprep.profiles import load_recipe
from vidprep.readers.samplers import SPACINGS, Sampler, parse_sampler
from vidprep.recipe import Recipe
from vidprep.settings import option
from vidprep.text import counted, escape_if_needed
from vidprep.urls import shown_url
from vidprep.verification import networks
from vidprep.verification.embed import Model
from vidprep.verification.networks import Answer

MAX_LABELS = 10_000
_MAX_LABEL_BYTES = 4_000_000
_MAX_FRAMES = 256
_Z = 1.96  # For intervals of 95%.
_NOT_NAMES = re.compile(r"\s*[{\[]|.*[\r\n]+[01][,;\t].+[\r\n]+[12][,;\t]")
"""The start of JSON, or of a table whose rows are numbered."""
_AS_GOOD = 0.003
"""How far below the yardstick a cosine may be before a setting is suggested."""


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


class _Comparison(NamedTuple):
    cosine: float
    is_same_class: bool


def _compared(one: Answer, other: Answer) -> _Comparison:
    return _Comparison(min(1.0, float(one.embedding @ other.embedding)), one.top1 == other.top1)


def read_labels(file: str) -> tuple[str, ...]:
    """Return the distinct class names in a file that has one on each line."""
    try:
        with Path(file).open("rb") as opened:
            data = opened.read(_MAX_LABEL_BYTES + 1)
        if len(data) > _MAX_LABEL_BYTES:
            raise UsageError(f"the labels in {file} take more than {_MAX_LABEL_BYTES:,} bytes")
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except OSError as error:
        raise UsageError(f"cannot read the labels in {shown_url(file)}: {cause(error)}") from None
    except UnicodeDecodeError:
        raise UsageError(f"the labels in {file} are not text in UTF-8") from None
    names = tuple(dict.fromkeys(filter(None, map(str.strip, text.splitlines()))))
    if "\0" in text or not 2 <= len(names) <= MAX_LABELS:
        raise UsageError(
            f"{file} must be text with 2 to {MAX_LABELS:,} class names, one on each line"
        )
    if _NOT_NAMES.match(text):
        raise UsageError(f"{file} is JSON or a table; give only the class names, one on each line")
    logger.info("%s: %s", file, counted(len(names), "class name"))
    return names


def _timeline(path: str) -> Timeline:
    return true_timeline(probe(path))


class VideoJudge:
    """A video model, which is asked about each output and its source, and keeps the answers."""

    def __init__(
        self, model: Model, labels: tuple[str, ...], sampler: Sampler | None, seed: int
    ) -> None:
        own = model.about.frames
        self._model, self._labels, self._seed = model, labels, seed
        self._sampler = sampler or parse_sampler(f"uniform:{own}")
        self._classes = model.about.classes or labels
        if labels and not model.about.is_zero_shot:
            raise UsageError(
                f"{option('labels')} is for a zero-shot model such as X-CLIP, not {model.name}"
            )
        count = int(self._sampler.amount)
        if self._sampler.reads_throughout or count > max(own or 0, _MAX_FRAMES):
            raise UsageError(
                f"a video model takes a fixed number of frames, up to {_MAX_FRAMES}, "
                f"as with {option('sampler', f'uniform:{own}')}"
            )
        doing = "load" if count == own else f"give {count} frames, in place of its own {own}, to"
        blank = np.zeros((count, 32, 32, 3), np.uint8)
        model.first_call(networks.ask_about_clip, labels, blank, doing=doing)
        self._found: dict[str, list[_Comparison]] = {
            what: [] for what in ("whole", "yardstick", "moments", "encoding")
        }
        self._changed: list[ChangedAnswer] = []
        self._left_out: list[str] = []

    def add(self, corpus: PairedCorpus, group: Group, offsets: dict[str, float]) -> None:
        """Ask about a source's outputs. `offsets` has the seconds by which each runs early."""
        source, pairs = group
        done = 0
        try:
            if source is None:
                raise VideoError("missing", "the source is gone")
            with corpus.local_source(source) as path:
                timeline = self._model.run(_timeline, path)
                for pair in pairs:
                    self._add_pair(
                        corpus, pair, path, timeline, offsets[escape_if_needed(pair.output)]
                    )
                    done += 1
        except VideoError as error:
            self._left_out += [f"{escape_if_needed(p.output)}: {error}" for p in pairs[done:]]

    def _sample(self, frames: Sequence[int], pair: VideoPair) -> tuple[int, ...]:
        """Pick frames as the sampler does, with the same chance for an output and its source."""
        sampler, total, count = self._sampler, len(frames), int(self._sampler.amount)
        if sampler.kind == "clip":
            start = max(0, total - 1 - (count - 1) * sampler.stride) // 2
            picks = [min(start + k * sampler.stride, total - 1) for k in range(count)]
        elif sampler.kind == "random":
            chance = random.Random(f"{self._seed} {pair.output}")
            picks = [int((k + chance.random()) * total / count) for k in range(count)]
        else:
            picks = sampler.pick(range(total), 1, "").after
        return tuple(frames[number] for number in picks)

    def _add_pair(
        self, corpus: PairedCorpus, pair: VideoPair, source: str, timeline: Timeline, offset: float
    ) -> None:
        record, last, file = pair.record, len(timeline.ticks) - 1, corpus.find_output(pair.output)
        if file is None:
            raise VideoError("missing", "the output is missing")
        with corpus.local_output(file) as path:
            if record:
                shown = source_frames(record)
            else:  # Another tool's frames may be of other moments than their timestamps say.
                stated = self._model.run(_timeline, path)
                moments = (tick * stated.time_base + Fraction(offset) for tick in stated.ticks)
                shown = [max(0, timeline.number_at(moment)) for moment in moments]
            taken = self._sample(range(len(shown)), pair)
            (output,) = self._model.call(networks.ask_about_video, self._labels, path, [taken])
        within = range(last + 1)
        if record and (trim := by_operation(record.transforms).get("trim")):
            within = frames_of_span(timeline, Fraction(trim["start"]), Fraction(trim["end"]))
        due = self._sample(within, pair)
        clips = [due, tuple(min(n + 1, last) for n in due), tuple(shown[k] for k in taken)]
        own, later, moved = self._model.call(networks.ask_about_video, self._labels, source, clips)
        whole = _compared(own, output)
        self._found["whole"].append(whole)
        self._found["yardstick"].append(_compared(own, later))
        self._found["moments"].append(_compared(own, moved))
        self._found["encoding"].append(_compared(moved, output))
        if own.top1 is not None and output.top1 is not None and not whole.is_same_class:
            before, after = self._classes[own.top1], self._classes[output.top1]
            name, cosine = escape_if_needed(pair.output), round(whole.cosine, 4)
            self._changed.append(
                ChangedAnswer(output=name, before=before, after=after, cosine=cosine)
            )

    def _agreement(self, what: str) -> Agreement:
        cosines, are_same = zip(*self._found[what], strict=True)
        same = sum(are_same) if self._classes else None
        return Agreement(cosine=round(statistics.fmean(cosines), 4), same_top1=same)

    def result(self, recipe: Recipe | None, min_cosine: float | None) -> ModelResult:
        if not (cosines := [each.cosine for each in self._found["whole"]]):
            why = f"; {self._left_out[0]}" if self._left_out else ""
            raise UsageError(f"no video could be given to {self._model.name}{why}")
        whole, yardstick, moments, encoding = map(self._agreement, self._found)
        same, videos = whole.same_top1, len(cosines)
        is_as_good = whole.cosine >= yardstick.cosine - _AS_GOOD
        return ModelResult(
            name=self._model.name,
            sampler=self._sampler.name,
            videos=videos,
            cosine=whole.cosine,
            same_top1=same,
            cosine_interval=_mean_interval(cosines) if videos > 1 else None,
            same_top1_interval=None if same is None else _share_interval(same, videos),
            yardstick=yardstick,
            moments=moments,
            encoding=encoding,
            advice="The outputs differ about as little as the sources do one frame later."
            if is_as_good
            else _advice(1 - moments.cosine, 1 - encoding.cosine, self._sampler, recipe),
            changed=sorted(self._changed, key=lambda each: each.cosine),
            left_out=self._left_out,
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


def _advice(by_moments: float, by_encoding: float, sampler: Sampler, recipe: Recipe | None) -> str:
    """Say which of the two losses of cosine is the larger, and name a setting that lessens it."""
    share = by_moments / max(by_moments + by_encoding, 1e-9)
    if share < 0.5:
        fine = load_recipe("faithful")
        setting = option("size", "source")
        if recipe and recipe.codec == "h264" and recipe.crf > fine.crf:
            setting = f"{option('crf', fine.crf)}, as the profile faithful has"
        elif not recipe or recipe.codec != "h264":
            setting = option("profile", "faithful")
        return f"{1 - share:.0%} of the loss is due to the encoding and scaling. Try {setting}."
    said, count = f"{share:.0%} of the loss is due to other moments.", int(sampler.amount)
    if (spacing := SPACINGS.get(sampler.kind)) is None:
        return f"{said} To keep every frame, compress with {option('profile', 'action')}."
    settings = option("num_frames", count)
    if spacing != "middles" or (recipe and recipe.spacing not in ("rate", spacing)):
        settings += f" and {option('spacing', spacing)}"
    advice = f"{said} To store the very frames, compress with {settings}."
    if recipe and recipe.num_frames == count:
        (stored,) = (kind for kind in SPACINGS if SPACINGS[kind] == recipe.spacing)
        advice += (
            f" If your loader takes the stored ones, give {option('sampler', f'{stored}:{count}')}."
        )
    return advice
