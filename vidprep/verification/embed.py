"""The embedding of each item from its output and from its source, as a loader would sample them."""

import random
from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from vidprep.corpus.frame_times import source_frames
from vidprep.corpus.pairing import PairedCorpus, VideoPair
from vidprep.errors import UsageError, VideoError, cause
from vidprep.media.decode import true_timeline
from vidprep.media.description import by_operation
from vidprep.media.plan import frames_of_span
from vidprep.media.probe import probe
from vidprep.media.timeline import Timeline
from vidprep.profiles import load_recipe
from vidprep.readers.cropping import Cropping
from vidprep.readers.frame_reader import read_video
from vidprep.readers.samplers import SPACINGS, Sampler, thinned
from vidprep.settings import option
from vidprep.text import escape_if_needed
from vidprep.verification import networks
from vidprep.verification.fidelity.framing import kept_size
from vidprep.verification.fidelity.metrics import Pixels, Plane
from vidprep.verification.inspection import STALL_SECONDS, VideoCheck
from vidprep.verification.items import Item, Items
from vidprep.verification.model import Model
from vidprep.workers.child import Child

MAX_FRAMES = 256
T = TypeVar("T")


class Sides(NamedTuple, Generic[T]):
    """One value for each of the four ways in which an item is given to a model."""

    source: T
    later: T
    """The source, one frame later. It is the yardstick for a difference that does not matter."""
    moments: T
    """The source, at the moments that a loader gets from the output."""
    output: T


class Embedded(NamedTuple):
    """What is kept of a model's answers for an item. The first three have a row for each side."""

    item: Item
    vectors: Plane
    top1: Plane
    similarities: Plane
    """The similarity to each caption of all items."""
    frame_cosines: Sequence[float]
    """For an image model, each output frame's cosine with the same frame of the source."""
    next_frame_cosines: Sequence[float]


def _timeline(path: str) -> Timeline:
    return true_timeline(probe(path))


def _decode(path: str, numbers: list[int]) -> Pixels:
    return read_video(path, numbers, Cropping(kept_size(*probe(path).shown_size)))


def _frame_cosines(one: networks.Answer, other: networks.Answer) -> list[float]:
    if one.frames is None or other.frames is None:
        return []
    return [*map(float, (one.frames * other.frames).sum(axis=1))]


def _frames_in_source(item: Item, timeline: Timeline) -> range:
    """Return the source frames of an item's segment, or else of all that its outputs cover."""
    start, end = max(0, item.start), min(item.end, float(timeline.duration))
    steps = [by_operation(pair.record.transforms) for pair in item.pairs if pair.record]
    if trims := [each["trim"] for each in steps if "trim" in each]:
        start, end = max(start, trims[0]["start"]), min(end, trims[-1]["end"])
    return frames_of_span(timeline, Fraction(start), Fraction(end))


class Embedder:
    """A model that is given each item's four sides, and the embeddings that it has made so far."""

    def __init__(
        self,
        model: Model,
        corpus: PairedCorpus,
        items: Items,
        labels: tuple[str, ...],
        sampler: Sampler,
        max_frames: int,
        seed: int,
    ) -> None:
        self.model, self.sampler, self.classes = model, sampler, model.about.classes or labels
        self._corpus, self._items, self._seed = corpus, items, seed
        self._texts, self._max_frames = labels + items.captions, max_frames
        if labels and not (model.about.frames and model.about.takes_text):
            raise UsageError(
                f"{option('labels')} is for a video model such as X-CLIP, not {model.name}"
            )
        if items.captions and not model.about.takes_text:
            raise UsageError(
                f"{option('captions')} needs a model with a text side, such as CLIP, SigLIP or "
                f"X-CLIP, and {model.name} has none"
            )
        count = 1 if sampler.reads_throughout else int(sampler.amount)
        if model.about.frames and sampler.reads_throughout:
            example = option("sampler", f"uniform:{model.about.frames}")
            raise UsageError(f"a video model takes a fixed number of frames, as with {example}")
        if count > max(model.about.frames or 0, MAX_FRAMES):
            raise UsageError(f"a model takes up to {MAX_FRAMES} frames, not {count:,}")
        model.try_out(self._texts, count)
        self._embedded: list[Embedded] = []
        self.left_out: list[str] = []

    def embedded(self) -> list[Embedded]:
        """Return the results in an order that does not depend on the workers' speed."""
        return sorted(self._embedded, key=lambda each: each.item.key)

    def add(
        self, child: Child, source: str | None, pairs: list[VideoPair], checks: list[VideoCheck]
    ) -> None:
        """Embed one source's items. Each worker decodes in its `child`, and waits for the model."""
        timeline = None
        offsets = {check.output: (check.offset_ms or 0) / 1000 for check in checks}
        for item in self._items.of(pairs):
            name = escape_if_needed(item.pairs[0].output)
            try:
                if source is None:
                    raise VideoError("missing", "the source is gone, changed or unreadable")
                timeline = timeline or child.call(_timeline, source, timeout=STALL_SECONDS)
                self._embedded.append(self._embed(child, item, source, timeline, offsets[name]))
            except (VideoError, OSError) as error:
                self.left_out.append(f"{name}: {cause(error)}")

    def _sample(self, frames: Sequence[T], rate: float, item: Item) -> list[T]:
        """Pick frames as the sampler does, with the same chance for an output and its source."""
        sampler, total, count = self.sampler, len(frames), int(self.sampler.amount)
        if sampler.kind == "clip":
            start = max(0, total - 1 - (count - 1) * sampler.stride) // 2
            picks = [min(start + k * sampler.stride, total - 1) for k in range(count)]
        elif sampler.kind == "random":
            chance = random.Random(f"{self._seed} {item.key}")
            picks = [int((k + chance.random()) * total / count) for k in range(count)]
        else:
            picks = sampler.pick(range(total), rate, "").after
        if sampler.reads_throughout:
            picks = thinned(picks, self._max_frames)
        return [frames[number] for number in picks]

    def _shown(
        self, child: Child, pair: VideoPair, source: Timeline, early: float
    ) -> Sequence[int]:
        """Return the source frame that each output frame shows. Another tool's may run `early`."""
        if pair.record:
            return source_frames(pair.record)
        with self._corpus.fetch_output(pair.output) as path:
            stated = child.call(_timeline, path, timeout=STALL_SECONDS)
        moments = (tick * stated.time_base + Fraction(early) for tick in stated.ticks)
        return [max(0, source.number_at(moment)) for moment in moments]

    def _ask(self, frames: Sequence[Pixels], clips: list[list[int]]) -> list[networks.Answer]:
        distinct = [*map(list, dict.fromkeys(map(tuple, clips)))]
        answers = self.model.run(networks.ask, self.model.network, self._texts, frames, distinct)
        return [answers[distinct.index(clip)] for clip in clips]

    def _embed(
        self, child: Child, item: Item, source: str, timeline: Timeline, early: float
    ) -> Embedded:
        is_image_model, within = not self.model.about.frames, _frames_in_source(item, timeline)
        # An image model's cosines are of frames with the same timestamps, so a shift lowers them.
        early = 0 if is_image_model else early
        frames = [
            (shown, at, number)
            for at, pair in enumerate(item.pairs)
            for number, shown in enumerate(self._shown(child, pair, timeline, early))
        ]
        record = item.pairs[0].record
        rate = record.after.fps if record else len(frames) / float(timeline.duration)
        if item.is_segment:
            if item.start >= timeline.duration:
                raise VideoError("missing", "its segment starts after the source's end")
            first, stop = (bisect_left(frames, (edge,)) for edge in (within.start, within.stop))
            frames = frames[first:stop] or [frames[max(0, first - 1)]]
        taken = self._sample(frames, rate, item)
        distinct, pixels = sorted(set(taken)), list[Pixels]()
        for at, group in groupby(distinct, lambda frame: frame[1]):
            with self._corpus.fetch_output(item.pairs[at].output) as path:
                numbers = [number for *_, number in group]
                pixels += [*child.call(_decode, path, numbers, timeout=STALL_SECONDS)]
        (output,) = self._ask(pixels, [[*map(distinct.index, taken)]])

        moments = [shown for shown, *_ in taken]
        due = self._sample(within, float(timeline.fps), item)
        if is_image_model and not self._items.has_task:  # Only equal moments are compared then.
            due = moments
        clips = due, [min(number + 1, len(timeline.ticks) - 1) for number in due], moments
        numbers = sorted({number for clip in clips for number in clip})
        decoded = child.call(_decode, source, numbers, timeout=STALL_SECONDS)
        plain, later, moved = self._ask([*decoded], [[*map(numbers.index, clip)] for clip in clips])
        sides = Sides(plain, later, moved, output)
        scores, classes = np.stack([side.scores for side in sides]), len(self.classes)
        return Embedded(
            item,
            np.stack([side.embedding for side in sides]),
            scores[:, :classes].argmax(axis=1) if classes else np.zeros(len(sides), int),
            scores[:, classes:].copy(),
            _frame_cosines(sides.output, sides.moments),
            _frame_cosines(sides.source, sides.later),
        )

    def remedy(self, *, is_due_to_moments: bool) -> str:
        """Name a setting that would lessen a loss, as a clause."""
        recipe = self._corpus.layout.recipe if self._corpus.layout else None
        if not is_due_to_moments:
            fine = load_recipe("faithful")
            if recipe and (recipe.vf or recipe.shape):
                return f"try compressing without {option('vf' if recipe.vf else 'shape')}"
            if not recipe or recipe.codec != "h264":
                return f"try {option('profile', 'faithful')}"
            if recipe.crf > fine.crf:
                return f"try {option('crf', fine.crf)}, as the profile faithful has"
            return f"try {option('size', 'source')}"
        if (spacing := SPACINGS.get(self.sampler.kind)) is None:
            return f"to keep every frame, compress with {option('profile', 'action')}"
        settings = option("num_frames", count := int(self.sampler.amount))
        if spacing != "middles" or (recipe and recipe.spacing not in ("rate", spacing)):
            settings += f" and {option('spacing', spacing)}"
        if recipe and recipe.num_frames == count:
            (stored,) = (kind for kind in SPACINGS if SPACINGS[kind] == recipe.spacing)
            given = option("sampler", f"{stored}:{count}")
            settings += f", or if your loader takes the stored ones, give {given}"
        return f"to store the very frames, compress with {settings}"
