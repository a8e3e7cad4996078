"""The draw of one item: which of its frames each clip takes, and their pixels and times."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np

from vidprep.corpus.layout import Stretch
from vidprep.errors import UsageError
from vidprep.loading.outputs import Files, Outputs, frames_within
from vidprep.loading.views import Views
from vidprep.readers.cropping import Cropping
from vidprep.readers.frame_reader import Croppings, Pixels
from vidprep.readers.samplers import Sampler, thinned
from vidprep.settings import at_least

_MAX_COUNT = 100_000


@dataclass(frozen=True)
class Draws:
    """The settings that say which frames and boxes an item has."""

    sampler: Sampler
    cropping: Cropping
    views: Views | None
    num_clips: int | None
    max_frames: int | None

    def __post_init__(self) -> None:
        at_least(1, num_clips=self.num_clips, max_frames=self.max_frames)
        if max(self.num_clips or 1, self.max_frames or 1) > _MAX_COUNT:
            raise UsageError(f"num_clips and max_frames may be up to {_MAX_COUNT:,}")
        if self.views and self.num_clips:
            raise UsageError("views are fixed clips and num_clips are random ones; give only one")
        has_random_crop = "random" in (self.cropping.crop or "")
        is_random = has_random_crop or self.sampler.kind in ("clip", "random")
        if (self.num_clips or 1) > 1 and not is_random:
            raise UsageError(
                "num_clips would repeat one clip; take clip:NxS, random:N or a random crop"
            )
        if self.max_frames and not self.sampler.reads_throughout:
            raise UsageError(f"max_frames is for fps:R and all, not for {self.sampler.name}")

    def _pick(
        self, outputs: Outputs, item: Stretch, times: list[float], seeds: list[str]
    ) -> list[list[int]]:
        """Return each clip's frames, by their places among all frames of an item's outputs."""
        first, stop = frames_within(times, item)
        if first == stop:  # No frame begins in so short a stretch, so take the one on screen.
            first, stop = max(0, first - 1), max(1, first)
        shown = outputs.source_frames(item.first, item.stop)[first:stop]
        if self.views:
            clips = self.views.frame_numbers(self.sampler, shown[-1] - shown[0] + 1)
            return [[first + bisect_right(shown, shown[0] + n) - 1 for n in clip] for clip in clips]
        clips = [self.sampler.pick(shown, outputs.rate(item.first), seed).after for seed in seeds]
        if self.max_frames:
            clips = [thinned(clip, self.max_frames) for clip in clips]
        return [[first + number for number in clip] for clip in clips]

    def read(self, outputs: Outputs, files: Files, item: Stretch, seed: str) -> dict[str, Any]:
        """Return an item's `frames`, `times` and any `mask`, each with a row for every clip."""
        per_output = [outputs.times(each, files) for each in range(item.first, item.stop)]
        times, edges = [*chain(*per_output)], [0, *accumulate(map(len, per_output))]
        seeds = [seed, *(f"{seed} clip {n}" for n in range(1, self.num_clips or 1))]
        clips = self._pick(outputs, item, times, seeds)
        stamps = np.array([[times[place] for place in clip] for clip in clips])
        if views := self.views:
            distinct = sorted({*chain(*clips)})
            whole = _pixels(outputs, files, item, edges, distinct, self.cropping.uncropped())
            places = [[bisect_left(distinct, place) for place in clip] for clip in clips]
            frames = views.cut(whole, places, self.cropping.size)
            return {"frames": frames, "times": stamps.repeat(views.crops, 0)}
        boxes = [self.cropping.with_seed(f"{each} box") for each in seeds]
        how = [box for box in boxes for _ in clips[0]] if boxes[1:] else boxes[0]
        frames = _pixels(outputs, files, item, edges, [*chain(*clips)], how)
        fields = {"frames": frames.reshape(*stamps.shape, *frames.shape[1:]), "times": stamps}
        if self.max_frames:
            fields["mask"] = np.ones(stamps.shape, bool)
            fields = {key: _padded(value, self.max_frames) for key, value in fields.items()}
        return fields


def _padded(clips: Any, length: int) -> Any:
    if clips.shape[1] == length:
        return clips
    padded = np.zeros((len(clips), length, *clips.shape[2:]), clips.dtype)
    padded[:, : clips.shape[1]] = clips
    return padded


def _pixels(
    outputs: Outputs,
    files: Files,
    item: Stretch,
    edges: list[int],
    places: list[int],
    how: Croppings,
) -> Pixels:
    """Read frames by their places in an item's outputs, which begin at the places `edges`."""
    if item.stop - item.first == 1:
        return outputs.read(files, item.first, places, how)
    rows: dict[int, list[int]] = {}
    for row, place in enumerate(places):
        rows.setdefault(bisect_right(edges, place) - 1, []).append(row)
    parts = [
        outputs.read(
            files,
            item.first + part,
            [places[row] - edges[part] for row in part_rows],
            how if isinstance(how, Cropping) else [how[row] for row in part_rows],
        )
        for part, part_rows in rows.items()
    ]
    frames, order = parts[0] if len(parts) == 1 else np.concatenate(parts), [*chain(*rows.values())]
    return frames if order == sorted(order) else frames[np.argsort(order)]
